// What a cloud gives the NodeGroup reconciler. A provider reads, and says what to do. It never writes a status.

import type { Condition } from "../api/conditions.ts";
import type { LaunchFailure, Ledger } from "../api/ledger.ts";
import type { CloudMachine, Event, NodeGroup, NodeGroupStatus } from "../api/node-group.ts";
import type { StatusChange } from "../cluster/records.ts";
import type { CloudGroup, Power } from "../inventory/cloud-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import type { MachineShape } from "../inventory/machine-shape.ts";
import type { PriceSource } from "./price-book.ts";

export interface Timings {
  /** How long a machine may take from launch to a Ready Node. */
  joinMs: number;
  /** How long a voluntary drain may take before it is rolled back. */
  drainMs: number;
  /** How long a cloud read may lag behind a write. */
  settleMs: number;
  /** The first back-off after a failed launch. */
  backoffMs: number;
  /** How often a group at rest is read. */
  resyncMs: number;
}

/** One reading of the cloud, with the NodeGroup as it was last saved. Data only. */
export interface ReconcileState<G extends CloudGroup = CloudGroup> {
  group: NodeGroup;
  status: NodeGroupStatus;
  cloud: G;
  machines: Machine[];
  /** When the reading began. */
  readAt: number;
  now: number;
  timings: Timings;
}

/** What to do next. The reconciler carries out the fields in this order. */
export interface Plan<G extends CloudGroup = CloudGroup> {
  /** Intent. If the NodeGroup has changed since it was read, nothing is sent, and the reconcile starts again. */
  status?: NodeGroupStatus;
  /** A fact, such as a call's outcome. It is applied to whatever the NodeGroup has become. */
  record?: StatusChange;
  events?: Event[];
  /** Machines that the cloud is taking out of service, to be drained. */
  drains?: { machine: Machine; deadline?: number }[];
  /** A later one, from a call, replaces it. */
  condition?: Condition;
  requeueAfterMs?: number;
  /** Thrown once the rest is saved. */
  error?: unknown;
  /** Sent one after the other. A failure ends the plan, and becomes its condition. */
  calls?: Call<G>[];
}

/** It is given the state with all earlier outcomes in it, and resolves to what follows from its own. */
// biome-ignore lint/suspicious/noConfusingVoidType: many calls have no outcome
export type Call<G extends CloudGroup = CloudGroup> = (state: ReconcileState<G>) => Promise<Plan<G> | void>;

/** One concern of a group, with a condition of its own. Its failure holds up no other. */
export interface SubReconciler<G extends CloudGroup = CloudGroup> {
  condition: string;
  /** May read, and changes nothing. A plan with no condition leaves the group without this one. */
  plan(state: ReconcileState<G>): Plan<G> | Promise<Plan<G>>;
}

export interface Settlement {
  ledger: Ledger;
  /** Machines that we asked for will not come. The group backs off, and an autoscaled one gives them up. */
  failure?: LaunchFailure;
  requeueAfterMs?: number;
}

export interface Provider<G extends CloudGroup = CloudGroup> {
  /** Rejects unless the reading is complete. The reason `NotFound` says that the cloud has no such group. */
  read(group: NodeGroup): Promise<G>;
  /** What the next machine will be like. A group with `placements` is asked for each of their types. */
  shape(cloud: G, instanceType?: string): Promise<MachineShape>;
  prices: PriceSource<G>;
  /** Holds the ledger's calls against the reading, and changes nothing. */
  settle(state: ReconcileState<G>, ledger: Ledger): Promise<Settlement | "stale">;
  /** Launches up to the ledger's size unless `activeBackoff`, and removes the machines that `confirmDrained` gives. */
  resize(state: ReconcileState<G>): Promise<Plan<G>>;
  /** Whatever else the cloud needs: hooks, pools, tags. */
  subReconcilers: SubReconciler<G>[];
  /** For a reconcile that has no usable reading: the machines that we hold back from stopping must stay held. */
  keepWaiting?(group: NodeGroup, timings: Timings): Promise<void>;
  /** Undoes what we hold in the cloud, for a NodeGroup that is being deleted. A false condition means not yet. */
  release(state: ReconcileState<G>): Promise<Plan<G>>;
  /** A fresh read, by machine id, before a Node is deleted. A machine that it leaves out is unknown. */
  power(machines: CloudMachine[]): Promise<Map<string, Power>>;
}

/** Only for a group that we size. */
export function ledgerOf({ group, status }: ReconcileState): Ledger {
  if (!status.ledger) throw new Error(`NodeGroup ${group.metadata.name} has no ledger`);
  return status.ledger;
}

export const changeLedger =
  (change: (ledger: Ledger) => Ledger): StatusChange =>
  ({ status }) =>
    status?.ledger && { ledger: change(status.ledger) };
