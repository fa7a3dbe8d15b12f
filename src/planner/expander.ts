import type { Bin } from "./bin.ts";
import { remember } from "./memo.ts";
import { suits } from "./need.ts";
import type { Offer } from "./offer.ts";
import { isExclusive, type Run, waiting } from "./queue.ts";
import { type Amounts, isCostly, listOf, roomFor, take } from "./resources.ts";

/** How many kinds of pod are tried when judging how well a machine would fill. */
const LOOK_AHEAD = 100;
/** Machines of one type differ a little in memory; within this much waste, groups are alike. */
const SIMILAR_WASTE = 0.05;

interface Estimate {
  /** The idle shares of CPU, memory and accelerators, summed. */
  waste: number;
  /** How many pods of the first run the machine takes. */
  holds: number;
}

/** How many more pods of the run fit in `free`. */
function capacity(run: Run, free: Amounts): number {
  const { need } = run;
  let count = isExclusive(need) ? Math.min(1, waiting(run)) : waiting(run);
  for (const request of listOf(need.requests))
    count = Math.min(count, Math.floor(roomFor(request, free) / request.amount));
  return count;
}

function estimate(trial: Bin, runs: readonly Run[]): Estimate {
  const free = new Map(trial.free);
  const holds = runs[0] ? capacity(runs[0], free) : 0;
  let cpu = Math.max(0, free.get("cpu") ?? 0);
  let memory = Math.max(0, free.get("memory") ?? 0);
  for (const run of runs) {
    const { need } = run;
    const count = need.cpu > cpu || need.memory > memory ? 0 : capacity(run, free);
    if (count <= 0 || !suits(need, trial)) continue;
    take(free, need.requests, count);
    cpu -= count * need.cpu;
    memory -= count * need.memory;
  }
  let waste = 0;
  for (const [name, total] of trial.allocatable) {
    if (total > 0 && isCostly(name)) waste += (free.get(name) ?? 0) / total;
  }
  return { waste, holds };
}

export function best(offers: Offer[], cost: (offer: Offer) => number, tolerance = 0): Offer[] {
  if (offers.length < 2) return offers;
  const costs = offers.map(cost);
  const least = Math.min(...costs);
  return offers.filter((_, index) => (costs[index] ?? least) <= least + tolerance);
}

/** The offers that are left when all but cost has had its say. */
export function preferred(all: Offer[]): Offer[] {
  // Before priority, or preferred groups that keep failing would take turns for ever.
  let offers = best(all, ({ groupInfo }) => groupInfo.group.lastFailedAt ?? Number.NEGATIVE_INFINITY);
  offers = best(offers, ({ groupInfo }) => -groupInfo.group.priority);
  offers = best(offers, ({ zones }) => zones.length);
  return best(offers, ({ groupInfo }) => (groupInfo.group.warm > groupInfo.added.length ? 0 : 1));
}

/** Where no price is known, chooses the group for each new machine. */
export class Expander {
  readonly #queue: readonly Run[];
  readonly #standIns: ReadonlyMap<Bin, Bin>;
  readonly #outlooks = new Map<Run, { runs: Run[]; estimates: Map<Bin, Estimate> }>();

  constructor(queue: readonly Run[], standIns: ReadonlyMap<Bin, Bin>) {
    this.#queue = queue;
    this.#standIns = standIns;
  }

  choose(all: Offer[], run: Run): Offer | undefined {
    const wasteOf = ({ trial }: Offer): number => this.#waste(this.#standIns.get(trial) ?? trial, run);
    const offers = best(preferred(all), wasteOf, SIMILAR_WASTE);
    return best(offers, ({ groupInfo }) => groupInfo.size)[0];
  }

  #waste(trial: Bin, run: Run): number {
    const { runs, estimates } = remember(this.#outlooks, run, () => {
      const start = this.#queue.indexOf(run);
      return { runs: this.#queue.slice(start, start + LOOK_AHEAD), estimates: new Map() };
    });
    const known = estimates.get(trial);
    if (known && known.holds <= waiting(run)) return known.waste;
    const fresh = estimate(trial, runs);
    estimates.set(trial, fresh);
    return fresh.waste;
  }
}
