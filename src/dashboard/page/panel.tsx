import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { figure } from "../../runtime/words.ts";

interface PanelProps {
  title: string;
  /** Beside the title. */
  aside?: ComponentChildren;
  children?: ComponentChildren;
}

export function Panel({ title, aside, children }: PanelProps): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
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
  return (
    <ul {...list}>
      {items.slice(0, shown).map((item) => children(item))}
      {items.length > shown && (
        <li class="more">
          <button type="button" class="link" onClick={() => setShown(shown + MORE)}>
            {figure(items.length - shown)} more
          </button>
        </li>
      )}
    </ul>
  );
}
