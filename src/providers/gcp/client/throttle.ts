import { backoffMs, type Clock, MINUTE, SECOND } from "../../../runtime/time.ts";
import type { GcpError } from "./errors.ts";

/** Fails the calls of a rate quota that is used up. Compute Engine refills its rate quotas when a minute begins. */
export class Throttle {
  readonly #clock: Clock;
  readonly #backoffs = new Map<string, { until: number; refusals: number; error: GcpError }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Throws the last refusal during the back-off, so that no caller waits. */
  check(quota: string): void {
    const backoff = this.#backoffs.get(quota);
    if (backoff && this.#clock.now() < backoff.until) throw backoff.error;
  }

  /** A write is tried sooner: it can also be refused for the operations under way, which end at any time. */
  refused(quota: string, error: GcpError, isWrite: boolean): void {
    const now = this.#clock.now();
    const { until: previous = 0, refusals = 0 } = this.#backoffs.get(quota) ?? {};
    if (now < previous) return;
    const refilled = now - (now % MINUTE) + MINUTE + SECOND;
    const until = isWrite ? Math.min(now + backoffMs(refusals, 2 * SECOND, MINUTE), refilled) : refilled;
    this.#backoffs.set(quota, { until, refusals: refusals + 1, error });
  }

  accepted(quota: string): void {
    if (this.#clock.now() >= (this.#backoffs.get(quota)?.until ?? 0)) this.#backoffs.delete(quota);
  }
}
