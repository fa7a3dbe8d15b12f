import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { formatDuration } from "../../runtime/time.ts";
import type { View } from "../protocol.ts";
import { go } from "./address.ts";
import { useRealNow } from "./clock.tsx";
import { SandboxButtons } from "./sandbox.tsx";
import type { Stale } from "./staleness.tsx";

interface Props {
  view: View | undefined;
  query: string;
  stale: Stale | undefined;
}

const LIVE_MS = 4000;

/** In a very large cluster, a report is made only every few seconds. */
function Freshness({ at, stale }: { at: string; stale: boolean }): VNode {
  const age = useRealNow() - Date.parse(at);
  const live = age < LIVE_MS && !stale;
  return (
    <span class={live ? "freshness live" : "freshness"}>{live ? "live" : `${formatDuration(age)} old`}</span>
  );
}

export function Header({ view, stale, query }: Props): VNode {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === field.current) return;
      event.preventDefault();
      field.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <header class="top">
      <div class="identity">
        <h1>
          <img src="icon.svg" alt="" width="24" height="24" />
          nodetide
        </h1>
        {view?.cluster && (
          <span class="cluster" title={view.cluster}>
            {view.cluster}
          </span>
        )}
        {view && <Freshness at={stale?.at ?? view.report.at} stale={stale !== undefined} />}
        {view?.dryRun && <span class="badge warning">dry run</span>}
      </div>
      <label class="filter">
        <input
          ref={field}
          type="search"
          aria-label="Filter"
          placeholder="Filter by name, phase, zone or pod"
          value={query}
          onInput={(event) =>
            go(
              { q: event.currentTarget.value },
              { replace: query !== "" && event.currentTarget.value !== "" },
            )
          }
        />
        <kbd>/</kbd>
      </label>
      {view?.sandbox && (
        <SandboxButtons
          buttons={[
            { label: "Add load", action: "load/add" },
            { label: "Remove load", action: "load/remove" },
          ]}
        />
      )}
    </header>
  );
}
