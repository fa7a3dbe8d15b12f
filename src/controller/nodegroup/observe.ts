// Joins one reading of the cloud with the cluster, and with what the status remembers.

import type { CloudMachine, Join, NodeGroup, NodeGroupStatus } from "../../api/node-group.ts";
import { isSized } from "../../api/node-group.ts";
import { isWorkload } from "../../api/pods.ts";
import { membershipOf, whyNotInCluster } from "../../cluster/membership.ts";
import { neededMachines } from "../../cluster/needed.ts";
import { track } from "../../cluster/tracking.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import { type Machine, takeInventory } from "../../inventory/inventory.ts";
import type { LeaderContext } from "../../providers/context.ts";

export interface Observation {
  machines: CloudMachine[];
  joins: Join[];
  /** Why nothing in the cloud group may be changed. */
  notInCluster?: string;
}

/** A restored status tells of another time, and perhaps of another cluster. What is held in the cloud stays. */
export async function withoutRestoredStatus({ records }: LeaderContext, group: NodeGroup): Promise<NodeGroup> {
  const { observedUid = group.metadata.uid, ...status } = group.status ?? {};
  if (observedUid === group.metadata.uid) return group;
  const cleared: NodeGroupStatus = Object.fromEntries(Object.keys(status).map((field) => [field, undefined]));
  const { held, ownedTags } = status;
  return records.save(group, { ...cleared, held, ownedTags, observedUid: group.metadata.uid });
}

export function observe(term: LeaderContext, group: NodeGroup, cloud: CloudGroup, joinMs: number): Observation {
  const { cache, clusterName, records } = term;
  const now = term.clock.now();
  const membership = membershipOf(group, cloud, { name: clusterName, groups: records.list(), nodes: cache });
  const { machines, joins } = track(group, cloud.machines, cache, {
    ...{ ...membership, now, joinMs },
    unidentifiedNodes: cache.unidentifiedNodes(),
    unreadZones: cloud.unreadZones,
  });
  const notInCluster = whyNotInCluster(group, cloud, membership, machines);
  if (!isSized(group) || notInCluster || !cloud.size) return { machines, joins, notInCluster };

  const loadOf = ({ node }: Machine): number =>
    cache.podsOn(node?.metadata.name ?? "").filter(isWorkload).length;
  const inventory = takeInventory(group.status?.ledger?.removals ?? [], machines, cache, now);
  const needed = neededMachines(cloud, inventory, loadOf);
  return { machines: machines.map((machine) => ({ ...machine, needed: needed.get(machine.id) })), joins };
}
