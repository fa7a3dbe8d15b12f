import { useEffect, useState } from "preact/hooks";
import { CLOCK_HEADER } from "../protocol.ts";

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 10_000;

interface Polled<T> {
  value?: T;
  /** The server has no such thing any more. `value` is the last that it had. */
  missing?: boolean;
  /** When `value` came, by this browser's clock. */
  receivedAt?: number;
  /** How far the server's clock is ahead. */
  skewMs?: number;
}

async function poll<T>(path: string): Promise<Polled<T>> {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) return { missing: response.status === 404 };
  const skewMs = Number(response.headers.get(CLOCK_HEADER) ?? Date.now()) - Date.now();
  return { value: await response.json(), missing: false, receivedAt: Date.now(), skewMs };
}

/** Asks again a second after each answer, and keeps the last good one. A hidden tab asks for nothing. */
export function usePolled<T>(path: string): Polled<T> {
  const [state, setState] = useState<Polled<T>>({});
  useEffect(() => {
    let stopped = false;
    const loop = async (): Promise<void> => {
      while (!stopped) {
        if (document.hidden)
          await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
        const next = await poll<T>(path).catch(() => ({}));
        if (!stopped) setState((before) => ({ ...before, ...next }));
        await new Promise((wake) => setTimeout(wake, INTERVAL_MS));
      }
    };
    void loop();
    return () => {
      stopped = true;
    };
  }, [path]);
  return state;
}
