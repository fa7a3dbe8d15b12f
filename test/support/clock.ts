import { type Clock, systemClock } from "../../src/runtime/time.ts";

/** Runs at the system's pace, because a real control plane does, and can be moved forward. */
export class TestClock implements Clock {
  #ahead = 0;
  readonly #timers = new Set<{ at: number; act: () => void; stop: () => void }>();

  now() {
    return Date.now() + this.#ahead;
  }

  after(ms: number, act: () => void) {
    const timer = { at: this.now() + ms, act, stop: () => {} };
    this.#timers.add(timer);
    this.#arm(timer);
    return () => {
      timer.stop();
      this.#timers.delete(timer);
    };
  }

  /** Fires the timers that fall due on the way, in order and each at its own time. */
  async advance(ms: number) {
    const end = this.now() + ms;
    for (;;) {
      const [next] = [...this.#timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      this.#ahead += Math.max(0, (next?.at ?? end) - this.now());
      if (!next) break;
      this.#fire(next);
      // What the timer set going may set timers of its own.
      await new Promise(setImmediate);
    }
    for (const timer of this.#timers) this.#arm(timer);
  }

  /** Back to the system's time, which the control plane's timestamps follow. */
  reset() {
    for (const timer of this.#timers) timer.at -= this.#ahead;
    this.#ahead = 0;
  }

  #arm(timer) {
    timer.stop();
    timer.stop = systemClock.after(timer.at - this.now(), () => this.#fire(timer));
  }

  #fire(timer) {
    timer.stop();
    if (this.#timers.delete(timer)) timer.act();
  }
}
