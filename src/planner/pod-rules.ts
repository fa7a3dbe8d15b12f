import { HOSTNAME } from "../api/well-known-labels.ts";
import type { Bin } from "./bin.ts";
import { describeRequirement } from "./node-rules.ts";
import { requirementsOf } from "./selector-index.ts";
import type { PodTerm, Spread } from "./shape.ts";
import type { Tally } from "./tally.ts";

/** A constraint that depends on where other pods run. */
export interface PodRule {
  /** Equal for rules that always give the same answer. */
  key: string;
  /** A node that it refuses stays refused for as long as that node's own pods stay. */
  lasting: boolean;
  /** Completes "it …". */
  describe(): string;
  allows(bin: Bin): boolean;
}

const describe = ({ selector }: PodTerm): string =>
  `pods with ${requirementsOf(selector).map(describeRequirement).join(", ") || "any labels"}`;

/** Anti-affinity, of the pod itself or of the `existing` pods that `tally` counts. */
export class KeepAway implements PodRule {
  readonly key: string;
  readonly lasting: boolean;
  readonly #whose: "anti" | "existing";
  readonly #term: PodTerm;
  readonly tally: Tally;

  constructor(whose: "anti" | "existing", term: PodTerm, tally: Tally) {
    this.key = `${whose} ${term.key}`;
    this.lasting = term.topologyKey === HOSTNAME;
    this.#whose = whose;
    this.#term = term;
    this.tally = tally;
  }

  describe(): string {
    const term = this.#term;
    return this.#whose === "anti"
      ? `may not share a ${term.topologyKey} with ${describe(term)} (anti-affinity)`
      : `is kept out of the ${term.topologyKey} by another pod's anti-affinity to ${describe(term)}`;
  }

  allows(bin: Bin): boolean {
    return !this.tally.at(bin);
  }
}

/** Pod affinity, with a tally for each term. */
export class KeepNear implements PodRule {
  readonly key: string;
  readonly lasting = false;
  readonly #terms: readonly PodTerm[];
  readonly #tallies: readonly Tally[];
  readonly #mayLead: boolean;

  /** With `mayLead`, the pod matches its own terms. The first of such pods may go anywhere. */
  constructor(terms: readonly PodTerm[], tallies: readonly Tally[], mayLead: boolean) {
    this.key = `affinity ${mayLead} ${terms.map((term) => term.key).join()}`;
    this.#terms = terms;
    this.#tallies = tallies;
    this.#mayLead = mayLead;
  }

  describe(): string {
    const wishes = this.#terms.map((term) => `a ${term.topologyKey} with ${describe(term)}`);
    return `must share ${wishes.join(" and ")} (pod affinity)`;
  }

  allows(bin: Bin): boolean {
    return (
      this.#tallies.every((tally) => tally.at(bin)) ||
      (this.#mayLead && this.#tallies.every((tally) => tally.total === 0 && tally.at(bin) !== undefined))
    );
  }
}

/** A topology spread constraint. */
export class KeepSpread implements PodRule {
  readonly key: string;
  readonly lasting = false;
  readonly #spread: Spread;
  readonly #tally: Tally;
  readonly #slack: number;

  constructor(spread: Spread, tallyKey: string, tally: Tally, countsItself: boolean) {
    this.#slack = spread.maxSkew - Number(countsItself);
    this.key = `spread ${this.#slack} ${spread.minDomains} ${tallyKey}`;
    this.#spread = spread;
    this.#tally = tally;
  }

  describe(): string {
    const { term, maxSkew } = this.#spread;
    return `must keep ${describe(term)} spread over ${term.topologyKey} (maxSkew ${maxSkew})`;
  }

  allows(bin: Bin): boolean {
    const count = this.#tally.at(bin);
    if (count === undefined) return false;
    return count <= this.#slack || count - this.#tally.least(this.#spread.minDomains) <= this.#slack;
  }
}
