import { clearTimeout as cancel, setTimeout as delay } from "node:timers";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

/** Node.js fires a longer timer at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Resolves after `ms`, or as soon as `signal` aborts. Never rejects: loops test the signal themselves. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  // Not `timers/promises`, which makes an error with a stack trace for each abort.
  return new Promise((resolve) => {
    const end = (): void => {
      cancel(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = delay(end, Math.min(Math.max(ms, 0), MAX_TIMER_MS));
    signal?.addEventListener("abort", end);
  });
}

/** The wait before retry number `attempt` (from 0): doubling, with jitter so that clients spread out. */
export function backoffMs(attempt: number, baseMs: number, maxMs: number): number {
  return Math.min(baseMs * 2 ** attempt, maxMs) * (0.75 + Math.random() / 4);
}

const UNIT_MS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR };
export const DURATION_PATTERN = /^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$/;

/** Reads a Go duration such as `90s` or `1h30m`, as milliseconds. */
export function parseDuration(text: string): number | undefined {
  if (!DURATION_PATTERN.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ""] of text.matchAll(/([0-9.]+)(ms|s|m|h)/g)) {
    total += Number(amount) * (UNIT_MS[unit] ?? 0);
  }
  return total;
}

/** Short and rounded, for people: `45s`, `3m20s`, `5h`, `12d`. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / SECOND));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 600 && seconds % 60 > 0) return `${Math.floor(seconds / 60)}m${seconds % 60}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86_400)}d`;
}

/** RFC 3339 in whole seconds, as Kubernetes stores its times. */
export const kubeTime = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, "");

/** Where a process gets the time. A test passes one that it can move forward. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Runs `act` after `ms`, without keeping the process alive. Returns what cancels it. */
  after(ms: number, act: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  after(ms, act) {
    const timer = setTimeout(act, Math.min(Math.max(ms, 0), MAX_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
};
