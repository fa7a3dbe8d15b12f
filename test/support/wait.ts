import { sleep } from "../../src/runtime/time.ts";

type Check<T> = () => T | Promise<T>;
type Pace = { timeoutMs?: number; intervalMs?: number };

async function poll<T>(check: Check<T>, accepts: (value: T) => boolean, pace: Pace = {}): Promise<T> {
  const { timeoutMs = 90_000, intervalMs = 100 } = pace;
  const neverTrue = new Error(`Still not true after ${timeoutMs / 1000} s: ${check}`);
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    try {
      const value = await check();
      if (accepts(value)) return value;
      throw neverTrue;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(intervalMs);
  }
}

const isNo = (value: unknown) => value === false || value === null;

/** Repeats `check` until it gives something other than `false`, `null` or `undefined`, and returns that. */
export const waitFor = <T>(check: Check<T>, pace?: Pace) =>
  poll(check, (value) => value !== undefined && !isNo(value), pace) as Promise<
    Exclude<T, false | null | undefined>
  >;

/** Repeats `assertion` until it does not throw, and returns its value. A condition belongs in `waitFor`. */
export async function retry<T>(assertion: Check<T>, pace?: Pace): Promise<T> {
  const value = await poll(assertion, () => true, pace);
  if (isNo(value)) throw new Error(`Use waitFor, as this gave ${value}: ${assertion}`);
  return value;
}

/** For a helper that takes either kind of check: `undefined` passes, and `false` and `null` do not. */
export const untilPasses = <T>(check: Check<T>, pace?: Pace) =>
  poll(check, (value) => !isNo(value), pace) as Promise<Exclude<T, false | null>>;
