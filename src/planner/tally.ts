import type { Bin } from "./bin.ts";
import { labelOf } from "./node-rules.ts";

/** How many pods of some kind run in each domain: each value of one node label. */
export class Tally {
  readonly topologyKey: string;
  total = 0;
  readonly #counts = new Map<string, number>();
  /** For each count, how many domains have it, so that the least is found without a scan. */
  readonly #domainsWith: number[] = [];
  readonly #covers: ((bin: Bin) => boolean) | undefined;

  /** With `covers`, only those nodes count, and each makes a domain even when it holds no such pod. */
  constructor(topologyKey: string, covers?: (bin: Bin) => boolean) {
    this.topologyKey = topologyKey;
    this.#covers = covers;
  }

  get domains(): number {
    return this.#counts.size;
  }

  get least(): number {
    return Math.max(0, this.#domainsWith.findIndex(Boolean));
  }

  add(bin: Bin, change: number): void {
    const domain = labelOf(bin.labels, this.topologyKey);
    if (domain === undefined || bin.trial) return;
    const before = this.#counts.get(domain);
    if ((before !== undefined && change === 0) || this.#covers?.(bin) === false) return;
    const after = (before ?? 0) + change;
    if (before !== undefined) this.#domainsWith[before] = (this.#domainsWith[before] ?? 0) - 1;
    this.#domainsWith[after] = (this.#domainsWith[after] ?? 0) + 1;
    this.#counts.set(domain, after);
    this.total += change;
  }

  /** The count in this node's domain; undefined if it lacks the label. */
  at(bin: Bin): number | undefined {
    const domain = labelOf(bin.labels, this.topologyKey);
    if (domain === undefined) return undefined;
    const count = this.#counts.get(domain) ?? 0;
    return bin.trial ? count + bin.podInfos.filter((each) => each.tallies?.includes(this)).length : count;
  }
}
