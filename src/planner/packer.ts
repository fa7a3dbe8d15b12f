import { type Bin, bind, type PodInfo } from "./bin.ts";
import { remember } from "./memo.ts";
import { brokenRule, hasRoom, type Need } from "./need.ts";

interface Search {
  /** The bins before this one have no room, but for those in `again`. */
  next: number;
  again: Bin[];
}

/** First fit. Each need resumes where it left off, so a thousand replicas pass over a full node once. */
export class Packer {
  /** In order of preference. More may be appended. */
  readonly bins: Bin[];
  readonly #searches = new Map<Need, Search>();

  constructor(bins: Bin[]) {
    this.bins = bins;
  }

  place(podInfo: PodInfo, need: Need): Bin | undefined {
    const search = remember(this.#searches, need, () => ({ next: 0, again: [] }));
    const bin = retry(search, need) ?? this.#advance(search, need);
    if (bin) bind(podInfo, bin);
    return bin;
  }

  /** After placements are undone: these needs may have passed over bins that have room again. */
  reconsider(needs: Iterable<Need>, bins: Iterable<Bin>): void {
    for (const need of needs) {
      const again = this.#searches.get(need)?.again;
      if (!again) continue;
      for (const bin of bins) if (hasRoom(need, bin) && !again.includes(bin)) again.push(bin);
    }
  }

  #advance(search: Search, need: Need): Bin | undefined {
    for (; search.next < this.bins.length; search.next++) {
      const bin = this.bins[search.next];
      if (!bin || !hasRoom(need, bin)) continue;
      if (!brokenRule(need.shiftingRules, bin)) return bin;
      search.again.push(bin);
    }
    return undefined;
  }
}

function retry({ again }: Search, need: Need): Bin | undefined {
  for (let index = 0; index < again.length; index++) {
    const bin = again[index];
    if (!bin || brokenRule(need.shiftingRules, bin)) continue;
    if (hasRoom(need, bin)) return bin;
    again.splice(index--, 1);
  }
  return undefined;
}
