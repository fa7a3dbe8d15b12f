import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Problem, Warning } from "../../report/model.ts";
import { formatDuration } from "../../runtime/time.ts";
import { useNow } from "./clock.tsx";
import { ShortList } from "./panel.tsx";

const STALE_MS = 5000;

/** A tab that was hidden has asked for nothing, so silence counts only from when it is shown. */
function useShownAt(): number {
  const [shownAt, setShownAt] = useState(Date.now());
  useEffect(() => {
    const note = (): void => setShownAt(Date.now());
    addEventListener("visibilitychange", note);
    return () => removeEventListener("visibilitychange", note);
  }, []);
  return shownAt;
}

export function Staleness({
  receivedAt,
  gaps,
}: {
  receivedAt: number | undefined;
  gaps: Warning[];
}): VNode | null {
  useNow();
  const silent = Date.now() - Math.max(receivedAt ?? 0, useShownAt()) > STALE_MS;
  if (!silent && !gaps.some(({ state }) => state === "stale")) return null;
  return (
    <p class="stale">
      <strong role="alert">
        {silent ? "Stale: the controller does not answer." : "Stale: the controller cannot reach Kubernetes."}
      </strong>{" "}
      {silent && receivedAt && `This is how things stood ${formatDuration(Date.now() - receivedAt)} ago. `}
      Trying again.
    </p>
  );
}

export function Problems({ problems, gaps }: { problems: Problem[]; gaps: Warning[] }): VNode | null {
  // A first look starts the watches, and Events are nearly always a moment late.
  const notes = gaps.filter(
    ({ state, source }) => state !== "stale" && !(state === "starting" && source === "events"),
  );
  if (problems.length + notes.length === 0) return null;
  return (
    <section class="card problems" aria-label="Problems">
      <ShortList items={problems} first={4} class="rows">
        {({ severity, subject, message }) => (
          <li key={subject + message}>
            <span class={`badge ${severity}`}>{severity}</span>
            <p>
              <strong>{subject}</strong> {message}
            </p>
          </li>
        )}
      </ShortList>
      <ShortList items={notes} first={4} class="rows">
        {({ state, message }) => (
          <li key={state}>
            <span class="badge">note</span>
            <p>{message}</p>
          </li>
        )}
      </ShortList>
    </section>
  );
}
