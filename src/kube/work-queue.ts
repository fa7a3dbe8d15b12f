import { type Log, Outage } from "../runtime/log.ts";
import { childController } from "../runtime/signals.ts";
import { backoffMs, MAX_TIMER_MS, SECOND } from "../runtime/time.ts";
import { TokenBucket } from "../runtime/token-bucket.ts";

export type Result = { requeueAfterMs: number } | undefined;

interface WorkQueueOptions {
  /** What the work is, for the log: "Labelling". */
  name: string;
  log: Log;
  signal: AbortSignal;
  concurrency: number;
  maxBackoffMs?: number;
  /** Must be safe to repeat. A rejection is retried with back-off. */
  work(key: string): Promise<Result>;
}

/** Keys, not events: a key waits once however often it is added, and is never worked on twice at a time. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #timers = new Map<string, { at: number; timer: NodeJS.Timeout }>();
  readonly #failing = new Map<string, { count: number; outage: Outage; notBefore: number }>();
  // Bounds the retries of all keys together, for when they all fail at once.
  readonly #retries = new TokenBucket(20, 100);

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    childController(options.signal).signal.addEventListener("abort", () => {
      for (const { timer } of this.#timers.values()) clearTimeout(timer);
    });
  }

  /** A key that is backing off keeps its wait, so that a stream of events cannot defeat it. */
  add(key: string, afterMs = 0): void {
    if (this.#options.signal.aborted) return;
    const now = performance.now();
    const at = Math.max(now + afterMs, this.#failing.get(key)?.notBefore ?? 0);
    const pending = this.#timers.get(key);
    if (pending && pending.at <= at) return;
    clearTimeout(pending?.timer);
    if (at <= now) this.#enqueue(key);
    else
      this.#timers.set(key, {
        at,
        timer: setTimeout(() => this.#enqueue(key), Math.min(at - now, MAX_TIMER_MS)),
      });
  }

  /** Adds a key whose input has changed so that its past failures no longer count. */
  forgetAndAdd(key: string): void {
    const failing = this.#failing.get(key);
    if (failing) Object.assign(failing, { count: 0, notBefore: 0 });
    this.add(key);
  }

  /** Resolves when the work under way has ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #enqueue(key: string): void {
    this.#timers.delete(key);
    this.#waiting.add(key);
    this.#startWork();
  }

  #startWork(): void {
    for (const key of this.#waiting) {
      if (this.#running.size >= this.#options.concurrency || this.#options.signal.aborted) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      // Deferred, so that the listener which added the key finishes first.
      const done = Promise.resolve().then(() => this.#work(key));
      this.#running.set(key, done);
    }
  }

  async #work(key: string): Promise<void> {
    try {
      const result = await this.#options.work(key);
      this.#failing.get(key)?.outage.succeeded();
      this.#failing.delete(key);
      if (result) this.add(key, result.requeueAfterMs);
    } catch (error) {
      if (!this.#options.signal.aborted) this.#retry(key, error);
    }
    this.#running.delete(key);
    this.#startWork();
  }

  #retry(key: string, error: unknown): void {
    const { log, name, maxBackoffMs = 20 * SECOND } = this.#options;
    const { count = 0, outage = new Outage(log, `${name} ${key}`) } = this.#failing.get(key) ?? {};
    outage.failed(error);
    const wait = Math.max(backoffMs(count, 200, maxBackoffMs), this.#retries.reserveMs());
    this.#failing.set(key, { count: count + 1, outage, notBefore: performance.now() + wait });
    this.#waiting.delete(key);
    clearTimeout(this.#timers.get(key)?.timer);
    this.#timers.delete(key);
    this.add(key);
  }
}
