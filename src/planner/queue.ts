import { groupBy } from "../runtime/collections.ts";
import { type Bin, type PodInfo, unbind } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { clashes, hasRoom, type Need, suitedAmong } from "./need.ts";
import { comparePods, compareText } from "./order.ts";
import type { Packer } from "./packer.ts";
import { type Amounts, amountIn, shortOf } from "./resources.ts";

/** Pods with the same need, oldest first. */
export interface Run {
  need: Need;
  podInfos: readonly PodInfo[];
  /** `podInfos` as they were before a packing reordered them. */
  oldestFirst: readonly PodInfo[];
  /** How many of them have a place. */
  placed: number;
}

/** Counts a core as 4 GiB, the ratio of general-purpose machines. */
export const bulkOf = ({ requests }: Pick<Need, "requests">): number =>
  Math.max(amountIn(requests, "cpu") / 1000, amountIn(requests, "memory") / 2 ** 32);

/** Pods that exclude each other force new nodes, which the others can then fill. */
export const isExclusive = (need: Need): boolean => need.ports.length + need.lastingRules.length > 0;

/** Of each resource that any of them has, what all of them have free. */
function leastFree(bins: readonly Bin[]): Amounts {
  const names = new Set(bins.flatMap(({ free }) => [...free.keys()]));
  return new Map([...names].map((name) => [name, Math.min(...bins.map(({ free }) => free.get(name) ?? 0))]));
}

/** Counts the bins, all open, that have room for a need. */
function choicesAmong(bins: readonly Bin[]): (need: Need) => number {
  const suitedTo = suitedAmong(bins);
  const least = leastFree(bins);
  return (need) => {
    const suited = suitedTo(need);
    if (need.sharedVolumes.length > 0 || shortOf(need.requests, least))
      return suited.filter((bin) => hasRoom(need, bin)).length;
    return isExclusive(need) ? suited.filter((bin) => !clashes(need, bin)).length : suited.length;
  };
}

/** Packing order: by priority, then the pods with the fewest `kinds` of node to choose from, then the largest. */
export function queueOf(cluster: Cluster, podInfos: readonly PodInfo[], kinds: readonly Bin[] = []): Run[] {
  const choicesOf = kinds.length > 0 ? choicesAmong(kinds) : undefined;
  return [...groupBy(podInfos, (podInfo) => cluster.needOf(podInfo))]
    .map(([need, members]) => ({
      need,
      podInfos: members.sort((a, b) => comparePods(a.pod, b.pod)),
      oldestFirst: members,
      placed: 0,
      choices: choicesOf?.(need) ?? 0,
      priority: need.priority,
      exclusive: Number(isExclusive(need)),
      bulk: bulkOf(need),
    }))
    .sort(
      (a, b) =>
        b.priority - a.priority ||
        a.choices - b.choices ||
        b.exclusive - a.exclusive ||
        b.bulk - a.bulk ||
        compareText(a.need.key, b.need.key) ||
        compareText(a.need.filter, b.need.filter),
    );
}

/** Takes every pod off its bin again. */
export function unpack(queue: readonly Run[]): void {
  // A bin finds its last pod soonest.
  for (const run of queue.toReversed()) {
    for (const podInfo of run.podInfos.toReversed()) unbind(podInfo);
    run.podInfos = run.oldestFirst;
    run.placed = 0;
  }
}

/** Bounds the work on a chain of pods that each wait for the next. */
const MAX_TRIES = 5;

const isUnfinished = ({ placed, podInfos }: Run): boolean => placed < podInfos.length;

function packRun(run: Run, packer: Packer, addRoom: (run: Run) => boolean): void {
  for (let next = run.podInfos[run.placed]; next; next = run.podInfos[++run.placed]) {
    if (!packer.place(next, run.need) && !(addRoom(run) && packer.place(next, run.need))) return;
  }
}

/** Places what it can and returns the runs with pods left over. `addRoom` may append bins to the packer. */
export function pack(
  queue: readonly Run[],
  packer: Packer,
  addRoom: (run: Run) => boolean = () => false,
): Run[] {
  let runs = queue;
  for (let tries = 0; tries < MAX_TRIES && runs.length > 0; tries++) {
    const again: Run[] = [];
    let placed = 0;
    for (const run of runs) {
      const before = run.placed;
      packRun(run, packer, addRoom);
      placed += run.placed - before;
      // A pod may be waiting for one that comes later in the queue.
      if (isUnfinished(run) && run.need.shiftingRules.length > 0) again.push(run);
    }
    runs = placed > 0 ? again : [];
  }
  return queue.filter(isUnfinished);
}
