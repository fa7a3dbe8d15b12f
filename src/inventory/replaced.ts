import type { Machine } from "./inventory.ts";

/** The machines whose places are to be filled again, newest removal first. */
export const beingReplaced = (machines: readonly Machine[]): Machine[] =>
  machines
    .filter(({ removal }) => removal && !removal.lowersTarget && removal.reason !== "Surplus")
    .sort((a, b) => (b.removal?.since ?? 0) - (a.removal?.since ?? 0));
