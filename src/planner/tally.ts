import type { Bin } from "./bin.ts";
import { labelOf } from "./node-rules.ts";

/** The values of one label on the nodes that a spread covers. Many workloads share one. */
export class Domains {
  readonly covers: (bin: Bin) => boolean;
  readonly #topologyKey: string;
  readonly #values = new Set<string>();

  constructor(topologyKey: string, covers: (bin: Bin) => boolean) {
    this.#topologyKey = topologyKey;
    this.covers = covers;
  }

  get size(): number {
    return this.#values.size;
  }

  add(bin: Bin): void {
    const value = labelOf(bin.labels, this.#topologyKey);
    if (value !== undefined && !this.#values.has(value) && this.covers(bin)) this.#values.add(value);
  }
}

/** How many pods of some kind run in each domain: each value of one node label. */
export class Tally {
  readonly topologyKey: string;
  total = 0;
  /** Of the domains that hold such a pod. */
  readonly #counts = new Map<string, number>();
  /** For each count above zero, how many domains have it, so that the least is found without a scan. */
  readonly #domainsWith: number[] = [];
  readonly #domains: Domains | undefined;

  /** With `domains`, only the nodes that those cover count. */
  constructor(topologyKey: string, domains?: Domains) {
    this.topologyKey = topologyKey;
    this.#domains = domains;
  }

  /** The lowest count in any of its `domains`, which is taken as 0 while they are fewer than `minDomains`. */
  least(minDomains: number): number {
    const size = this.#domains?.size ?? 0;
    if (size < minDomains || this.#counts.size < size) return 0;
    return Math.max(0, this.#domainsWith.findIndex(Boolean));
  }

  add(bin: Bin, change: number): void {
    const domain = labelOf(bin.labels, this.topologyKey);
    if (domain === undefined || bin.trial || this.#domains?.covers(bin) === false) return;
    const before = this.#counts.get(domain) ?? 0;
    const after = before + change;
    if (after > 0) this.#counts.set(domain, after);
    else this.#counts.delete(domain);
    this.total += change;
    if (!this.#domains) return;
    if (before > 0) this.#domainsWith[before] = (this.#domainsWith[before] ?? 0) - 1;
    if (after > 0) this.#domainsWith[after] = (this.#domainsWith[after] ?? 0) + 1;
  }

  /** The count in this node's domain; undefined if it lacks the label. */
  at(bin: Bin): number | undefined {
    const domain = labelOf(bin.labels, this.topologyKey);
    if (domain === undefined) return undefined;
    let count = this.#counts.get(domain) ?? 0;
    if (bin.trial) for (const { tallies } of bin.podInfos) if (tallies?.includes(this)) count++;
    return count;
  }
}
