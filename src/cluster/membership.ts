// Whether a cloud group serves this cluster. A name can be mistyped or copied, and discovery finds whatever has the tags.

import { type CloudMachine, isManaged, type NodeGroup, type NodeGroupStatus } from "../api/node-group.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { isMember, isNodeReady, type Machine, type NodeLookup, nodeOf } from "../inventory/inventory.ts";

export interface Membership {
  /** A machine of it has, or had, a Node here. */
  proven: boolean;
  /** Its machines carry this cluster's label. */
  owned?: boolean;
  /** A machine that is new in this reading can be expected to join this cluster. */
  watching: boolean;
  /** Another cluster that the group names. */
  otherCluster?: string;
  /** Its tags name other clusters, and not this one. */
  taggedForOthers: boolean;
}

interface ThisCluster {
  /** Empty when not set. */
  name: string;
  groups: readonly NodeGroup[];
  nodes: NodeLookup;
}

const namesOf = ({ clusters: { tagged = [], joined } = { tagged: [] } }: CloudGroup): string[] =>
  [...new Set([...tagged, joined ?? []].flat())].sort();

/** The cloud's name for a cluster need not be ours: those of the groups that joined it count too. */
function isThisCluster(cluster: ThisCluster, name: string): boolean {
  // Cluster API puts the namespace first.
  if (cluster.name && (name === cluster.name || name.endsWith(`_${cluster.name}`))) return true;
  return cluster.groups.some(({ status }) => status?.inCluster?.names.includes(name));
}

export function membershipOf(
  { status = {} }: NodeGroup,
  cloud: CloudGroup,
  cluster: ThisCluster,
): Membership {
  if (cloud.ownsMachines) return { proven: true, owned: true, watching: true, taggedForOthers: false };
  const hasNode = (machine: CloudMachine): boolean => nodeOf(machine, cluster.nodes) !== undefined;
  const proven = Boolean(status.inCluster ?? status.joins) || cloud.machines.some(hasNode);
  const isOther = (name: string): boolean => !isThisCluster(cluster, name);
  const { tagged = [] } = cloud.clusters ?? {};
  return {
    proven,
    // Until a group is known to be ours, only our own launches count.
    watching: status.cloudGroup === cloud.name && (proven || !cloud.resizedByOthers),
    otherCluster: namesOf(cloud).find(isOther),
    taggedForOthers: cluster.name !== "" && tagged.length > 0 && tagged.every(isOther),
  };
}

/** Names are learnt when a machine joins, so a group that is later pointed at another cluster still stands out. */
export function inClusterAfter(
  { inCluster }: NodeGroupStatus,
  cloud: CloudGroup,
  inventory: readonly Machine[],
  joined: boolean,
): NodeGroupStatus["inCluster"] {
  const machines = inventory.filter(({ possibleNode }) => !possibleNode);
  const shown = machines.some(({ node, outdated }) => isNodeReady(node) && !outdated);
  if (shown && (joined || !inCluster)) return { names: namesOf(cloud) };
  return (
    inCluster ?? (machines.some(({ node, state }) => node && state !== "gone") ? { names: [] } : undefined)
  );
}

/** Why nothing in the group may be changed, if it is not known to serve this cluster. */
export function whyNotInCluster(
  group: NodeGroup,
  { name, clusters }: CloudGroup,
  { proven, taggedForOthers }: Membership,
  machines: readonly CloudMachine[],
): string | undefined {
  if (proven) return undefined;
  const unknown = machines.filter((one) => isMember(one) && !one.seenLaunching);
  const start = `No machine of "${name}" is in this cluster`;
  const result = "so nodetide changes nothing in it";
  // Tags alone cost no machine, and may be kept on a group that is still empty or booting.
  if (taggedForOthers && (isManaged(group) || unknown.length > 0)) {
    return `${start}, and it belongs to the cluster "${clusters?.tagged[0]}", ${result}. Check the spec. If that is this cluster, set --cluster-name to it.`;
  }
  if (!isManaged(group) || unknown.length === 0 || machines.some(({ possibleNode }) => possibleNode))
    return undefined;
  return `${start}, ${result} until one joins. If they are not just booting, check that the spec names this cluster's group, and their start-up script.`;
}
