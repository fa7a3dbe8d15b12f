import { type PodSearch, wordsOf } from "../protocol.ts";
import { usePolled } from "./polling.ts";

type Text = string | false | undefined;

/** Each part of the page says what it shows, and the filter whether that has every word. */
export interface Filter {
  active: boolean;
  /** With `node`, a word may also be in the name of a pod on it. */
  keeps(texts: Text[], node?: string): boolean;
  /** The controller does not say which pods run where. */
  withoutPods: boolean;
}

export function useFilter(query: string, silent: boolean): Filter {
  const words = wordsOf(query);
  const q = words.join(" ");
  const { value } = usePolled<PodSearch>(q && `api/pods?${new URLSearchParams({ q })}`);
  // While one types, the last answer stands in for the next, so that machines do not blink.
  const search = value?.q === q || !silent ? value : undefined;
  const hosts = search?.nodes.map((nodes) => new Set(nodes)) ?? [];
  return {
    active: words.length > 0,
    withoutPods: silent && !search,
    keeps(texts, node = "") {
      if (words.length === 0) return true;
      const text = texts.filter(Boolean).join(" ").toLowerCase();
      return words.every((word, index) => text.includes(word) || hosts[index]?.has(node));
    },
  };
}
