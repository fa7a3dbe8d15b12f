import type { LabelSelector, Namespace } from "../api/objects.ts";
import { matchesSelector } from "../api/pods.ts";
import { addTo, groupBy } from "../runtime/collections.ts";
import type { Bin, PodInfo } from "./bin.ts";
import { remember } from "./memo.ts";
import { labelOf, unmetRule, untolerated } from "./node-rules.ts";
import { compareText } from "./order.ts";
import { KeepAway, KeepNear, KeepSpread, type PodRule } from "./pod-rules.ts";
import { type ByValue, narrowest, requirementsOf, SelectorIndex } from "./selector-index.ts";
import type { PodTerm, Shape, Spread } from "./shape.ts";
import { Domains, Tally } from "./tally.ts";

interface Counter {
  tally: Tally;
  /** It counts the pods that match them all. */
  terms: readonly PodTerm[];
  skipsTerminating: boolean;
}

const byKey = (a: PodRule, b: PodRule): number => compareText(a.key, b.key);

function join(podInfo: PodInfo, tally: Tally): void {
  const { tallies } = podInfo;
  // Most have one or two, and an array that is pushed to reserves room for 16 more.
  if (!tallies) podInfo.tallies = [tally];
  else if (tallies.length === 1) podInfo.tallies = [tallies[0] as Tally, tally];
  else tallies.push(tally);
  if (podInfo.bin) tally.add(podInfo.bin, 1);
}

/** Pod affinity, anti-affinity and spread. A count is built when a pod first needs it, then kept current. */
export class Topology {
  readonly #namespaces: Map<string, Record<string, string> | undefined>;
  readonly #bins: Bin[] = [];
  readonly #podInfos = new Map<Shape, PodInfo[]>();
  readonly #byLabel = new Map<string, ByValue<Shape>>();
  readonly #counters = new Map<string, Counter>();
  readonly #countersBySelector = new SelectorIndex<Counter>();
  readonly #domains = new Map<string, Domains>();
  /** By the key of their term. */
  readonly #ownRules = new Map<string, KeepAway>();
  /** Anti-affinity works both ways: these count the pods that have each term. */
  readonly #othersRules = new Map<string, KeepAway>();
  readonly #antiTerms = new SelectorIndex<{ term: PodTerm; rule: KeepAway }>();
  #countedPods = 0;

  constructor(namespaces: readonly Namespace[]) {
    this.#namespaces = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels]));
  }

  /** Rises when a new node or pod may change what a rule says of other nodes. */
  get revision(): number {
    return [...this.#domains.values()].reduce((total, { size }) => total + size, this.#countedPods);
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
    if (podInfo.tallies) this.#countedPods++;
  }

  #addShape(first: PodInfo): void {
    const { shape } = first;
    this.#podInfos.set(shape, [first]);
    for (const [key, index] of this.#byLabel) addTo(index, labelOf(shape.labels, key), shape);
  }

  #addAntiTerm(term: PodTerm): KeepAway {
    const rule = new KeepAway("existing", term, new Tally(term.topologyKey));
    this.#othersRules.set(term.key, rule);
    this.#antiTerms.add(term.selector, { term, rule });
    return rule;
  }

  #addOwnRule(term: PodTerm): KeepAway {
    const rule = new KeepAway("anti", term, this.#matching([term], term));
    this.#ownRules.set(term.key, rule);
    return rule;
  }

  /** Call once a pod of every shape in the plan has been added. */
  rulesOf(shape: Shape): PodRule[] {
    const rules: PodRule[] = [];
    for (const term of shape.antiAffinity) rules.push(this.#ownRules.get(term.key) ?? this.#addOwnRule(term));
    const existing: PodRule[] = [];
    for (const { term, rule } of this.#antiTerms.candidates(shape.labels))
      if (this.#selects(term, shape)) existing.push(rule);
    // The first broken rule is the reason given, which must not depend on the order of the snapshot.
    if (existing.length > 0) rules.push(...existing.sort(byKey));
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
    const found = narrowest(selector, (key) => this.#byLabel.get(key) ?? this.#indexBy(key));
    if (!found) return this.#podInfos.keys();
    const shapes: Shape[] = [];
    for (const value of found.values) for (const shape of found.index.get(value) ?? []) shapes.push(shape);
    return shapes;
  }

  #indexBy(key: string): ByValue<Shape> {
    const index = groupBy(this.#podInfos.keys(), ({ labels }) => labelOf(labels, key));
    this.#byLabel.set(key, index);
    return index;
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
    const mayLead = terms.every((term) => this.#selects(term, shape));
    return new KeepNear(terms, tallies, mayLead);
  }

  #spread(shape: Shape, spread: Spread): PodRule {
    const { term, honorsAffinity, honorsTaints } = spread;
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
    return new KeepSpread(spread, key, tally, this.#selects(term, shape));
  }
}
