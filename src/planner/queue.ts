import { groupBy } from "../runtime/collections.ts";
import type { Bin, PodInfo } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { hasRoom, type Need } from "./need.ts";
import { comparePods, compareText } from "./order.ts";
import type { Packer } from "./packer.ts";
import { amountIn } from "./resources.ts";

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

/** Packing order: by priority, then the pods with the fewest `kinds` of node to choose from, then the largest. */
export function queueOf(cluster: Cluster, podInfos: readonly PodInfo[], kinds: readonly Bin[] = []): Run[] {
  return [...groupBy(podInfos, (podInfo) => cluster.needOf(podInfo))]
    .map(([need, members]) => ({
      need,
      podInfos: members.sort((a, b) => comparePods(a.pod, b.pod)),
      placed: 0,
      choices: kinds.filter((bin) => hasRoom(need, bin)).length,
      bulk: bulkOf(need),
    }))
    .sort(
      (a, b) =>
        b.need.priority - a.need.priority ||
        a.choices - b.choices ||
        Number(isExclusive(b.need)) - Number(isExclusive(a.need)) ||
        b.bulk - a.bulk ||
        compareText(a.need.key, b.need.key),
    );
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
