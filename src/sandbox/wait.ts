import { formatDuration, SECOND, sleep } from "../runtime/time.ts";

type Truthy<T> = Exclude<T, undefined | null | false | 0 | "">;

/** Polls until `check` gives something truthy. `what` completes "waiting for". An error ends the wait. */
export async function waitFor<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeoutMs = 120 * SECOND, intervalMs = 50 } = {},
): Promise<Truthy<T>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await check();
    if (value) return value as Truthy<T>;
    if (Date.now() > deadline)
      throw new Error(`Gave up after ${formatDuration(timeoutMs)} waiting for ${what}.`);
    await sleep(intervalMs);
  }
}
