import { setImmediate } from "node:timers/promises";
import type { Steps } from "../../planner/steps.ts";
import { SECOND, sleep } from "../../runtime/time.ts";

/** Long enough for a scale-up to be recorded and sent to the cloud. */
const PAUSE_MS = SECOND;
/** Where something is always growing, the work must still end. */
const MAX_PAUSES = 10;

/** Runs long work a step at a time, with all else served in between. */
export class Background {
  readonly #signal: AbortSignal;
  readonly #sleep: typeof sleep;
  #mustPause = false;

  constructor(signal: AbortSignal, wait = sleep) {
    this.#signal = signal;
    this.#sleep = wait;
  }

  /** A scale-up is a chain of calls, each of which would wait for a step. So the work under way stops for it. */
  giveWay(): void {
    this.#mustPause = true;
  }

  async run<Result>(
    steps: Steps<Result>,
  ): Promise<{ result: Result; busyMs: number; longestStepMs: number }> {
    let [busyMs, longestStepMs, pauses] = [0, 0, 0];
    this.#mustPause = false;
    for (;;) {
      await setImmediate(undefined, { signal: this.#signal });
      while (this.#mustPause && pauses++ < MAX_PAUSES) {
        this.#mustPause = false;
        await this.#sleep(PAUSE_MS, this.#signal);
      }
      const started = performance.now();
      const next = steps.next();
      const ms = performance.now() - started;
      busyMs += ms;
      longestStepMs = Math.max(longestStepMs, ms);
      if (next.done) return { result: next.value, busyMs, longestStepMs };
    }
  }
}
