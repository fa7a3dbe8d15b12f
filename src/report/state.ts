import type { NodeGroup } from "../api/node-group.ts";
import type { Budget, KubeEvent, Pod } from "../api/objects.ts";
import type { Machine } from "../inventory/inventory.ts";
import type { ConsolidationPlan } from "../planner/consolidation.ts";
import type { DownPlan, UpPlan } from "../planner/types.ts";
import type { Warning } from "./model.ts";

/** The cluster at one moment. Every report and explanation is a pure function of it. */
export interface ClusterState {
  now: number;
  /** It is a dry run's own view, in which its NodeGroups have the status that it would write. */
  dryRun?: boolean;
  /** As far as can be seen, a controller carries the plans out. */
  acting: boolean;
  groups: { group: NodeGroup; machines: Machine[] }[];
  ungrouped: Machine[];
  /** Absent where pods cannot be read. */
  pods?: { unschedulable: Pod[]; on(node: string): Pod[] };
  budgets: Budget[];
  /** The controller's own plans, each made when first asked for. Absent unless all that they read is current. */
  plans?: { up(): UpPlan; down(): DownPlan; consolidation?(): ConsolidationPlan };
  events: KubeEvent[];
  warnings: Warning[];
}

/** No controller runs, or only a dry run, so nothing in the cluster says which machines the group has. */
export const isUnread = ({ status }: NodeGroup): boolean => !status?.conditions && !status?.ledger;

export const unreadGroups = ({ groups }: ClusterState): NodeGroup[] =>
  groups.map(({ group }) => group).filter(isUnread);

export interface Placed {
  machine: Machine;
  group?: NodeGroup;
}

export function everyMachine({ groups, ungrouped }: ClusterState): Placed[] {
  return [
    ...groups.flatMap(({ group, machines }) => machines.map((machine) => ({ machine, group }))),
    ...ungrouped.map((machine) => ({ machine })),
  ];
}

/** The pods on a machine's Node. Undefined with no Node, and where pods cannot be read. */
export const podsOf = ({ pods }: ClusterState, { node }: Machine): Pod[] | undefined =>
  node && pods?.on(node.metadata.name);

/** `name` is a Node's, or a machine's id. */
export function findMachine(cluster: ClusterState, name: string): Placed | undefined {
  const all = everyMachine(cluster);
  return (
    all.find(({ machine }) => machine.node?.metadata.name === name) ??
    all.find(({ machine }) => machine.id === name)
  );
}

export const machinesOf = ({ groups }: ClusterState, group: NodeGroup): Machine[] =>
  groups.find((one) => one.group === group)?.machines ?? [];
