import { type Clock, HOUR, SECOND } from "../../../runtime/time.ts";

interface Entry<T> {
  result: Promise<T>;
  endedAt?: number;
  /** Of this read once it has ended; until then, of the one before. */
  error?: unknown;
}

const FAILURE_MS = 2 * SECOND;
/** How long a caller waits for a read whose last try failed. A zone that hangs must not slow every reconcile down. */
const RETRY_WAIT_MS = SECOND;

/** One read serves everyone who asks while it is under way, and for a while afterwards. */
export class ReadCache<T> {
  readonly #clock: Clock;
  readonly #entries = new Map<string, Entry<T>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get(key: string, maxAgeMs: number, read: () => Promise<T>): Promise<T> {
    const known = this.#entries.get(key);
    const isFresh = known && this.#ageOf(known) < (known.error ? FAILURE_MS : maxAgeMs);
    const { result, endedAt, error } = isFresh ? known : this.#start(key, read, known?.error);
    if (endedAt !== undefined || !error) return result;
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(RETRY_WAIT_MS, () => reject(error));
      result.then(resolve, reject).finally(cancel);
    });
  }

  #ageOf({ endedAt }: Entry<T>): number {
    return endedAt === undefined ? 0 : this.#clock.now() - endedAt;
  }

  #start(key: string, read: () => Promise<T>, lastError: unknown): Entry<T> {
    for (const [old, entry] of this.#entries) if (this.#ageOf(entry) > HOUR) this.#entries.delete(old);
    const entry: Entry<T> = { result: read(), error: lastError };
    const end = (error: unknown): unknown => Object.assign(entry, { endedAt: this.#clock.now(), error });
    entry.result.then(() => end(undefined), end);
    this.#entries.set(key, entry);
    return entry;
  }
}
