import { type Bin, isFull } from "./bin.ts";
import { remember } from "./memo.ts";
import { brokenRule, hasRoom, type Need, suits } from "./need.ts";
import { SizeTree } from "./size-tree.ts";

interface Search {
  need: Need;
  tree: SizeTree;
  /** The bins before this one have no room, but for those in `again`. */
  next: number;
  again: Bin[];
}

/** Bounds memory. Needs with any further filter share one tree, which cannot skip the bins that do not suit them. */
const MAX_TREES = 64;
const FULL = -1;

/**
 * First fit. Each need resumes where it left off, so a thousand replicas pass over a full node once. A thousand
 * different needs skip it too: whichever is refused there notes how much room is left.
 */
export class Packer {
  /** In order of preference. More may be appended. */
  readonly bins: Bin[];
  readonly #searches = new Map<Need, Search>();
  /** For each filter, no less than the free CPU and memory of each bin. */
  readonly #rooms = new Map<string, SizeTree>();
  readonly #anyRoom = new SizeTree();
  #last: Search | undefined;
  #indexes = new Map<Bin, number>();

  constructor(bins: Bin[]) {
    this.bins = bins;
  }

  /** The first bin that the need fits. */
  find(need: Need): Bin | undefined {
    // Replicas come in a row.
    const search = this.#last?.need === need ? this.#last : this.#searchFor(need);
    if (!search) return undefined;
    this.#last = search;
    return retry(search) ?? this.#advance(search);
  }

  /** Call it when these bins have room again, with the needs that were placed while they had none. */
  reconsider(needs: Iterable<Need>, bins: ReadonlySet<Bin>): void {
    if (this.#indexes.size < this.bins.length) this.#indexes = new Map(this.bins.map((bin, at) => [bin, at]));
    for (const bin of bins) {
      const index = this.#indexes.get(bin);
      if (index === undefined) continue;
      for (const tree of [this.#anyRoom, ...this.#rooms.values()]) noteRoom(tree, index, bin);
    }
    for (const need of needs) {
      const again = this.#searches.get(need)?.again;
      if (!again) continue;
      for (const bin of bins) if (hasRoom(need, bin) && !again.includes(bin)) again.push(bin);
    }
  }

  /** None while no bin is large enough, as for most needs of a burst. */
  #searchFor(need: Need): Search | undefined {
    const known = this.#searches.get(need);
    if (known) return known;
    const tree = this.#rooms.get(need.filter) ?? this.#newTree(need);
    const next = tree.next(0, need.cpu, need.memory);
    if (next >= this.bins.length) return undefined;
    const search = { need, tree, next, again: [] };
    this.#searches.set(need, search);
    return search;
  }

  #newTree({ filter }: Need): SizeTree {
    return this.#rooms.size < MAX_TREES ? remember(this.#rooms, filter, () => new SizeTree()) : this.#anyRoom;
  }

  #advance(search: Search): Bin | undefined {
    const { need, tree } = search;
    for (; ; search.next++) {
      search.next = Math.min(tree.next(search.next, need.cpu, need.memory), this.bins.length);
      const bin = this.bins[search.next];
      if (!bin) return undefined;
      if (hasRoom(need, bin)) {
        if (!brokenRule(need.shiftingRules, bin)) return bin;
        search.again.push(bin);
      } else if (tree === this.#anyRoom || suits(need, bin)) noteRoom(tree, search.next, bin);
      else tree.set(search.next, FULL, FULL);
    }
  }
}

function noteRoom(tree: SizeTree, index: number, bin: Bin): void {
  const { free } = bin;
  if (isFull(bin)) tree.set(index, FULL, FULL);
  else tree.set(index, Math.max(0, free.get("cpu") ?? 0), Math.max(0, free.get("memory") ?? 0));
}

function retry({ need, again }: Search): Bin | undefined {
  for (let index = 0; index < again.length; index++) {
    const bin = again[index];
    if (!bin || brokenRule(need.shiftingRules, bin)) continue;
    if (hasRoom(need, bin)) return bin;
    again.splice(index--, 1);
  }
  return undefined;
}
