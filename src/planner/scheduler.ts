// Where kube-scheduler's default profile is likely to put a pod. It spreads pods, where our plans pack them.

import { type Bin, bind, type PodInfo } from "./bin.ts";
import { fits, type Need } from "./need.ts";
import { bulkOf } from "./queue.ts";
import { amountIn } from "./resources.ts";

/** Stands for ties, and for the scores that are not modelled, such as images and zones. */
const NOISE = 0.15;
/** A pod may overtake one that is up to this many times its size. */
const DISORDER = 4;
const SPREAD_WEIGHT = 2;
/** The default constraint on hostnames has a `maxSkew` of 3. */
const SPREAD_OFFSET = 2;

const ownerOf = ({ pod }: PodInfo): string | undefined => pod.metadata.ownerReferences?.[0]?.uid;

/** NodeResourcesFit's LeastAllocated, plus NodeResourcesBalancedAllocation. */
function resourceScore({ free, allocatable }: Bin, cpu: number, memory: number): number {
  const cpuLeft = ((free.get("cpu") ?? 0) - cpu) / (allocatable.get("cpu") || 1);
  const memoryLeft = ((free.get("memory") ?? 0) - memory) / (allocatable.get("memory") || 1);
  return (cpuLeft + memoryLeft) / 2 - Math.abs(cpuLeft - memoryLeft) / 2;
}

/** Seeded, so that one snapshot always gives one plan. No pod may leave a node while it is in use. */
export class Scheduler {
  #state: number;
  readonly #siblings = new WeakMap<Bin, Map<string | undefined, number>>();

  constructor(seed: number) {
    this.#state = seed;
  }

  /** A drain evicts the largest pods first, but does not wait for one before the next. */
  inEvictionOrder(podInfos: readonly PodInfo[]): PodInfo[] {
    return podInfos
      .map((podInfo) => ({ podInfo, rank: bulkOf(podInfo) * DISORDER ** this.#random() }))
      .sort((a, b) => b.rank - a.rank)
      .map(({ podInfo }) => podInfo);
  }

  shuffled<T>(items: readonly T[]): T[] {
    return items
      .map((item) => ({ item, rank: this.#random() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  }

  place(podInfo: PodInfo, need: Need, bins: readonly Bin[]): Bin | undefined {
    const feasible = bins.filter((bin) => fits(need, bin));
    const chosen = feasible.length > 1 ? this.#best(podInfo, feasible) : feasible[0];
    if (!chosen) return undefined;
    const counts = this.#siblings.get(chosen);
    counts?.set(ownerOf(podInfo), (counts.get(ownerOf(podInfo)) ?? 0) + 1);
    bind(podInfo, chosen);
    return chosen;
  }

  #ownersOn(bin: Bin): Map<string | undefined, number> {
    let counts = this.#siblings.get(bin);
    if (counts) return counts;
    counts = new Map();
    for (const owner of bin.podInfos.map(ownerOf)) counts.set(owner, (counts.get(owner) ?? 0) + 1);
    this.#siblings.set(bin, counts);
    return counts;
  }

  #best(podInfo: PodInfo, bins: readonly Bin[]): Bin | undefined {
    const [cpu, memory] = [amountIn(podInfo.requests, "cpu"), amountIn(podInfo.requests, "memory")];
    const owner = ownerOf(podInfo);
    const weight = Math.log(bins.length + 2);
    const crowding = bins.map(
      (bin) => (owner ? (this.#ownersOn(bin).get(owner) ?? 0) : 0) * weight + SPREAD_OFFSET,
    );
    const most = Math.max(...crowding);
    const scores = bins.map(
      (bin, index) =>
        resourceScore(bin, cpu, memory) -
        (SPREAD_WEIGHT * (crowding[index] ?? 0)) / most +
        NOISE * this.#random(),
    );
    return bins[scores.indexOf(Math.max(...scores))];
  }

  #random(): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return this.#state / 2 ** 32;
  }
}
