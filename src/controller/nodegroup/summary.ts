import type { Ledger } from "../../api/ledger.ts";
import { COUNTED_PHASES, isManaged, isSized, type NodeGroupStatus } from "../../api/node-group.ts";
import { inClusterAfter } from "../../cluster/membership.ts";
import { joinedIdsOf, toStore } from "../../cluster/tracking.ts";
import { isMember } from "../../inventory/inventory.ts";
import { boundsOf } from "../../ledger/bounds.ts";
import { sizeInMachines } from "../../ledger/units.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { inventoryUnder, type Reading } from "./read.ts";

const KEPT_JOINS = 20;

/** Clears what the last reading said of the machines. */
const NO_READING: NodeGroupStatus = Object.fromEntries(
  [
    ...COUNTED_PHASES.map((phase) => phase.toLowerCase()),
    "replicas",
    "cordoned",
    "outdated",
    "hourlyCost",
    "machines",
    "joinedIds",
    "inCluster",
  ].map((field) => [field, undefined]),
);

export const NOT_SIZED = {
  ledger: undefined,
  releasedRenewal: undefined,
  templates: undefined,
  samples: undefined,
  shapeKey: undefined,
  due: undefined,
  prices: undefined,
  pricesRefused: undefined,
  hourlyCost: undefined,
  unneeded: undefined,
};

/** What no longer holds, by the reason that the cloud group could not be read. */
export function statusWithout(reason: string): NodeGroupStatus {
  if (reason === "NotFound") return NO_READING;
  return reason === "Conflict" ? { cloudGroup: undefined, ledger: undefined } : {};
}

export function summarise(
  reading: Reading,
  ledger: Ledger | undefined,
  context: LeaderContext,
): NodeGroupStatus {
  const { group, cloud, joins } = reading;
  const { status = {} } = group;
  const machines = inventoryUnder(reading, ledger, context);
  const counts = COUNTED_PHASES.map((phase) => [
    phase.toLowerCase(),
    machines.filter((machine) => machine.phase === phase).length,
  ]);
  const bounds = isSized(group) ? boundsOf(group, cloud, context.clock.now()) : undefined;
  const { cannotGrow, cannotShrink, rebalancesZones, choosesZone } = cloud;
  return {
    ...Object.fromEntries(counts),
    cordoned: machines.filter(({ cordoned }) => cordoned).length || undefined,
    outdated: isManaged(group) ? machines.filter((one) => isMember(one) && one.outdated).length : undefined,
    observedUid: group.metadata.uid,
    cloudGroup: cloud.name,
    inCluster: inClusterAfter(status, cloud, machines, joins.length > 0),
    joinedIds: isManaged(group)
      ? joinedIdsOf(machines, cloud.unreadZones?.length ? status.joinedIds : undefined)
      : undefined,
    replicas: machines.filter(isMember).length,
    targetSize: ledger?.target ?? (cloud.size && sizeInMachines(cloud).desired),
    minSize: bounds?.min,
    maxSize: bounds?.max,
    limits: bounds && { cannotGrow, cannotShrink, rebalancesZones, choosesZone },
    machines: toStore(group, machines),
    joins: joins.length > 0 ? [...(status.joins ?? []), ...joins].slice(-KEPT_JOINS) : status.joins,
  };
}
