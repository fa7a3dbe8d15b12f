import type { Snapshot, UpPlan } from "../../planner/types.ts";
import { SECOND } from "../../runtime/time.ts";

const FIRST = { quietMs: SECOND / 4, longestMs: SECOND };
const LATER = { quietMs: SECOND, longestMs: 10 * SECOND };

/** Whether the groups that can grow have priced machines of more than one size. */
function hasChoice({ groups }: Snapshot): boolean {
  const open = groups.filter(
    (group) => group.templatePrices?.size && !group.cannotGrow && group.size < group.maxSize,
  );
  return (
    new Set(open.flatMap(({ templates }) => templates.map(({ allocatable }) => allocatable.cpu))).size > 1
  );
}

/**
 * A burst's pods come a few at a time, and each few would get a small machine. So they are gathered:
 * the first only briefly, and those that follow a growth for longer.
 */
export class Batch {
  #known: UpPlan["pods"] = new Map();
  #lastPodAt = Number.NEGATIVE_INFINITY;
  #grewAt = Number.NEGATIVE_INFINITY;
  #waitingSince: number | undefined;

  /** Until when the plan's growth waits, if it does. */
  waitsUntil(snapshot: Snapshot, { grow, pods }: UpPlan): number | undefined {
    const { now, groups, leaving } = snapshot;
    if ([...pods.keys()].some((key) => !this.#known.has(key))) this.#lastPodAt = now;
    this.#known = pods;
    const since = this.#waitingSince ?? now;
    this.#waitingSince = undefined;
    if (grow.length === 0) return undefined;
    const until = Math.max(
      Math.min(this.#lastPodAt + FIRST.quietMs, since + FIRST.longestMs),
      Math.min(this.#lastPodAt + LATER.quietMs, this.#grewAt + LATER.longestMs),
    );
    const isWarm = groups.some(({ name, warm }) => warm > 0 && grow.some(({ group }) => group === name));
    if (now < until && leaving.size === 0 && !isWarm && hasChoice(snapshot)) {
      this.#waitingSince = since;
      return until;
    }
    this.#grewAt = now;
    return undefined;
  }
}
