import { whenAborted } from "../runtime/signals.ts";

/** Lets a fixed number of holders in at a time, in the order that they came. */
export class Slots {
  readonly #size: number;
  readonly #queue: (() => void)[] = [];

  constructor(size = Infinity) {
    this.#size = size;
  }

  /** The slot is held until `signal` aborts. */
  async take(signal: AbortSignal): Promise<void> {
    await new Promise<void>((admit) => {
      if (this.#queue.push(admit) <= this.#size) admit();
      void whenAborted(signal).then(() => {
        this.#queue.splice(this.#queue.indexOf(admit), 1);
        this.#queue[this.#size - 1]?.();
        admit();
      });
    });
    signal.throwIfAborted();
  }
}
