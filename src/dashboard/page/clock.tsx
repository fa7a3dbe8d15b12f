import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { formatDuration } from "../../runtime/time.ts";

const Now = createContext(0);

/** The server's time. Only what uses it is drawn again each second. */
export const useNow = (): number => useContext(Now);

export function Clock({ skewMs, children }: { skewMs: number; children: ComponentChildren }): VNode {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return <Now.Provider value={Date.now() + skewMs}>{children}</Now.Provider>;
}

export function Age({ of }: { of: string }): VNode {
  return <time dateTime={of}>{formatDuration(useNow() - Date.parse(of))}</time>;
}

export function Until({ time }: { time: string }): VNode {
  return <time dateTime={time}>{formatDuration(Date.parse(time) - useNow())}</time>;
}

export const timeOfDay = (time: string): string => new Date(time).toLocaleTimeString("en-GB");
