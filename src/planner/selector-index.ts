import type { LabelSelector } from "../api/objects.ts";
import { remember } from "./memo.ts";
import { labelOf } from "./node-rules.ts";

export const requirementsOf = (selector: LabelSelector | undefined) => [
  ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: "In",
    values: [value],
  })),
  ...(selector?.matchExpressions ?? []),
];

/** Finds the selectors that might match some labels, without trying thousands that cannot. */
export class SelectorIndex<Item> {
  /** By a label that the selector requires, then by its value. */
  readonly #byLabel = new Map<string, Map<string | undefined, Item[]>>();
  readonly #others: Item[] = [];

  add(selector: LabelSelector | undefined, item: Item): void {
    const required = requirementsOf(selector).filter(({ operator }) => operator === "In");
    const listOf = (key: string, value: string): Item[] =>
      remember(
        remember(this.#byLabel, key, () => new Map()),
        value,
        () => [],
      );
    const choices = required.map(({ key, values }) =>
      [...new Set(values)].map((value) => listOf(key, value)),
    );
    const [shortest = [this.#others]] = choices.sort((a, b) => totalLength(a) - totalLength(b));
    for (const list of shortest) list.push(item);
  }

  candidates(labels: Record<string, string>): readonly Item[] {
    let found = this.#others;
    for (const [key, byValue] of this.#byLabel) {
      const more = byValue.get(labelOf(labels, key));
      if (more) found = found.length > 0 ? found.concat(more) : more;
    }
    return found;
  }
}

export const totalLength = (lists: readonly unknown[][]): number =>
  lists.reduce((total, list) => total + list.length, 0);
