import { SECOND } from "../../runtime/time.ts";
import type { Account, Fleet } from "./account.ts";

const MIN_GAP_MS = 100;

/** Serves stale reads from copies of the fleet. */
export class History {
  #copies: { at: number; fleet: Fleet }[] = [];

  /** Ask before each call has its effect: that effect then stays hidden for the whole lag. */
  viewOf(account: Account): Fleet {
    const now = account.now();
    const lagMs = account.settings.listLagSeconds * SECOND;
    this.#copies = this.#copies.filter(({ at }) => now - at < lagMs);
    if (lagMs > 0 && now - (this.#copies.at(-1)?.at ?? 0) > MIN_GAP_MS) {
      const { instances, groups } = account;
      this.#copies.push({ at: now, fleet: structuredClone({ instances, groups }) });
    }
    return this.#copies[0]?.fleet ?? account;
  }
}
