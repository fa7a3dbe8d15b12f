import { childController } from "../runtime/signals.ts";

/** Lets a fixed number of calls run at a time. The others wait in order, the urgent ones first. */
export class Limiter {
  readonly #urgent = new Set<() => void>();
  readonly #ordinary = new Set<() => void>();
  #free: number;

  constructor(size: number) {
    this.#free = size;
  }

  async run<T>(work: () => Promise<T>, options: { urgent: boolean; signal?: AbortSignal }): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await this.#wait(options.urgent ? this.#urgent : this.#ordinary, options.signal);
    try {
      return await work();
    } finally {
      const [next] = this.#urgent.size > 0 ? this.#urgent : this.#ordinary;
      if (next) next();
      else this.#free++;
    }
  }

  #wait(line: Set<() => void>, signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    const waiting = childController(signal);
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        resolve();
        waiting.abort(null);
      };
      line.add(admit);
      waiting.signal.addEventListener("abort", () => {
        line.delete(admit);
        reject(signal?.reason);
      });
    });
  }
}
