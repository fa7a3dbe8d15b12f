import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { View } from "../protocol.ts";
import { SandboxButtons } from "./sandbox.tsx";

interface Props {
  view: View | undefined;
  query: string;
  setQuery(query: string): void;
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
