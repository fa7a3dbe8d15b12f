import { SECOND, sleep } from "../../../runtime/time.ts";

/** In calls a second. The floor keeps a burst of interruptions moving, which the SDK's own limiter does not. */
const SLOWEST = 5;
const FIRST = 20;
const UNLIMITED = 80;

/** Spaces calls out once AWS throttles them. The rate halves each second that it does, and doubles each second after. */
export class Pacer {
  #rate = Number.POSITIVE_INFINITY;
  #slowedAt = Number.NEGATIVE_INFINITY;
  #line: Promise<void> = Promise.resolve();

  slowDown(): void {
    if (performance.now() - this.#slowedAt < SECOND) return;
    this.#rate = Math.max(SLOWEST, Math.min(FIRST, this.#currentRate() / 2));
    this.#slowedAt = performance.now();
  }

  turn(): Promise<void> {
    const turn = this.#line;
    this.#line = turn.then(() => {
      const rate = this.#currentRate();
      return rate < UNLIMITED ? sleep(SECOND / rate) : undefined;
    });
    return turn;
  }

  #currentRate(): number {
    const calmSeconds = Math.floor((performance.now() - this.#slowedAt) / SECOND);
    return this.#rate * 2 ** Math.max(0, calmSeconds - 1);
  }
}
