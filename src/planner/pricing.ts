import type { Bin } from "./bin.ts";
import { type GroupInfo, trialsOf } from "./group-info.ts";
import { remember } from "./memo.ts";
import type { Need } from "./need.ts";
import { isCostly, shareOf } from "./resources.ts";
import { Trials } from "./trials.ts";

/** What the clouds charge for each, roughly, in cores. */
const GIB_IN_CORES = 1 / 12;
const ACCELERATOR_IN_CORES = 16;

/** A measure of a machine that no price changes. */
export function sizeOf({ allocatable }: Bin): number {
  let size = 0;
  for (const [name, amount] of allocatable) {
    if (name === "cpu") size += amount / 1000;
    else if (name === "memory") size += (amount / 2 ** 30) * GIB_IN_CORES;
    else if (isCostly(name)) size += amount * ACCELERATOR_IN_CORES;
  }
  return size;
}

/** The hourly prices of new machines, and what each pod is worth at those prices. */
export class Pricing {
  readonly #prices = new Map<Bin, number>();
  /** The cheapest first. */
  readonly #trials: Trials;
  readonly #worths = new Map<Need, number>();

  constructor(groupInfos: readonly GroupInfo[]) {
    let dearestRate = 0;
    for (const { group, trials } of groupInfos) {
      for (const [zone, trial] of trials) {
        const price = group.templatePrices?.get(zone);
        if (!price || !sizeOf(trial)) continue;
        this.#prices.set(trial, price);
        dearestRate = Math.max(dearestRate, price / sizeOf(trial));
      }
    }
    const trials = trialsOf(groupInfos);
    // A machine with no price is taken to be, for its size, dearer than any that has one.
    for (const trial of trials) remember(this.#prices, trial, () => 1.1 * dearestRate * sizeOf(trial));
    this.#trials = new Trials(trials.sort((a, b) => this.priceOf(a) - this.priceOf(b)));
  }

  priceOf(trial: Bin): number {
    return this.#prices.get(trial) ?? Number.POSITIVE_INFINITY;
  }

  /** The price of the share that the pod takes of the machine that suits it best. */
  worthOf(need: Need): number {
    const known = this.#worths.get(need);
    if (known !== undefined) return known;
    let least = Number.POSITIVE_INFINITY;
    for (const [cheapest] of this.#trials.suiting(need)) {
      const share = shareOf(need.requests, cheapest.free);
      if (share <= 1) least = Math.min(least, this.priceOf(cheapest) * share);
    }
    const worth = Number.isFinite(least) ? least : 0;
    this.#worths.set(need, worth);
    return worth;
  }
}
