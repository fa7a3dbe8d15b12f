// Reads a group from its cloud, and joins that with the cluster and with what the status remembers.

import type { Ledger } from "../../api/ledger.ts";
import {
  type CloudMachine,
  isManaged,
  isSized,
  type Join,
  type NodeGroup,
  type NodeGroupStatus,
} from "../../api/node-group.ts";
import { isWorkload } from "../../api/pods.ts";
import { membershipOf, whyNotInCluster } from "../../cluster/membership.ts";
import { neededMachines } from "../../cluster/needed.ts";
import { track } from "../../cluster/tracking.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import { type Machine, nameOf, takeInventory } from "../../inventory/inventory.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Provider, ReconcileState, Timings } from "../../providers/provider.ts";
import { TerminalError } from "../../runtime/errors.ts";
import { rivalFor } from "./claim.ts";

type Context = Pick<LeaderContext, "cache" | "clock" | "clusterName" | "records" | "noLease" | "signal">;

export interface Reading {
  group: NodeGroup;
  cloud: CloudGroup;
  /** False where a NodeGroup that is being deleted has no cloud group of its own. */
  exists: boolean;
  readAt: number;
  timings: Timings;
  /** The cloud's machines with what we remember of them, and those that only a Node still names. */
  machines: CloudMachine[];
  joins: Join[];
  newcomers: string[];
  /** Why nothing in the cloud group may be changed. */
  notInCluster?: string;
}

const NO_GROUP: CloudGroup = { name: "", machines: [], zones: [], shapeKey: "" };

async function readCloud(
  group: NodeGroup,
  { records, noLease }: Context,
  provider: Provider,
): Promise<CloudGroup> {
  try {
    if (noLease && isManaged(group)) throw new TerminalError("NoLease", noLease);
    const cloud = await provider.read(group);
    const rival = rivalFor(group, cloud.name, records.list())?.metadata.name;
    if (!rival) return cloud;
    throw new TerminalError(
      "Conflict",
      `NodeGroup ${rival} already has "${cloud.name}", so this one does nothing. Delete one of the two.`,
    );
  } catch (error) {
    const isNotOurs = error instanceof TerminalError && ["NotFound", "Conflict"].includes(error.reason);
    if (isNotOurs && group.metadata.deletionTimestamp) return NO_GROUP;
    throw error;
  }
}

/** A restored status is from another time, and perhaps another cluster. What is held in the cloud stays. */
async function withoutRestoredStatus({ records }: Context, group: NodeGroup): Promise<NodeGroup> {
  const { observedUid = group.metadata.uid, ...status } = group.status ?? {};
  if (observedUid === group.metadata.uid) return group;
  const cleared: NodeGroupStatus = Object.fromEntries(Object.keys(status).map((field) => [field, undefined]));
  const { held, ownedTags } = status;
  return records.save(group, { ...cleared, held, ownedTags, observedUid: group.metadata.uid });
}

function observe(
  context: Context,
  group: NodeGroup,
  cloud: CloudGroup,
  joinMs: number,
): Pick<Reading, "machines" | "joins" | "newcomers" | "notInCluster"> {
  const { cache, clusterName, records } = context;
  const now = context.clock.now();
  const membership = membershipOf(group, cloud, { name: clusterName, groups: records.list(), nodes: cache });
  const { machines, ...changes } = track(group, cloud.machines, cache, {
    ...{ ...membership, now, joinMs },
    unidentifiedNodes: cache.unidentifiedNodes(),
    unreadZones: cloud.unreadZones,
  });
  const notInCluster = whyNotInCluster(group, cloud, membership, machines);
  if (!isSized(group) || notInCluster || !cloud.size) return { machines, ...changes, notInCluster };

  const loadOf = (machine: Machine): number => cache.podsOn(nameOf(machine)).filter(isWorkload).length;
  const inventory = takeInventory(group.status?.ledger?.removals ?? [], machines, cache, now);
  const needed = neededMachines(cloud, inventory, loadOf);
  return {
    machines: machines.map((machine) => ({ ...machine, needed: needed.get(machine.id) })),
    ...changes,
  };
}

/** Undefined where the NodeGroup has gone meanwhile. */
export async function read(
  known: NodeGroup,
  context: Context,
  provider: Provider,
  timings: Timings,
): Promise<Reading | { group: NodeGroup; error: unknown } | undefined> {
  const { records, clock, signal } = context;
  const readAt = clock.now();
  let cloud: CloudGroup;
  try {
    cloud = await readCloud(known, context, provider);
  } catch (error) {
    signal.throwIfAborted();
    return { group: known, error };
  }
  // The reading took a while, and the ledger may have moved meanwhile.
  const latest = records.get(known.metadata.name);
  if (latest?.metadata.uid !== known.metadata.uid) return undefined;
  const held = isManaged(latest) ? await records.setFinalizer(latest, true) : latest;
  const group = await withoutRestoredStatus(context, held);
  return {
    group,
    cloud,
    exists: cloud !== NO_GROUP,
    readAt,
    timings,
    ...observe(context, group, cloud, timings.joinMs),
  };
}

export const inventoryUnder = (
  { machines }: Reading,
  ledger: Ledger | undefined,
  { cache, clock }: Context,
): Machine[] => takeInventory(ledger?.removals ?? [], machines, cache, clock.now());

/** An inventory of thousands of machines is taken again only when the removals have changed. */
const inventories = new WeakMap<Reading, { of: string; machines: Machine[] }>();

export function stateOf(reading: Reading, group: NodeGroup, context: Context): ReconcileState {
  const { cloud, readAt, timings } = reading;
  const { status = {} } = group;
  const of = JSON.stringify(status.ledger?.removals ?? []);
  const known = inventories.get(reading);
  const machines = known?.of === of ? known.machines : inventoryUnder(reading, status.ledger, context);
  inventories.set(reading, { of, machines });
  return { group, status, cloud, machines, readAt, timings, now: context.clock.now() };
}
