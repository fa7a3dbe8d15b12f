// Fills one machine at a time with pods whose shapes complement each other.

import { removeAt } from "../runtime/collections.ts";
import { type Bin, bind, isFull, type PodInfo } from "./bin.ts";
import { fits, suits } from "./need.ts";
import { isExclusive, type Run, waiting } from "./queue.ts";
import type { Amounts } from "./resources.ts";
import { SizeTree } from "./size-tree.ts";
import { Trials } from "./trials.ts";

/** How many kinds of pod are weighed for each place. */
const LOOK_AHEAD = 32;

export interface Kind {
  run: Run;
  cpu: number;
  memory: number;
  filter: string;
  /** Kinds of a lower rank get their room first. */
  rank: number;
}

const byRank = (a: Kind, b: Kind): number => a.rank - b.rank;

/** The runs that have pods waiting. */
export class Backlog {
  readonly kinds: Kind[] = [];
  /** What each kind requests, negated, so that a search finds those that fit some room. */
  readonly #sizes = new SizeTree();

  constructor(queue: readonly Run[], all: readonly Bin[]) {
    const trials = new Trials(all);
    for (const run of queue) {
      if (waiting(run) === 0) continue;
      const { need } = run;
      let choices = 0;
      for (const { length } of trials.suiting(need)) choices += length;
      const rank = -need.priority * 2 * (all.length + 1) + 2 * choices + Number(!isExclusive(need));
      this.kinds.push({ run, rank, cpu: need.cpu, memory: need.memory, filter: need.filter });
    }
    let index = 0;
    for (const { cpu, memory } of this.kinds.sort(byRank)) this.#sizes.set(index++, -cpu, -memory);
  }

  /** The next kinds, from `from` on, that have pods waiting and might fit the bin; and where to go on from. */
  kindsFor(bin: Bin, from = 0): { kinds: Kind[]; next: number } {
    const cpu = bin.free.get("cpu") ?? 0;
    const memory = bin.free.get("memory") ?? 0;
    const kinds: Kind[] = [];
    let filter: string | undefined;
    let isSuited = false;
    let next = from;
    for (; kinds.length < LOOK_AHEAD; next++) {
      next = this.#sizes.next(next, -cpu, -memory);
      const kind = this.kinds[next];
      if (!kind) break;
      if (kind.filter !== filter) isSuited = suits(kind.run.need, bin);
      filter = kind.filter;
      if (waiting(kind.run) === 0) this.#sizes.set(next, Number.NEGATIVE_INFINITY, Number.NEGATIVE_INFINITY);
      else if (isSuited) kinds.push(kind);
    }
    return { kinds, next };
  }

  /** Every kind is offered the room that is left, so that no machine is asked for while one has room. */
  fill(bin: Bin): void {
    const { free, allocatable } = bin;
    for (let from = 0; from < this.kinds.length && !isFull(bin); ) {
      const { kinds, next } = this.kindsFor(bin, from);
      for (let at = bestFor(free, allocatable, kinds); at >= 0; at = bestFor(free, allocatable, kinds)) {
        const { run } = kinds[at] as Kind;
        if (!placeNext(run, bin) || waiting(run) === 0) removeAt(kinds, at);
      }
      from = next;
    }
  }
}

export function placeNext(run: Run, bin: Bin): boolean {
  if (waiting(run) === 0 || !fits(run.need, bin)) return false;
  bind(run.podInfos[run.placed++] as PodInfo, bin);
  return true;
}

/** The index of the best match for the free room among the kinds of the first rank that fit, or -1. */
export function bestFor(free: Amounts, allocatable: Amounts, kinds: readonly Kind[]): number {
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
