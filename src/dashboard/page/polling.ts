import { useEffect, useState } from "preact/hooks";
import { CLOCK_HEADER } from "../protocol.ts";

const INTERVAL_MS = 1000;
const SILENCE_MS = 4000;
const TIMEOUT_MS = 10_000;

interface Polled<T> {
  value?: T;
  /** The server has no such thing. `value` is the last that it had. */
  missing?: boolean;
  /** The server has not answered for some seconds. */
  silent?: boolean;
  /** How far the server's clock is ahead. */
  skewMs?: number;
}

async function poll<T>(path: string): Promise<Polled<T> | undefined> {
  const response = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) return response.status === 404 ? { missing: true } : undefined;
  const skewMs = Number(response.headers.get(CLOCK_HEADER) ?? Date.now()) - Date.now();
  return { value: await response.json(), missing: false, skewMs };
}

/** Asks again a second after each answer, and keeps the last good one. A hidden tab asks for nothing. */
export function usePolled<T>(path: string | undefined): Polled<T> {
  const [state, setState] = useState<Polled<T>>({});
  useEffect(() => {
    if (!path) return;
    let stopped = false;
    let silence: ReturnType<typeof setTimeout> | undefined;
    const note = (news: Polled<T>): void => setState((before) => (stopped ? before : { ...before, ...news }));
    const loop = async (): Promise<void> => {
      while (!stopped) {
        if (document.hidden)
          await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
        silence ??= setTimeout(() => note({ silent: true }), SILENCE_MS);
        const answer = await poll<T>(path).catch(() => undefined);
        if (answer) {
          clearTimeout(silence);
          silence = undefined;
          note({ ...answer, silent: false });
        }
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
