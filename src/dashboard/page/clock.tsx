import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { formatDuration } from "../../runtime/time.ts";

const Now = createContext(0);

/** Set while the page is stale: the time of what it shows. */
export const FrozenAt = createContext<string | undefined>(undefined);

/** The server's time. Only what uses it is drawn again each second. */
export const useRealNow = (): number => useContext(Now);

/** The time to count from. It stands still while the page is stale, as nobody knows what happened since. */
export function useNow(): number {
  const [now, frozenAt] = [useRealNow(), useContext(FrozenAt)];
  return frozenAt ? Date.parse(frozenAt) : now;
}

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

const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const timeOfDay = (time: string): string => TIME.format(new Date(time));

/** Such as `88s left`, and while the page is stale, when that was true. */
export function TimeLeft({ until, then }: { until: string; then: string }): VNode {
  const left = Date.parse(until) - useNow();
  const frozenAt = useContext(FrozenAt);
  return (
    <time dateTime={until}>
      {left > 0 ? `${formatDuration(left)} left` : then}
      {frozenAt && ` at ${timeOfDay(frozenAt)}`}
    </time>
  );
}
