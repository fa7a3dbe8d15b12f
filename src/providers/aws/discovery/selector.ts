import type { TagSelector } from "../client/discovery.ts";

const FORM = "asg:tag=KEY,KEY=VALUE";

function parseSelector(text: string): TagSelector {
  const [, list] = /^asg:tag=(.*)$/s.exec(text.trim()) ?? [];
  if (list === undefined) throw new Error(`only Auto Scaling groups can be discovered: use ${FORM}`);
  if (list.includes("asg:tag=")) throw new Error("put ; between two selectors, or repeat the flag");
  const selector = new Map<string, string>();
  for (const item of list.split(",")) {
    const [, key = "", value = ""] = /^([^=]*)=?(.*)$/s.exec(item)?.map((part) => part.trim()) ?? [];
    // Passing over it would widen the match, as when a variable in a script was empty.
    if (key === "") throw new Error(`a tag key is empty: use ${FORM}`);
    if (selector.has(key)) throw new Error(`${key} is named twice: repeat the flag to match either value`);
    selector.set(key, value);
  }
  return selector;
}

/** cluster-autoscaler's syntax. A variable cannot be repeated, so one value may hold several, divided by `;`. */
export function parseSelectors(text: string, previous: TagSelector[] = []): TagSelector[] {
  const parts = text.split(";").filter((part) => part.trim() !== "");
  return [...previous, ...parts.map(parseSelector)];
}
