import type { Pod } from "../api/objects.ts";
import type { Candidate } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { whyIgnored } from "./demand.ts";
import { whileLeaving } from "./displaced.ts";
import { type GroupInfo, groupInfosOf, trialsOf } from "./group-info.ts";
import { spareShortfall, sparesLast } from "./headroom.ts";
import { offersFor } from "./offer.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf, type Run } from "./queue.ts";
import type { Snapshot } from "./types.ts";

/** Every pod that is about to need a node, whether or not the scheduler has tried it yet. */
export function waitingPods(cluster: Cluster, groupInfos: readonly GroupInfo[]): Run[] {
  const pending = cluster.pending.filter((podInfo) => !whyIgnored(podInfo));
  return queueOf(cluster, [...cluster.displaced, ...pending], trialsOf(groupInfos));
}

/** What scale-up would add machines for. */
interface Shortfall {
  pods: Set<Pod>;
  /** Spare nodes, for each group that is short of them. */
  spare: Map<string, number>;
}

function shortfallOf(snapshot: Snapshot): Shortfall {
  const cluster = new Cluster(snapshot);
  const groupInfos = groupInfosOf(cluster);
  const pods = new Set<Pod>();
  const strand = ({ podInfos, placed }: Run): void => {
    for (const { pod } of podInfos.slice(placed)) pods.add(pod);
  };
  const packer = new Packer(sparesLast(cluster.nodes.values(), groupInfos));
  const stuck = pack(waitingPods(cluster, groupInfos), packer, (run) => {
    // Scale-up takes the first offer, though the pod might fit once others have moved.
    if (offersFor(groupInfos, run).length > 0) strand(run);
    return false;
  });
  stuck.forEach(strand);
  const shortfalls = groupInfos.map(
    (groupInfo) => [groupInfo.group.name, spareShortfall(groupInfo)] as const,
  );
  return { pods, spare: new Map(shortfalls.filter(([, count]) => count > 0)) };
}

/** Scale-up packs in its own order. These are the removals that would trigger it, by node name. */
export function causingScaleUp(
  snapshot: Snapshot,
  removed: readonly Candidate[],
  hasWaiting: boolean,
): string[] {
  if (removed.length === 0 || (!hasWaiting && removed.every(({ movers }) => movers.length === 0))) return [];
  const namesOf = (candidates: readonly Candidate[]): string[] => candidates.map(({ bin }) => bin.name);
  const after = shortfallOf(whileLeaving(snapshot, new Set(namesOf(removed))));
  if (after.pods.size + after.spare.size === 0) return [];

  const before = shortfallOf(snapshot);
  const stranded = [...after.pods].filter((pod) => !before.pods.has(pod));
  const short = [...after.spare].filter(
    ([group, count]) =>
      count > (before.spare.get(group) ?? 0) ||
      removed.some(({ groupInfo }) => groupInfo.group.name === group),
  );
  if (stranded.length + short.length === 0) return [];
  const homes = new Set(stranded.map((pod) => pod.spec?.nodeName));
  const causes = removed.filter(
    ({ bin, groupInfo }) => homes.has(bin.name) || short.some(([group]) => group === groupInfo.group.name),
  );
  return namesOf(causes.length > 0 ? causes : removed);
}
