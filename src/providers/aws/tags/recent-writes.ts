import { isDeepStrictEqual } from "node:util";
import type { GroupTag, GroupTags } from "../client/tags.ts";

/** Our writes to one group that its readings may not show yet. */
export class RecentWrites {
  readonly #writes = new Map<string, { tag: GroupTag | undefined; until: number }>();

  /** An undefined tag was removed. */
  note(key: string, tag: GroupTag | undefined, until: number): void {
    this.#writes.set(key, { tag, until });
  }

  /** The reading as it will be. A write is forgotten once a reading shows it, or when its time is up. */
  over(reading: GroupTags, now: number): GroupTags {
    const tags = new Map(reading);
    for (const [key, { tag, until }] of this.#writes) {
      if (now >= until || isDeepStrictEqual(reading.get(key), tag)) this.#writes.delete(key);
      else if (tag) tags.set(key, tag);
      else tags.delete(key);
    }
    return tags;
  }
}
