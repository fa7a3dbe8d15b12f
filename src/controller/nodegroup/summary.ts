import { COUNTED_PHASES, isManaged, isSized, type Join, type NodeGroupStatus } from "../../api/node-group.ts";
import { boundsOf } from "../../ledger/bounds.ts";
import { inClusterAfter } from "../../cluster/membership.ts";
import { joinedIdsOf, toStore } from "../../cluster/tracking.ts";
import { isMember, type Machine } from "../../inventory/inventory.ts";
import type { Pass } from "./pass.ts";

const KEPT_JOINS = 20;

/** Clears what the last reading said of the machines. */
export const NO_READING: NodeGroupStatus = Object.fromEntries(
  [
    ...COUNTED_PHASES.map((phase) => phase.toLowerCase()),
    "replicas",
    "cordoned",
    "machines",
    "joinedIds",
    "inCluster",
  ].map((field) => [field, undefined]),
);

export function summarise(
  { group, cloud, status }: Pass,
  machines: readonly Machine[],
  joins: Join[] = [],
): NodeGroupStatus {
  const counts = COUNTED_PHASES.map((phase) => [
    phase.toLowerCase(),
    machines.filter((machine) => machine.phase === phase).length,
  ]);
  const bounds = isSized(group) ? boundsOf(group, cloud) : undefined;
  const { cannotGrow, cannotShrink, rebalancesZones } = cloud;
  return {
    ...Object.fromEntries(counts),
    cordoned: machines.filter(({ cordoned }) => cordoned).length || undefined,
    observedUid: group.metadata.uid,
    cloudGroup: cloud.name,
    inCluster: inClusterAfter(status, cloud, machines, joins.length > 0),
    joinedIds: isManaged(group) ? joinedIdsOf(machines) : undefined,
    replicas: machines.filter(isMember).length,
    minSize: bounds?.min,
    maxSize: bounds?.max,
    limits: bounds && { cannotGrow, cannotShrink, rebalancesZones },
    machines: toStore(group, machines),
    joins: joins.length > 0 ? [...(status.joins ?? []), ...joins].slice(-KEPT_JOINS) : status.joins,
  };
}
