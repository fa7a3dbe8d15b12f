import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { View } from "../protocol.ts";
import { Age, useNow } from "./clock.tsx";
import { SandboxButtons } from "./sandbox.tsx";

interface Props {
  view: View | undefined;
  query: string;
  setQuery(query: string): void;
}

const LIVE_MS = 4000;

/** In a very large cluster, a report is made only every few seconds. */
function Freshness({ at }: { at: string }): VNode {
  const live = useNow() - Date.parse(at) < LIVE_MS;
  return (
    <span class={live ? "freshness live" : "freshness"}>
      {live ? (
        "live"
      ) : (
        <>
          <Age of={at} /> old
        </>
      )}
    </span>
  );
}

export function Header({ view, query, setQuery }: Props): VNode {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.target === field.current) return;
      event.preventDefault();
      field.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  return (
    <header class="top">
      <h1>
        <img src="icon.svg" alt="" width="24" height="24" />
        nodetide
      </h1>
      {view?.cluster && <span class="cluster">{view.cluster}</span>}
      {view && !view.report.gaps.some(({ state }) => state === "stale") && <Freshness at={view.report.at} />}
      {view?.dryRun && <span class="badge warning">dry run</span>}
      <label class="filter">
        <input
          ref={field}
          type="search"
          aria-label="Filter"
          placeholder="Filter by name, phase, zone or pod"
          value={query}
          onInput={(event) => setQuery(event.currentTarget.value)}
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
