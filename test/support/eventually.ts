import { sleep } from "../../src/runtime/time.ts";

/**
 * Repeats `check` until it neither throws nor gives `false` or `null`, and returns its value. A check that only
 * calls `expect` gives `undefined`, which passes: to wait for a value that may be undefined, write `value ?? false`.
 */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeoutMs = 90_000, intervalMs = 100 } = {},
): Promise<Exclude<T, false | null>> {
  const neverTrue = new Error(`Still not true after ${timeoutMs / 1000} s: ${check}`);
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const value = await check();
      if (value !== false && value !== null) return value as Exclude<T, false | null>;
      throw neverTrue;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(intervalMs);
  }
}
