import { MINUTE, sleep } from "../../src/runtime/time.ts";

const TICK_MS = 100;

let elapsedMs = 0;
setInterval(() => {
  elapsedMs += TICK_MS;
}, TICK_MS).unref();

/** Stands still while the machine is stalled, as nodetide can learn nothing then either. */
export const runningMs = () => elapsedMs;

/** Repeats a call until it succeeds, so also through a restart of the API server. */
export async function patiently<T>(call: () => Promise<T>): Promise<T> {
  for (const end = runningMs() + 2 * MINUTE; ; await sleep(500)) {
    try {
      return await call();
    } catch (error) {
      if (runningMs() > end) throw error;
    }
  }
}
