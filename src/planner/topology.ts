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
import { Domains, Tally } from "./tally.ts";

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

interface Counter {
  tally: Tally;
  /** It counts the pods that match them all. */
  terms: readonly PodTerm[];
  skipsTerminating: boolean;
}

const describe = ({ selector }: PodTerm): string =>
  `pods with ${requirementsOf(selector).map(describeRequirement).join(", ") || "any labels"}`;

function join(podInfo: PodInfo, tally: Tally): void {
  const { tallies } = podInfo;
  // Most have one or two, and an array that is pushed to reserves room for 16 more.
  if (!tallies) podInfo.tallies = [tally];
  else if (tallies.length === 1) podInfo.tallies = [tallies[0] as Tally, tally];
  else tallies.push(tally);
  if (podInfo.bin) tally.add(podInfo.bin, 1);
}

/** Anti-affinity, of the pod itself or of the `existing` pods that `tally` counts. */
class KeepAway implements PodRule {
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

/** Pod affinity, anti-affinity and spread. A count is built when a pod first needs it, then kept current. */
export class Topology {
  readonly #namespaces: Map<string, Record<string, string> | undefined>;
  readonly #bins: Bin[] = [];
  readonly #podInfos = new Map<Shape, PodInfo[]>();
  readonly #byLabel = new Map<string, Map<string | undefined, Shape[]>>();
  readonly #counters = new Map<string, Counter>();
  readonly #countersBySelector = new SelectorIndex<Counter>();
  readonly #domains = new Map<string, Domains>();
  /** By the key of their term. */
  readonly #ownRules = new Map<string, KeepAway>();
  /** Anti-affinity works both ways: these count the pods that have each term. */
  readonly #othersRules = new Map<string, KeepAway>();
  readonly #antiTerms = new SelectorIndex<{ term: PodTerm; rule: KeepAway }>();

  constructor(namespaces: readonly Namespace[]) {
    this.#namespaces = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  }

  addBin(bin: Bin): void {
    this.#bins.push(bin);
    for (const domains of this.#domains.values()) domains.add(bin);
  }

  addPod(podInfo: PodInfo): void {
    const replicas = this.#podInfos.get(podInfo.shape);
    if (replicas) replicas.push(podInfo);
    else this.#addShape(podInfo);
    for (const term of podInfo.shape.antiAffinity)
      join(podInfo, (this.#othersRules.get(term.key) ?? this.#addAntiTerm(term)).tally);
    if (this.#counters.size === 0) return;
    for (const counter of this.#countersBySelector.candidates(podInfo.shape.labels))
      this.#count(counter, podInfo.shape, [podInfo]);
  }

  #addShape(first: PodInfo): void {
    const { shape } = first;
    this.#podInfos.set(shape, [first]);
    for (const [key, index] of this.#byLabel)
      remember(index, labelOf(shape.labels, key), () => []).push(shape);
  }

  #addAntiTerm(term: PodTerm): KeepAway {
    const rule = new KeepAway("existing", term, new Tally(term.topologyKey));
    this.#othersRules.set(term.key, rule);
    this.#antiTerms.add(term.selector, { term, rule });
    return rule;
  }

  /** Call once a pod of every shape in the plan has been added. */
  rulesOf(shape: Shape): PodRule[] {
    const rules: PodRule[] = shape.antiAffinity.map((term) =>
      remember(this.#ownRules, term.key, () => new KeepAway("anti", term, this.#matching([term], term))),
    );
    const existing: PodRule[] = [];
    for (const { term, rule } of this.#antiTerms.candidates(shape.labels))
      if (this.#selects(term, shape)) existing.push(rule);
    // The first broken rule is the reason given, which must not depend on the order of the snapshot.
    rules.push(...existing.sort((a, b) => compareText(a.key, b.key)));
    if (shape.affinity.length > 0) rules.push(this.#affinity(shape));
    for (const spread of shape.spreads) rules.push(this.#spread(shape, spread));
    return rules;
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
    let fewest: Shape[][] | undefined;
    for (const { key, operator, values = [] } of requirementsOf(selector)) {
      if (operator !== "In") continue;
      const index = remember(this.#byLabel, key, () =>
        groupBy(this.#podInfos.keys(), ({ labels }) => labelOf(labels, key)),
      );
      const lists = [...new Set(values)].map((value) => index.get(value) ?? []);
      if (!fewest || totalLength(lists) < totalLength(fewest)) fewest = lists;
    }
    return fewest?.length === 1 ? (fewest[0] as Shape[]) : (fewest?.flat() ?? this.#podInfos.keys());
  }

  #count({ tally, terms, skipsTerminating }: Counter, shape: Shape, replicas: readonly PodInfo[]): void {
    for (const term of terms) if (!this.#selects(term, shape)) return;
    for (const each of replicas)
      if (!(skipsTerminating && each.pod.metadata.deletionTimestamp)) join(each, tally);
  }

  #fill(counter: Counter, term: PodTerm): Counter {
    this.#countersBySelector.add(term.selector, counter);
    for (const shape of this.#candidates(term.selector))
      this.#count(counter, shape, this.#podInfos.get(shape) ?? []);
    return counter;
  }

  /** Counts the pods that match all of `terms`, over the domains of one of them. */
  #matching(terms: readonly PodTerm[], over: PodTerm): Tally {
    const key = over.topologyKey + terms.map((term) => term.key).join();
    return remember(this.#counters, key, () =>
      this.#fill({ tally: new Tally(over.topologyKey), terms, skipsTerminating: false }, over),
    ).tally;
  }

  #affinity(shape: Shape): PodRule {
    const terms = shape.affinity;
    const tallies = terms.map((term) => this.#matching(terms, term));
    // The first of a set of pods that want each other may go anywhere.
    const mayLead = terms.every((term) => this.#selects(term, shape));
    return {
      key: `affinity ${mayLead} ${terms.map((term) => term.key).join()}`,
      lasting: false,
      describe() {
        const wishes = terms.map((term) => `a ${term.topologyKey} with ${describe(term)}`);
        return `must share ${wishes.join(" and ")} (pod affinity)`;
      },
      allows(bin) {
        return (
          tallies.every((tally) => tally.at(bin)) ||
          (mayLead && tallies.every((tally) => tally.total === 0 && tally.at(bin) !== undefined))
        );
      },
    };
  }

  #spread(shape: Shape, { term, maxSkew, minDomains, honorsAffinity, honorsTaints }: Spread): PodRule {
    const keys = shape.spreads.map((each) => each.term.topologyKey);
    const coverage = JSON.stringify([
      keys,
      honorsAffinity && shape.nodeRules,
      honorsTaints && shape.tolerations,
    ]);
    const domains = remember(this.#domains, term.topologyKey + coverage, () => {
      const fresh = new Domains(
        term.topologyKey,
        (bin) =>
          keys.every((each) => labelOf(bin.labels, each) !== undefined) &&
          !(honorsAffinity && unmetRule(shape.nodeRules, bin)) &&
          !(honorsTaints && untolerated(shape.tolerations, bin.taints)),
      );
      for (const bin of this.#bins) fresh.add(bin);
      return fresh;
    });
    const key = term.key + coverage;
    const { tally } = remember(this.#counters, key, () => {
      // The scheduler counts no terminating pod here, and none at all for an empty selector.
      const counter = { tally: new Tally(term.topologyKey, domains), terms: [term], skipsTerminating: true };
      return requirementsOf(term.selector).length > 0 ? this.#fill(counter, term) : counter;
    });
    const slack = maxSkew - (this.#selects(term, shape) ? 1 : 0);
    return {
      key: `spread ${slack} ${minDomains} ${key}`,
      lasting: false,
      describe() {
        return `must keep ${describe(term)} spread over ${term.topologyKey} (maxSkew ${maxSkew})`;
      },
      allows(bin) {
        const count = tally.at(bin);
        if (count === undefined) return false;
        return count <= slack || (domains.size >= minDomains && count - tally.least <= slack);
      },
    };
  }
}
