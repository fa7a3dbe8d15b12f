import type { LabelSelector } from "../api/objects.ts";
import { addTo } from "../runtime/collections.ts";
import { remember } from "./memo.ts";
import { labelOf, type Requirement } from "./node-rules.ts";

export function requirementsOf(selector: LabelSelector | undefined): Requirement[] {
  const { matchLabels = {}, matchExpressions = [] } = selector ?? {};
  const requirements: Requirement[] = [];
  for (const key in matchLabels)
    requirements.push({ key, operator: "In", values: [matchLabels[key] as string] });
  requirements.push(...matchExpressions);
  return requirements;
}

/** Items by their value of one label. */
export type ByValue<Item> = Map<string | undefined, Item[]>;

/** Of the labels that a selector requires, the one whose values lead to the fewest items. */
export function narrowest<Item>(
  selector: LabelSelector | undefined,
  indexOf: (key: string) => ByValue<Item>,
): { index: ByValue<Item>; values: string[] } | undefined {
  let best: { index: ByValue<Item>; values: string[] } | undefined;
  let fewest = Number.POSITIVE_INFINITY;
  for (const { key, operator, values = [] } of requirementsOf(selector)) {
    if (operator !== "In") continue;
    const index = indexOf(key);
    let count = 0;
    for (const value of values) count += index.get(value)?.length ?? 0;
    if (count >= fewest) continue;
    best = { index, values: values.length > 1 ? [...new Set(values)] : values };
    fewest = count;
  }
  return best;
}

/** Finds the selectors that might match some labels, without trying thousands that cannot. */
export class SelectorIndex<Item> {
  /** By a label that the selector requires. */
  readonly #byLabel = new Map<string, ByValue<Item>>();
  readonly #others: Item[] = [];

  add(selector: LabelSelector | undefined, item: Item): void {
    const found = narrowest(selector, (key) => remember(this.#byLabel, key, () => new Map()));
    if (found) for (const value of found.values) addTo(found.index, value, item);
    else this.#others.push(item);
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
