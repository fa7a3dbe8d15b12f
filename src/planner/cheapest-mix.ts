// Scale-up where prices are known.

import { removeAt } from "../runtime/collections.ts";
import { Backlog, bestFor, type Kind, placeNext } from "./backlog.ts";
import { type Bin, isIdle } from "./bin.ts";
import { best, preferred } from "./expander.ts";
import { type GroupInfo, trialsOf } from "./group-info.ts";
import { brokenRule, hasRoom } from "./need.ts";
import { type Offer, offersFor } from "./offer.ts";
import type { Packer } from "./packer.ts";
import { Pricing, sizeOf } from "./pricing.ts";
import { isExclusive, packRun, type Run, waiting } from "./queue.ts";
import { type Amounts, shortOf, take } from "./resources.ts";

/** The scheduler does not pack as we plan, and strands less room on large machines. This much more is paid for one. */
const SIMILAR_COST = 0.06;
const SIMILAR_SIZE = 0.3;
/** Groups of one type, as for each zone, take turns. */
const SAME_PRICE = 0.005;

/** What a new machine would hold. */
interface Estimate {
  worth: number;
  takes: Map<Run, number>;
  free: Amounts;
}

/** What the trials with one stand-in share, until another pod is placed. */
interface Outlook {
  kinds: Kind[];
  /** By the kinds that a shifting rule keeps off the trial. */
  estimates: Map<string, Estimate>;
}

function isCurrent({ takes }: Estimate): boolean {
  for (const [run, count] of takes) if (count > waiting(run)) return false;
  return true;
}

/** One order for machines on their way and for the same machines once they have joined. */
export const largestFirst = (bins: readonly Bin[]): Bin[] =>
  bins.toSorted((a, b) => Number(isIdle(a)) - Number(isIdle(b)) || sizeOf(b) - sizeOf(a));

export class CheapestMix {
  readonly #groupInfos: readonly GroupInfo[];
  readonly #standIns: ReadonlyMap<Bin, Bin>;
  readonly #pricing: Pricing;
  readonly #backlog: Backlog;
  readonly #estimates = new Map<Bin, Estimate>();

  constructor(queue: readonly Run[], groupInfos: readonly GroupInfo[], standIns: ReadonlyMap<Bin, Bin>) {
    this.#groupInfos = groupInfos;
    this.#standIns = standIns;
    this.#pricing = new Pricing(groupInfos);
    this.#backlog = new Backlog(queue, trialsOf(groupInfos));
  }

  /** Fills the machines on their way, and then new ones, which `accept` asks for. */
  pack(upcoming: readonly Bin[], packer: Packer, accept: (offer: Offer) => Bin[]): void {
    for (const bin of upcoming) this.#backlog.fill(bin);
    for (const { run } of this.#backlog.kinds) {
      // A pod that spreads may by now be allowed on a machine that has refused it.
      while (!packRun(run, packer)) if (!this.#addFor(run, accept)) break;
    }
  }

  #addFor(run: Run, accept: (offer: Offer) => Bin[]): boolean {
    const offer = this.choose(offersFor(this.#groupInfos, run), run);
    const bins = offer ? accept(offer) : [];
    const last = bins.at(-1);
    const placed = last !== undefined && placeNext(run, last);
    for (const bin of bins) this.#backlog.fill(bin);
    return placed;
  }

  /** The offer that costs the least for what it would hold. */
  choose(all: Offer[], run: Run): Offer | undefined {
    let offers = preferred(all);
    if (offers.length < 2) return offers[0];
    this.#updateEstimates(offers, run);
    const worthOf = ({ trial }: Offer): number =>
      Math.log(this.#estimates.get(trial)?.worth || Number.MIN_VALUE);
    const costOf = (offer: Offer): number => Math.log(this.#pricing.priceOf(offer.trial)) - worthOf(offer);
    offers = best(offers, costOf, SIMILAR_COST);
    offers = best(offers, (offer) => -worthOf(offer), SIMILAR_SIZE);
    offers = best(offers, costOf, SAME_PRICE);
    return best(offers, ({ groupInfo }) => groupInfo.size)[0];
  }

  #updateEstimates(offers: readonly Offer[], first: Run): void {
    const outlooks = new Map<Bin, Outlook>();
    for (const { trial } of offers) {
      const known = this.#estimates.get(trial);
      if (known?.takes.has(first) && isCurrent(known)) continue;
      const standIn = this.#standIns.get(trial) ?? trial;
      const outlook = outlooks.get(standIn) ?? this.#outlookOf(standIn);
      outlooks.set(standIn, outlook);
      const allowed: Kind[] = [];
      let refused = "";
      for (const [at, kind] of outlook.kinds.entries()) {
        if (brokenRule(kind.run.need.shiftingRules, trial)) refused += `${at},`;
        else allowed.push(kind);
      }
      const estimate = outlook.estimates.get(refused) ?? this.#estimate(trial, first, allowed);
      outlook.estimates.set(refused, estimate);
      this.#estimates.set(trial, estimate);
    }
  }

  #outlookOf(trial: Bin): Outlook {
    const kinds: Kind[] = [];
    for (const kind of this.#backlog.kindsFor(trial).kinds)
      if (hasRoom(kind.run.need, trial)) kinds.push(kind);
    return { kinds, estimates: new Map() };
  }

  /** Uses up `kinds`. */
  #estimate({ free: room, allocatable }: Bin, first: Run, kinds: Kind[]): Estimate {
    const free = new Map(room);
    const estimate: Estimate = { worth: 0, takes: new Map(), free };
    this.#addTo(estimate, first);
    for (let at = bestFor(free, allocatable, kinds); at >= 0; at = bestFor(free, allocatable, kinds))
      if (!this.#addTo(estimate, (kinds[at] as Kind).run)) removeAt(kinds, at);
    return estimate;
  }

  /** Adds one pod of the run if there is room, and returns whether another may follow. */
  #addTo(estimate: Estimate, run: Run): boolean {
    const { need } = run;
    const most = isExclusive(need) ? 1 : waiting(run);
    const taken = estimate.takes.get(run) ?? 0;
    if (taken >= most || shortOf(need.requests, estimate.free)) return false;
    take(estimate.free, need.requests, 1);
    estimate.takes.set(run, taken + 1);
    estimate.worth += this.#pricing.worthOf(need);
    return taken + 1 < most;
  }
}
