import { type Log, Outage } from "./log.ts";
import { backoffMs, SECOND, sleep } from "./time.ts";

/** Tries until it works, logging a lasting failure once. Rejects only when `signal` aborts. */
export async function keepTrying<T>(
  what: string,
  { log, signal }: { log: Log; signal: AbortSignal },
  attempt: () => Promise<T>,
): Promise<T> {
  const outage = new Outage(log, what);
  for (let failures = 0; ; failures++) {
    signal.throwIfAborted();
    try {
      const result = await attempt();
      outage.succeeded();
      return result;
    } catch (error) {
      signal.throwIfAborted();
      outage.failed(error);
      await sleep(backoffMs(failures, 100, 2 * SECOND), signal);
    }
  }
}
