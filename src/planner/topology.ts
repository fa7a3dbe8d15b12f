import type { LabelSelector, Namespace } from "../api/objects.ts";
import { matchesSelector } from "../api/pods.ts";
import { HOSTNAME } from "../api/well-known-labels.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Bin, PodInfo } from "./bin.ts";
import { remember } from "./memo.ts";
import { describeRequirement, labelOf, unmetRule, untolerated } from "./node-rules.ts";
import { compareText } from "./order.ts";
import { requirementsOf, SelectorIndex, totalLength } from "./selector-index.ts";
import type { PodTerm, Shape, Spread } from "./shape.ts";
import { Tally } from "./tally.ts";

/** A constraint that depends on where other pods run. */
export interface PodRule {
  /** Equal for rules that always give the same answer. */
  key: string;
  /** A node that it refuses stays refused for as long as that node's own pods stay. */
  lasting: boolean;
  text: string;
  allows(bin: Bin): boolean;
}

interface Counter {
  tally: Tally;
  counts(podInfo: PodInfo): boolean;
}

const describe = ({ selector }: PodTerm): string =>
  `pods with ${requirementsOf(selector).map(describeRequirement).join(", ") || "any labels"}`;

function join(podInfo: PodInfo, tally: Tally): void {
  podInfo.tallies ??= [];
  podInfo.tallies.push(tally);
  if (podInfo.bin) tally.add(podInfo.bin, 1);
}

const keepAway = (key: string, tally: Tally, text: string): PodRule => ({
  key,
  text,
  lasting: tally.topologyKey === HOSTNAME,
  allows: (bin) => !tally.at(bin),
});

/** Pod affinity, anti-affinity and spread. A count is built when a pod first needs it, then kept current. */
export class Topology {
  readonly #namespaces: Map<string, Record<string, string> | undefined>;
  readonly #bins: Bin[] = [];
  readonly #podInfos = new Map<Shape, PodInfo[]>();
  readonly #byLabel = new Map<string, Map<string | undefined, Shape[]>>();
  readonly #counters = new Map<string, Counter>();
  readonly #countersBySelector = new SelectorIndex<Counter>();
  readonly #spreads: Tally[] = [];
  /** Anti-affinity works both ways: these count the pods that have each term. */
  readonly #antiAffinity = new Map<string, Tally>();
  readonly #antiTerms = new SelectorIndex<{ term: PodTerm; tally: Tally }>();

  constructor(namespaces: readonly Namespace[]) {
    this.#namespaces = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  }

  addBin(bin: Bin): void {
    this.#bins.push(bin);
    for (const tally of this.#spreads) tally.add(bin, 0);
  }

  addPod(podInfo: PodInfo): void {
    const replicas = this.#podInfos.get(podInfo.shape);
    if (replicas) replicas.push(podInfo);
    else this.#addShape(podInfo);
    for (const term of podInfo.shape.antiAffinity) {
      join(
        podInfo,
        remember(this.#antiAffinity, term.key, () => this.#addAntiTerm(term)),
      );
    }
    if (this.#counters.size === 0) return;
    for (const { tally, counts } of this.#countersBySelector.candidates(podInfo.shape.labels)) {
      if (counts(podInfo)) join(podInfo, tally);
    }
  }

  #addShape(first: PodInfo): void {
    const { shape } = first;
    this.#podInfos.set(shape, [first]);
    for (const [key, index] of this.#byLabel)
      remember(index, labelOf(shape.labels, key), () => []).push(shape);
  }

  #addAntiTerm(term: PodTerm): Tally {
    const tally = new Tally(term.topologyKey);
    this.#antiTerms.add(term.selector, { term, tally });
    return tally;
  }

  /** Call once a pod of every shape in the plan has been added. */
  rulesOf(shape: Shape): PodRule[] {
    const rules = shape.antiAffinity.map((term) => {
      const text = `may not share a ${term.topologyKey} with ${describe(term)} (anti-affinity)`;
      return keepAway(`anti ${term.key}`, this.#matching([term], term), text);
    });
    const existing: PodRule[] = [];
    for (const { term, tally } of this.#antiTerms.candidates(shape.labels)) {
      if (!this.#selects(term, shape)) continue;
      const text = `is kept out of the ${term.topologyKey} by another pod's anti-affinity to ${describe(term)}`;
      existing.push(keepAway(`existing ${term.key}`, tally, text));
    }
    // The first broken rule is the reason given, which must not depend on the order of the snapshot.
    rules.push(...existing.sort((a, b) => compareText(a.key, b.key)));
    return [...rules, ...this.#affinity(shape), ...shape.spreads.map((each) => this.#spread(shape, each))];
  }

  #selects(term: PodTerm, { namespace, labels }: Shape): boolean {
    const inScope =
      term.namespaces.includes(namespace) ||
      (term.namespaceSelector !== undefined &&
        matchesSelector(term.namespaceSelector, this.#namespaces.get(namespace)));
    return inScope && matchesSelector(term.selector, labels);
  }

  /** A superset of the shapes that a selector matches. */
  #candidates(selector: LabelSelector | undefined): Iterable<Shape> {
    const indexed = requirementsOf(selector).filter(({ operator }) => operator === "In");
    const lists = indexed.map(({ key, values }) => {
      const index = remember(this.#byLabel, key, () =>
        groupBy(this.#podInfos.keys(), ({ labels }) => labelOf(labels, key)),
      );
      return [...new Set(values)].map((value) => index.get(value) ?? []);
    });
    return lists.sort((a, b) => totalLength(a) - totalLength(b))[0]?.flat() ?? this.#podInfos.keys();
  }

  #fill(counter: Counter, term: PodTerm): Counter {
    this.#countersBySelector.add(term.selector, counter);
    for (const shape of this.#candidates(term.selector)) {
      for (const each of this.#podInfos.get(shape) ?? []) if (counter.counts(each)) join(each, counter.tally);
    }
    return counter;
  }

  /** Counts the pods that match all of `terms`, over the domains of one of them. */
  #matching(terms: PodTerm[], over: PodTerm): Tally {
    const counts = ({ shape }: PodInfo): boolean => terms.every((term) => this.#selects(term, shape));
    const key = over.topologyKey + terms.map((term) => term.key).join();
    return remember(this.#counters, key, () =>
      this.#fill({ tally: new Tally(over.topologyKey), counts }, over),
    ).tally;
  }

  #affinity(shape: Shape): PodRule[] {
    const terms = shape.affinity;
    if (terms.length === 0) return [];
    const tallies = terms.map((term) => this.#matching(terms, term));
    // The first of a set of pods that want each other may go anywhere.
    const mayLead = terms.every((term) => this.#selects(term, shape));
    const wishes = terms.map((term) => `a ${term.topologyKey} with ${describe(term)}`);
    return [
      {
        key: `affinity ${mayLead} ${terms.map((term) => term.key).join()}`,
        lasting: false,
        text: `must share ${wishes.join(" and ")} (pod affinity)`,
        allows: (bin) =>
          tallies.every((tally) => tally.at(bin)) ||
          (mayLead && tallies.every((tally) => tally.total === 0 && tally.at(bin) !== undefined)),
      },
    ];
  }

  #spread(shape: Shape, { term, maxSkew, minDomains, honorsAffinity, honorsTaints }: Spread): PodRule {
    const keys = shape.spreads.map((each) => each.term.topologyKey);
    const key = JSON.stringify([
      term.key,
      keys,
      honorsAffinity && shape.nodeRules,
      honorsTaints && shape.tolerations,
    ]);
    const { tally } = remember(this.#counters, key, () => {
      const covers = (bin: Bin): boolean =>
        keys.every((each) => labelOf(bin.labels, each) !== undefined) &&
        !(honorsAffinity && unmetRule(shape.nodeRules, bin)) &&
        !(honorsTaints && untolerated(shape.tolerations, bin.taints));
      const fresh = new Tally(term.topologyKey, covers);
      for (const bin of this.#bins) fresh.add(bin, 0);
      this.#spreads.push(fresh);
      // The scheduler counts no terminating pod here, and none at all for an empty selector.
      const selective = requirementsOf(term.selector).length > 0;
      const counts = (each: PodInfo): boolean =>
        selective && this.#selects(term, each.shape) && !each.pod.metadata.deletionTimestamp;
      return this.#fill({ tally: fresh, counts }, term);
    });
    const slack = maxSkew - (this.#selects(term, shape) ? 1 : 0);
    return {
      key: `spread ${slack} ${minDomains} ${key}`,
      lasting: false,
      text: `must keep ${describe(term)} spread over ${term.topologyKey} (maxSkew ${maxSkew})`,
      allows(bin) {
        const count = tally.at(bin);
        if (count === undefined) return false;
        return count <= slack || (tally.domains >= minDomains && count - tally.least <= slack);
      },
    };
  }
}
