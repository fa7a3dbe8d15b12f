import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { figure } from "../../runtime/words.ts";

interface PanelProps {
  title: string;
  /** Beside the title. */
  aside?: ComponentChildren;
  class?: string;
  children?: ComponentChildren;
}

export function Panel({ title, aside, class: kind = "", children }: PanelProps): VNode {
  return (
    <section class={`card ${kind}`} aria-label={title} tabIndex={-1}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Hidden({ count }: { count: number }): VNode | null {
  return count > 0 ? <span class="badge filtered">{figure(count)} hidden by the filter</span> : null;
}

/** How many there are, whatever the filter, and how many of them it hides. */
export function Tally({ all, shown }: { all: number; shown: number }): VNode {
  return (
    <>
      <span class="muted">{all > 0 ? figure(all) : "none"}</span>
      <Hidden count={all - shown} />
    </>
  );
}

const MORE = 50;

interface ListProps<T> {
  items: T[];
  first: number;
  class: string;
  children(item: T): VNode;
}

/** Shows its first few items, and more on request. */
export function ShortList<T>({ items, first, children, ...list }: ListProps<T>): VNode | null {
  const [shown, setShown] = useState(first);
  if (items.length === 0) return null;
  const rest = items.length - shown;
  return (
    <ul {...list}>
      {items.slice(0, shown).map((item) => children(item))}
      {items.length > first && (
        <li key="more" class="more">
          <button type="button" class="link" onClick={() => setShown(rest > 0 ? shown + MORE : first)}>
            {rest > 0 ? `${figure(rest)} more` : "Show fewer"}
          </button>
        </li>
      )}
    </ul>
  );
}
