import type { Machine } from "./inventory.ts";

const hasSuccessor = ({ removal }: Machine): number => Number(removal?.replacement !== undefined);

/** The machines whose places are to be filled again: those that have no successor first, and then the newest removal. */
export const beingReplaced = (machines: readonly Machine[]): Machine[] =>
  machines
    .filter(({ removal }) => removal && !removal.lowersTarget && removal.reason !== "Surplus")
    .sort((a, b) => hasSuccessor(a) - hasSuccessor(b) || (b.removal?.since ?? 0) - (a.removal?.since ?? 0));
