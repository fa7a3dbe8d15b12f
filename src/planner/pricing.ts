import type { Bin } from "./bin.ts";
import type { GroupInfo } from "./group-info.ts";
import { remember } from "./memo.ts";
import { type Need, suits } from "./need.ts";
import { isCostly } from "./resources.ts";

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
  readonly #known = new Map<Bin, number>();
  readonly #trials: Bin[] = [];
  readonly #worths = new Map<Need, number>();
  #dearestRate = 0;

  constructor(groupInfos: readonly GroupInfo[]) {
    for (const { group, trials } of groupInfos) {
      for (const [zone, trial] of trials) {
        const price = group.templatePrices?.get(zone);
        this.#trials.push(trial);
        if (!price || !sizeOf(trial)) continue;
        this.#known.set(trial, price);
        this.#dearestRate = Math.max(this.#dearestRate, price / sizeOf(trial));
      }
    }
  }

  isKnown(trial: Bin): boolean {
    return this.#known.has(trial);
  }

  /** A machine with no price is taken to be, for its size, dearer than any that has one. */
  priceOf(trial: Bin): number {
    return this.#known.get(trial) ?? 1.1 * this.#dearestRate * sizeOf(trial);
  }

  /** The price of the share that the pod takes of the machine that suits it best. */
  worthOf(need: Need): number {
    return remember(this.#worths, need, () => {
      let least = Number.POSITIVE_INFINITY;
      for (const trial of this.#trials) {
        const worth = this.priceOf(trial) * shareOf(need, trial);
        if (worth < least && suits(need, trial)) least = worth;
      }
      return Number.isFinite(least) ? least : 0;
    });
  }
}

function shareOf({ requests }: Need, { free }: Bin): number {
  let share = 0;
  for (const { name, amount, unlimitedByDefault } of requests) {
    const room = free.get(name) ?? (unlimitedByDefault ? Number.POSITIVE_INFINITY : 0);
    share = Math.max(share, room < amount ? Number.POSITIVE_INFINITY : amount / room);
  }
  return share;
}
