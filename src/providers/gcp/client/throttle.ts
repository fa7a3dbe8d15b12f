import { backoffMs, type Clock, MINUTE, SECOND } from "../../../runtime/time.ts";
import type { GcpError } from "./errors.ts";

/** Holds back the calls of a quota that is used up. Compute Engine refills its rate quotas when a minute begins. */
export class Throttle {
  readonly #clock: Clock;
  readonly #holds = new Map<string, { until: number; refusals: number; error: GcpError }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Throws the last refusal while it stands, so that no caller waits. */
  check(quota: string): void {
    const hold = this.#holds.get(quota);
    if (hold && this.#clock.now() < hold.until) throw hold.error;
  }

  /** A write is tried sooner: it can also be refused for the operations under way, which end at any time. */
  refused(quota: string, error: GcpError, isWrite: boolean): void {
    const now = this.#clock.now();
    const { until: held = 0, refusals = 0 } = this.#holds.get(quota) ?? {};
    if (now < held) return;
    const refilled = now - (now % MINUTE) + MINUTE + SECOND;
    const until = isWrite ? Math.min(now + backoffMs(refusals, 2 * SECOND, MINUTE), refilled) : refilled;
    this.#holds.set(quota, { until, refusals: refusals + 1, error });
  }

  accepted(quota: string): void {
    if (this.#clock.now() >= (this.#holds.get(quota)?.until ?? 0)) this.#holds.delete(quota);
  }
}
