import type { Clock } from "../../src/runtime/time.ts";

/** Stands still between steps, so that a history takes the same time on a busy machine as on an idle one. */
export class SteppedClock implements Clock {
  #now = Date.now();
  readonly #timers = new Set<{ at: number; act: () => void }>();

  now() {
    return this.#now;
  }

  after(ms: number, act: () => void) {
    const timer = { at: this.#now + Math.max(ms, 0), act };
    this.#timers.add(timer);
    if (ms <= 0) setImmediate(() => this.#timers.delete(timer) && act());
    return () => void this.#timers.delete(timer);
  }

  /** Fires the timers that fall due on the way, in order and each at its own time. */
  async advance(ms: number) {
    const end = this.#now + ms;
    for (;;) {
      const next = Math.min(...[...this.#timers].map(({ at }) => at));
      if (next > end) break;
      this.#now = next;
      for (const timer of [...this.#timers]) if (timer.at <= next && this.#timers.delete(timer)) timer.act();
      // What they set going may set timers of its own.
      await new Promise(setImmediate);
    }
    this.#now = end;
  }
}
