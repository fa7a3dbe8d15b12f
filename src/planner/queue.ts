import { addTo } from "../runtime/collections.ts";
import { type Bin, bind, type PodInfo, unbind } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { clashes, lackOn, type Need } from "./need.ts";
import { comparePods, compareText } from "./order.ts";
import type { Packer } from "./packer.ts";
import { type Amounts, shortOf } from "./resources.ts";
import { Trials } from "./trials.ts";

/** Pods with the same need, oldest first. */
export interface Run {
  need: Need;
  podInfos: readonly PodInfo[];
  /** `podInfos` as they were before a packing reordered them. */
  oldestFirst: readonly PodInfo[];
  /** How many they are, and how many of them have a place. */
  size: number;
  placed: number;
}

export const waiting = ({ size, placed }: Run): number => size - placed;

/** Counts a core as 4 GiB, the ratio of general-purpose machines. */
export const bulkOf = ({ requests }: Pick<Need, "requests">): number =>
  Math.max(requests.cpu / 1000, requests.memory / 2 ** 32);

/** Pods that exclude each other force new nodes, which the others can then fill. */
export const isExclusive = (need: Need): boolean => need.ports.length + need.lastingRules.length > 0;

/** Of each resource that any of them has, what all of them have free. */
function leastFree(bins: readonly Bin[]): Amounts {
  const names = new Set(bins.flatMap(({ free }) => [...free.keys()]));
  return new Map([...names].map((name) => [name, Math.min(...bins.map(({ free }) => free.get(name) ?? 0))]));
}

/** Counts the trials that have room for a need. Each has at least `least` free. */
function choicesOf(need: Need, trials: Trials, least: Amounts): number {
  const isSmall = need.sharedVolumes.length === 0 && !shortOf(need.requests, least);
  let choices = 0;
  for (const alike of trials.suiting(need))
    if ((isSmall || !lackOn(need, alike[0])) && !clashes(need, alike[0])) choices += alike.length;
  return choices;
}

/** With all that orders it at hand, as thousands are sorted. */
interface RankedRun extends Run {
  priority: number;
  choices: number;
  exclusive: number;
  bulk: number;
  key: string;
}

const packingOrder = (a: RankedRun, b: RankedRun): number =>
  b.priority - a.priority ||
  a.choices - b.choices ||
  b.exclusive - a.exclusive ||
  b.bulk - a.bulk ||
  compareText(a.key, b.key) ||
  compareText(a.need.filter, b.need.filter);

const byAge = (a: PodInfo, b: PodInfo): number => comparePods(a.pod, b.pod);

/** Packing order: by priority, then the pods with the fewest `trials` to choose from, then the largest. */
export function queueOf(cluster: Cluster, podInfos: readonly PodInfo[], trials: readonly Bin[] = []): Run[] {
  const byNeed = new Map<Need, PodInfo[]>();
  for (const podInfo of podInfos) addTo(byNeed, cluster.needOf(podInfo), podInfo);
  const offered = trials.length > 0 && { trials: new Trials(trials), least: leastFree(trials) };
  const runs: RankedRun[] = [];
  for (const [need, members] of byNeed) {
    if (members.length > 1) members.sort(byAge);
    runs.push({
      need,
      podInfos: members,
      oldestFirst: members,
      size: members.length,
      placed: 0,
      priority: need.priority,
      choices: offered ? choicesOf(need, offered.trials, offered.least) : 0,
      exclusive: Number(isExclusive(need)),
      bulk: bulkOf(need),
      key: need.key,
    });
  }
  return runs.sort(packingOrder);
}

/** Takes all but the run's first `kept` pods off their bins. */
export function unpackRun(run: Run, kept: number): void {
  while (run.placed > kept) unbind(run.podInfos[--run.placed] as PodInfo);
}

/** Takes every pod off its bin again. */
export function unpack(queue: readonly Run[]): void {
  // A bin finds its last pod soonest.
  for (const run of queue.toReversed()) {
    unpackRun(run, 0);
    run.podInfos = run.oldestFirst;
  }
}

/** Bounds the work on a chain of pods that each wait for the next. */
const MAX_TRIES = 5;

/** Places the run's pods until one finds no room, and returns whether all have a place. */
export function packRun(run: Run, packer: Packer, addRoom?: (run: Run) => boolean): boolean {
  for (; waiting(run) > 0; run.placed++) {
    const bin = packer.find(run.need) ?? (addRoom?.(run) ? packer.find(run.need) : undefined);
    if (!bin) return false;
    bind(run.podInfos[run.placed] as PodInfo, bin);
  }
  return true;
}

/** Places what it can and returns the runs with pods left over. `addRoom` may append bins to the packer. */
export function pack(queue: readonly Run[], packer: Packer, addRoom?: (run: Run) => boolean): Run[] {
  const left: Run[] = [];
  let runs = queue;
  for (let tries = 0; tries < MAX_TRIES && runs.length > 0; tries++) {
    const again: Run[] = [];
    let placed = 0;
    for (const run of runs) {
      const before = run.placed;
      const isDone = packRun(run, packer, addRoom);
      placed += run.placed - before;
      if (isDone) continue;
      if (tries === 0) left.push(run);
      // A pod may be waiting for one that comes later in the queue.
      if (run.need.shiftingRules.length > 0) again.push(run);
    }
    runs = placed > 0 ? again : [];
  }
  return left.filter(waiting);
}
