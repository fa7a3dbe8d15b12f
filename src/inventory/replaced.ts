import type { Machine } from "./inventory.ts";

const hasSuccessor = ({ removal }: Machine): number => Number(removal?.replacement !== undefined);

/** A VM that is preempted with no notice on its Node gets no removal. */
const leavesPlace = ({ removal, state }: Machine): boolean =>
  removal
    ? !removal.lowersTarget && removal.reason !== "Surplus"
    : state === "leaving" || state === "stopped" || state === "gone";

const sinceOf = ({ removal, since }: Machine): number => removal?.since ?? since ?? 0;

/** The machines whose places are to be filled again: those that have no successor first, and then the latest to go. */
export const beingReplaced = (machines: readonly Machine[]): Machine[] =>
  machines.filter(leavesPlace).sort((a, b) => hasSuccessor(a) - hasSuccessor(b) || sinceOf(b) - sinceOf(a));
