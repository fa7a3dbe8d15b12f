import { groupBy } from "../runtime/collections.ts";
import { type Bin, type PodInfo, unbind } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { hasRoom, type Need, suitedAmong } from "./need.ts";
import { comparePods, compareText } from "./order.ts";
import type { Packer } from "./packer.ts";
import { type Amounts, amountIn, shortOf } from "./resources.ts";

/** Pods with the same need, oldest first. */
export interface Run {
  need: Need;
  podInfos: PodInfo[];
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
    const fitsAll = !isExclusive(need) && need.sharedVolumes.length === 0 && !shortOf(need.requests, least);
    return fitsAll ? suited.length : suited.filter((bin) => hasRoom(need, bin)).length;
  };
}

/** Packing order: by priority, then the pods with the fewest `kinds` of node to choose from, then the largest. */
export function queueOf(cluster: Cluster, podInfos: readonly PodInfo[], kinds: readonly Bin[] = []): Run[] {
  const choicesOf = kinds.length > 0 ? choicesAmong(kinds) : undefined;
  return [...groupBy(podInfos, (podInfo) => cluster.needOf(podInfo))]
    .map(([need, members]) => ({
      need,
      podInfos: members.sort((a, b) => comparePods(a.pod, b.pod)),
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
    if (run.podInfos.length > 1) run.podInfos.sort((a, b) => comparePods(a.pod, b.pod));
    run.placed = 0;
  }
}

/** Bounds the work on a chain of pods that each wait for the next. */
const MAX_TRIES = 5;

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
  const placed = (): number => queue.reduce((total, run) => total + run.placed, 0);
  const unfinished = (): Run[] => queue.filter((run) => run.placed < run.podInfos.length);
  let runs = queue;
  for (let tries = 0; tries < MAX_TRIES && runs.length > 0; tries++) {
    const before = placed();
    for (const run of runs) packRun(run, packer, addRoom);
    // A pod may have been waiting for one that came later in the queue.
    runs = placed() > before ? unfinished().filter(({ need }) => need.shiftingRules.length > 0) : [];
  }
  return unfinished();
}
