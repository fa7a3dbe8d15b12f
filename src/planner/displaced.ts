import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { Cluster } from "./cluster.ts";
import { isExpendable, needsRoom, whyUnmodelled } from "./demand.ts";
import { groupInfosOf, upcomingBins } from "./group-info.ts";
import { offersFor } from "./offer.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf } from "./queue.ts";
import type { Snapshot } from "./types.ts";

/**
 * Whether a node's workload pods fit on the nodes that are usable now, once those of the other leaving
 * nodes have theirs. False where that cannot be shown.
 */
export function fitsElsewhere(snapshot: Snapshot, nodeName: string): boolean {
  const own = snapshot.pods.filter((pod) => pod.spec?.nodeName === nodeName && needsRoom(pod));
  if (own.length === 0) return true;
  const cluster = new Cluster({ ...snapshot, leaving: new Set([...snapshot.leaving, nodeName]) });
  const podInfos = own.map((pod) => cluster.admit(pod));
  if (podInfos.some(whyUnmodelled)) return false;
  const packer = new Packer([...cluster.nodes.values()]);
  const others = cluster.displaced.filter(({ pod }) => pod.spec?.nodeName !== nodeName);
  pack(queueOf(cluster, others), packer);
  return pack(queueOf(cluster, podInfos), packer).length === 0;
}

/** The pods of a node, by `namespace/name`, that can be seen to fit no other node, nor one that would be added. */
export function leftWithoutNode(snapshot: Snapshot, nodeName: string): Set<string> {
  const cluster = new Cluster(whileLeaving(snapshot, new Set([nodeName])));
  const groupInfos = groupInfosOf(cluster);
  const packer = new Packer([...cluster.nodes.values(), ...upcomingBins(groupInfos)]);
  const expendable = snapshot.pods
    .filter((pod) => pod.spec?.nodeName === nodeName && isWorkload(pod) && isExpendable(pod))
    .map((pod) => cluster.admit(pod));
  const stuck = pack(queueOf(cluster, [...cluster.displaced, ...expendable]), packer);
  return new Set(
    stuck.flatMap((run) => {
      const left = run.podInfos.slice(run.placed).map(({ pod }) => pod);
      return (offersFor(groupInfos, run).length > 0 ? left.filter(isExpendable) : left).map(keyOf);
    }),
  );
}

/** The cluster as the next plan will see it, once these nodes have begun to drain. */
export function whileLeaving(snapshot: Snapshot, names: ReadonlySet<string>): Snapshot {
  const groups = snapshot.groups.map((group) => {
    const nodes = group.nodes.filter((name) => !names.has(name));
    return { ...group, nodes, size: group.size - (group.nodes.length - nodes.length) };
  });
  return { ...snapshot, groups, leaving: new Set([...snapshot.leaving, ...names]) };
}
