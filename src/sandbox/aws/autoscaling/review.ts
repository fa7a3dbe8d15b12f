import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import type { Group } from "./group.ts";

/** One look at a group. It notes when the next is due, so that an idle group needs no timer. */
export class Review {
  readonly account: Account;
  readonly group: Group;
  nextInSeconds = Number.POSITIVE_INFINITY;

  constructor(account: Account, group: Group) {
    this.account = account;
    this.group = group;
  }

  /** Whether `seconds` have passed since a time, if there is one. If not, the group is looked at again then. */
  hasWaited(since: number | undefined, seconds: number): boolean {
    const left = since === undefined ? 0 : seconds - (this.account.now() - since) / SECOND;
    if (left > 0) this.nextInSeconds = Math.min(this.nextInSeconds, left);
    return left <= 0;
  }

  /** Whether the condition has held without a break for `seconds`. */
  hasLasted(condition: keyof Group["since"], holds: boolean, seconds: number): boolean {
    const { since } = this.group;
    since[condition] = holds ? (since[condition] ?? this.account.now()) : undefined;
    return holds && this.hasWaited(since[condition], seconds);
  }
}
