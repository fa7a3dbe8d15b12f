// Scale-up where prices are known. It fills one machine at a time with pods whose shapes complement each other.

import { type Bin, bind, isFull, isIdle, unbind } from "./bin.ts";
import { best, preferred } from "./expander.ts";
import { type GroupInfo, trialsOf } from "./group-info.ts";
import { fits, suitedAmong, suits } from "./need.ts";
import { type Offer, offersFor } from "./offer.ts";
import { Packer } from "./packer.ts";
import { PairTree } from "./pair-tree.ts";
import { Pricing, sizeOf } from "./pricing.ts";
import { isExclusive, pack, type Run } from "./queue.ts";
import { type Amounts, shortOf, take } from "./resources.ts";

/** How many kinds of pod are weighed for each place. */
const LOOK_AHEAD = 32;
/** The scheduler does not pack as we plan, and strands less room on large machines. This much more is paid for one. */
const SIMILAR_COST = 0.06;
const SIMILAR_SIZE = 0.3;
/** Groups of one type, as for each zone, take turns. */
const SAME_PRICE = 0.005;

interface Kind {
  run: Run;
  cpu: number;
  memory: number;
  /** Kinds of a lower rank get their room first. */
  rank: number;
}

interface Estimate {
  worth: number;
  takes: Map<Run, number>;
}

const waiting = ({ podInfos, placed }: Run): number => podInfos.length - placed;

function isCurrent({ takes }: Estimate): boolean {
  for (const [run, count] of takes) if (count > waiting(run)) return false;
  return true;
}

/** Offers the bin its kinds of pod, the best match for its free room first, until `put` wants no more of any. */
function fill(
  { free, allocatable }: Pick<Bin, "free" | "allocatable">,
  kinds: readonly Kind[],
  put: (run: Run) => boolean,
): void {
  const open = [...kinds];
  for (let at = bestFor(free, allocatable, open); at >= 0; at = bestFor(free, allocatable, open))
    if (!put((open[at] as Kind).run)) open.splice(at, 1);
}

/** The index of the best match among the kinds of the first rank that fit, or -1. */
function bestFor(free: Amounts, allocatable: Amounts, kinds: readonly Kind[]): number {
  const cpu = free.get("cpu") ?? 0;
  const memory = free.get("memory") ?? 0;
  const cpuScale = allocatable.get("cpu") || 1;
  const memoryScale = allocatable.get("memory") || 1;
  const cpuLeft = cpu / cpuScale;
  const memoryLeft = memory / memoryScale;
  let chosen = -1;
  let most = Number.NEGATIVE_INFINITY;
  let rank = Number.POSITIVE_INFINITY;
  for (let at = 0; at < kinds.length; at++) {
    const kind = kinds[at] as Kind;
    if (kind.cpu > cpu || kind.memory > memory) continue;
    if (kind.rank > rank) break;
    rank = kind.rank;
    const cpuShare = kind.cpu / cpuScale;
    const memoryShare = kind.memory / memoryScale;
    const score = Math.min(cpuShare, memoryShare) - Math.abs(cpuLeft - cpuShare - (memoryLeft - memoryShare));
    if (score <= most) continue;
    chosen = at;
    most = score;
  }
  return chosen;
}

/**
 * Packs first fit. If that leaves pods over, it gives back the idle nodes, empty again: they may have
 * just joined, and hold what they were bought for only if filled as carefully as they were planned.
 */
export function packOntoNodes(queue: readonly Run[], nodes: readonly Bin[]): Bin[] {
  const idle = new Set(nodes.filter((bin) => bin.open && isIdle(bin)));
  const isSimple = queue.every(({ need }) => need.shiftingRules.length === 0);
  if (pack(queue, new Packer([...nodes])).length === 0 || !isSimple || idle.size === 0) return [];
  for (const run of queue) {
    for (const podInfo of run.podInfos) if (podInfo.bin && idle.has(podInfo.bin)) unbind(podInfo);
    run.podInfos = run.podInfos.toSorted((a, b) => Number(!a.bin) - Number(!b.bin));
    run.placed = run.podInfos.findLastIndex(({ bin }) => bin) + 1;
  }
  return [...idle];
}

/** One order for machines on their way and for the same machines once they have joined. */
export const largestFirst = (bins: readonly Bin[]): Bin[] =>
  bins.toSorted((a, b) => Number(isIdle(a)) - Number(isIdle(b)) || sizeOf(b) - sizeOf(a));

export class CheapestMix {
  readonly #groupInfos: readonly GroupInfo[];
  readonly #pricing: Pricing;
  readonly #kinds: Kind[];
  /** What each kind requests, negated, so that a search finds those that fit some room. */
  readonly #sizes = new PairTree();
  readonly #estimates = new Map<Bin, Estimate>();

  constructor(queue: readonly Run[], groupInfos: readonly GroupInfo[]) {
    this.#groupInfos = groupInfos;
    this.#pricing = new Pricing(groupInfos);
    const trials = trialsOf(groupInfos);
    const suitedTo = suitedAmong(trials);
    const ranked = queue.filter(waiting).map((run) => {
      const { need } = run;
      const choices = suitedTo(need).length;
      const rank = -need.priority * 2 * (trials.length + 1) + 2 * choices + Number(!isExclusive(need));
      return { run, rank, cpu: need.cpu, memory: need.memory };
    });
    this.#kinds = ranked.sort((a, b) => a.rank - b.rank);
    for (const [index, { cpu, memory }] of this.#kinds.entries()) this.#sizes.set(index, -cpu, -memory);
  }

  /** Fills the machines on their way, and then new ones, which `accept` asks for. */
  pack(upcoming: readonly Bin[], packer: Packer, accept: (offer: Offer) => Bin[]): void {
    for (const bin of upcoming) this.#fill(bin);
    for (const { run } of this.#kinds) {
      for (let next = run.podInfos[run.placed]; next; next = run.podInfos[run.placed]) {
        // A pod that spreads may by now be allowed on a machine that has refused it.
        if (packer.place(next, run.need)) run.placed++;
        else if (!this.#addFor(run, accept)) break;
      }
    }
  }

  #addFor(run: Run, accept: (offer: Offer) => Bin[]): boolean {
    const offer = this.choose(offersFor(this.#groupInfos, run), run);
    const bins = offer ? accept(offer) : [];
    const last = bins.at(-1);
    const placed = last !== undefined && place(run, last);
    for (const bin of bins) this.#fill(bin);
    return placed;
  }

  /** The offer that costs the least for what it would hold. */
  choose(all: Offer[], run: Run): Offer | undefined {
    const worthOf = ({ trial }: Offer): number =>
      Math.log(this.#estimate(trial, run).worth || Number.MIN_VALUE);
    const costOf = (offer: Offer): number => Math.log(this.#pricing.priceOf(offer.trial)) - worthOf(offer);
    let offers = best(preferred(all), costOf, SIMILAR_COST);
    offers = best(offers, (offer) => -worthOf(offer), SIMILAR_SIZE);
    offers = best(offers, costOf, SAME_PRICE);
    return best(offers, ({ groupInfo }) => groupInfo.size)[0];
  }

  /** The next kinds, from `from` on, that have pods waiting and might fit the bin; and where to go on from. */
  #kindsFor(bin: Bin, from: number): { kinds: Kind[]; next: number } {
    const [cpu, memory] = [bin.free.get("cpu") ?? 0, bin.free.get("memory") ?? 0];
    const kinds: Kind[] = [];
    let filter: string | undefined;
    let isSuited = false;
    let next = from;
    for (; kinds.length < LOOK_AHEAD; next++) {
      next = this.#sizes.next(next, -cpu, -memory);
      const kind = this.#kinds[next];
      if (!kind) break;
      const { need } = kind.run;
      if (need.filter !== filter) isSuited = suits(need, bin);
      filter = need.filter;
      if (waiting(kind.run) === 0) this.#sizes.set(next, Number.NEGATIVE_INFINITY, Number.NEGATIVE_INFINITY);
      else if (isSuited) kinds.push(kind);
    }
    return { kinds, next };
  }

  /** Every kind is offered the room that is left, so that no machine is asked for while one has room. */
  #fill(bin: Bin): void {
    for (let from = 0; from < this.#kinds.length && !isFull(bin); ) {
      const { kinds, next } = this.#kindsFor(bin, from);
      fill(bin, kinds, (run) => place(run, bin) && waiting(run) > 0);
      from = next;
    }
  }

  #estimate(trial: Bin, first: Run): Estimate {
    const known = this.#estimates.get(trial);
    if (known?.takes.has(first) && isCurrent(known)) return known;
    const free = new Map(trial.free);
    const fresh: Estimate = { worth: 0, takes: new Map() };
    const put = (run: Run): boolean => {
      const { need } = run;
      const taken = fresh.takes.get(run) ?? 0;
      if (taken >= (isExclusive(need) ? 1 : waiting(run)) || shortOf(need.requests, free)) return false;
      if (taken === 0 && !fits(need, trial)) return false;
      take(free, need.requests, 1);
      fresh.takes.set(run, taken + 1);
      fresh.worth += this.#pricing.worthOf(need);
      return !isExclusive(need) && taken + 1 < waiting(run);
    };
    put(first);
    fill({ free, allocatable: trial.allocatable }, this.#kindsFor(trial, 0).kinds, put);
    this.#estimates.set(trial, fresh);
    return fresh;
  }
}

function place(run: Run, bin: Bin): boolean {
  const next = run.podInfos[run.placed];
  if (!next || !fits(run.need, bin)) return false;
  bind(next, bin);
  run.placed++;
  return true;
}
