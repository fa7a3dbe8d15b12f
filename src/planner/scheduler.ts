// Where kube-scheduler's default profile is likely to put a pod. It spreads pods, where our plans pack them.

import { zoneOf } from "../api/well-known-labels.ts";
import { type Bin, bind, type PodInfo } from "./bin.ts";
import { fits, type Need } from "./need.ts";
import { bulkOf } from "./queue.ts";
import { amountIn } from "./resources.ts";

/** Stands for ties, and for the scores that are not modelled, such as images. */
const NOISE = 0.06;
/** A drain evicts its largest pods first, but a successor may overtake one of up to this many times its size. */
const DISORDER = 30;
const SPREAD_WEIGHT = 2;
/** The default constraints have a `maxSkew` of 3 for hostnames and 5 for zones, and each adds one less. */
const SPREAD_OFFSET = 6;

/** A node that a pod fits, as the scheduler scores it. */
export interface Choice {
  /** The share of its CPU or memory, whichever is less, that would be left: LeastAllocated plus BalancedAllocation. */
  left: number;
  /** How many of the pod's siblings run there, and in its zone. */
  onNode: number;
  inZone: number;
}

export const ownerOf = ({ pod }: PodInfo): string | undefined => pod.metadata.ownerReferences?.[0]?.uid;

/** Seeded, so that one snapshot always gives one plan. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = Math.imul(seed, 2654435761);
  }

  /** From 0 up to 1. */
  next(): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) | 0;
    return (this.#state >>> 0) / 2 ** 32;
  }

  pick<T>(items: readonly T[]): T | undefined {
    return items[Math.floor(this.next() * items.length)];
  }
}

/** The order in which the scheduler may see the successors of one drain's pods. */
export function inEvictionOrder<T>(items: readonly T[], bulk: (item: T) => number, random: Random): T[] {
  return items
    .map((item) => ({ item, rank: bulk(item) * DISORDER ** random.next() }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ item }) => item);
}

/** `zones` is how many zones the choices are in. */
export function bestChoice<T extends Choice>(
  choices: readonly T[],
  zones: number,
  random: Random,
): T | undefined {
  if (choices.length < 2) return choices[0];
  const nodeWeight = Math.log(choices.length + 2);
  const zoneWeight = Math.log(zones + 2);
  let most = 0;
  for (const { onNode, inZone } of choices) most = Math.max(most, onNode * nodeWeight + inZone * zoneWeight);
  const scale = SPREAD_WEIGHT / (most + SPREAD_OFFSET);
  let best: T | undefined;
  let top = Number.NEGATIVE_INFINITY;
  for (const choice of choices) {
    const crowding = choice.onNode * nodeWeight + choice.inZone * zoneWeight;
    const score = choice.left - scale * crowding + NOISE * random.next();
    if (score <= top) continue;
    best = choice;
    top = score;
  }
  return best;
}

/** Places pods for good. No pod may leave a node while it is in use. */
export class Scheduler {
  readonly #random: Random;
  readonly #siblings = new WeakMap<Bin, Map<string | undefined, number>>();

  constructor(seed: number) {
    this.#random = new Random(seed);
  }

  inEvictionOrder(podInfos: readonly PodInfo[]): PodInfo[] {
    return inEvictionOrder(podInfos, bulkOf, this.#random);
  }

  shuffled<T>(items: readonly T[]): T[] {
    return inEvictionOrder(items, () => 1, this.#random);
  }

  place(podInfo: PodInfo, need: Need, bins: readonly Bin[]): Bin | undefined {
    const owner = ownerOf(podInfo);
    const siblingsOn = (bin: Bin): number => (owner && this.#ownersOn(bin).get(owner)) || 0;
    const zones = new Map<string, number>();
    for (const bin of bins.filter(siblingsOn))
      zones.set(zoneOf(bin.labels), (zones.get(zoneOf(bin.labels)) ?? 0) + siblingsOn(bin));
    const leftOn = ({ free, allocatable }: Bin, name: string): number =>
      ((free.get(name) ?? 0) - amountIn(need.requests, name)) / (allocatable.get(name) || 1);
    const choices = bins
      .filter((bin) => fits(need, bin))
      .map((bin) => ({
        bin,
        left: Math.min(leftOn(bin, "cpu"), leftOn(bin, "memory")),
        onNode: siblingsOn(bin),
        inZone: zones.get(zoneOf(bin.labels)) ?? 0,
      }));
    const { size } = new Set(choices.map(({ bin }) => zoneOf(bin.labels)));
    const { bin } = bestChoice(choices, size, this.#random) ?? {};
    if (!bin) return undefined;
    this.#ownersOn(bin).set(owner, siblingsOn(bin) + 1);
    bind(podInfo, bin);
    return bin;
  }

  #ownersOn(bin: Bin): Map<string | undefined, number> {
    const known = this.#siblings.get(bin);
    if (known) return known;
    const counts = new Map<string | undefined, number>();
    for (const owner of bin.podInfos.map(ownerOf)) counts.set(owner, (counts.get(owner) ?? 0) + 1);
    this.#siblings.set(bin, counts);
    return counts;
  }
}
