import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { Report } from "../../report/model.ts";
import { formatDuration } from "../../runtime/time.ts";
import { timeOfDay, useRealNow } from "./clock.tsx";

export interface Stale {
  cause: "controller" | "kubernetes";
  /** What is shown is no newer than this. Absent if nothing is. */
  at: string | undefined;
}

const CAUSES = {
  controller: "Stale: the controller does not answer.",
  kubernetes: "Stale: the controller cannot reach Kubernetes.",
};

/** While `frozen`, the first value that there was. */
export function useHeld<T>(value: T | undefined, frozen: boolean): T | undefined {
  const held = useRef<T | undefined>(undefined);
  held.current = frozen ? (held.current ?? value) : value;
  return held.current;
}

export function useStale(report: Report | undefined, silent = false): Stale | undefined {
  const cutOff = report?.gaps.some(({ state }) => state === "stale") ?? false;
  // A controller that is cut off goes on making reports, from what it last saw.
  const at = useHeld(report?.at, cutOff);
  return silent || cutOff ? { cause: silent ? "controller" : "kubernetes", at } : undefined;
}

/** `covered` is for the page's banner while a panel, which has its own, lies over it. */
export function StaleBanner({ stale: { cause, at }, covered }: { stale: Stale; covered?: boolean }): VNode {
  const now = useRealNow();
  return (
    <p class="stale">
      <strong role={covered ? undefined : "alert"}>{CAUSES[cause]}</strong>{" "}
      {at &&
        `Frozen as of ${timeOfDay(at)}${cause === "kubernetes" ? " or earlier" : ""}, ${formatDuration(now - Date.parse(at))} ago. `}
      {cause === "controller" ? "Trying again. Has your port-forward ended?" : "Trying again."}
    </p>
  );
}
