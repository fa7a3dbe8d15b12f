// The scheduler favours the emptiest nodes, which are those that a scale-down removes next. So these get a taint.

import { MINUTE } from "../runtime/time.ts";

/** The taint must be there before the first eviction. */
const LEAD_MS = MINUTE;

/** Of an unneeded node. A group that consolidates marks the nodes of each command instead. */
export const goesNext = (dueAt: number, now: number): boolean => dueAt - LEAD_MS <= now;
