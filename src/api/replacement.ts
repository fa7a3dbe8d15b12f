import { ANNOTATIONS } from "./marks.ts";
import type { Node } from "./objects.ts";

/** How the controller and whoever drains agree on replace-before-drain. Only the controller writes it. */
export type Replacement =
  /** Always set in a group that launches before it drains: allow `ANSWER_MS` for one of the other two. */
  | { v: 1; state: "offered" }
  /** A replacement is on its way. Renewed while that is true; expires at `until` (RFC 3339). */
  | { v: 1; state: "promised"; until: string }
  /** There is nothing to wait for. */
  | { v: 1; state: "released" };

export const ANSWER_MS = 2000;
export const PROMISE_MS = 20_000;

/** A lifecycle state is not among them, or a scale-in would undo itself. */
export const REPLACED_AHEAD: ReadonlySet<string> = new Set([
  "SpotInterruption",
  "Preemption",
  "Rebalance",
  "Maintenance",
]);

export function replacementOf(node: Node): Replacement | undefined {
  try {
    const value = JSON.parse(node.metadata.annotations?.[ANNOTATIONS.replacement] ?? "{}");
    return value.v === 1 && typeof (value.until ?? "") === "string" ? value : undefined;
  } catch {
    return undefined;
  }
}

/** A person has asked for this Node to be replaced. */
export const isMarkedForReplacement = ({ metadata }: Node): boolean =>
  !/^\s*false\s*$/i.test(metadata.annotations?.[ANNOTATIONS.replace] ?? "false");
