// When each step of a drain is due. Pure; times are epoch milliseconds, and Infinity is never.
import type { Node, Pod } from "../api/objects.ts";
import { ANSWER_MS, REPLACED_AHEAD, replacementOf } from "../api/replacement.ts";
import { SECOND } from "../runtime/time.ts";
import type { Notice } from "./notice.ts";
import type { Policy } from "./policy.ts";

/** A notice, and when it was first recorded. */
export type Timed = Pick<Notice, "reason" | "forced" | "deadline"> & { since: number };

/** Kept free before a deadline, for clocks that differ and calls that are slow. */
export const MARGIN_MS = 5 * SECOND;

export function graceSecondsOf(pod: Pod, { podGraceSeconds }: Pick<Policy, "podGraceSeconds">): number {
  return podGraceSeconds ?? pod.spec?.terminationGracePeriodSeconds ?? 30;
}

export const deadlineOf = (notices: Timed[]): number =>
  Math.min(...notices.map(({ deadline = Infinity }) => deadline));

/** The last moment to stop a pod that needs `graceSeconds`. No pod gets more than half the notice. */
function lastCall(notices: Timed[], graceSeconds: number): number {
  const times = notices.map(({ deadline = Infinity, since }) => {
    return deadline - MARGIN_MS - Math.min(graceSeconds * SECOND, Math.max(0, deadline - since) / 2);
  });
  return Math.min(...times);
}

/** When a pod that is still blocked may be deleted. A voluntary drain never overrides a budget. */
export function deletionTime(notices: Timed[], graceSeconds: number): number {
  return lastCall(
    notices.filter(({ forced }) => forced),
    graceSeconds,
  );
}

function replacementWait(node: Node, notices: Timed[], since: number): number {
  if (!notices.every(({ reason }) => REPLACED_AHEAD.has(reason))) return 0;
  const replacement = replacementOf(node);
  if (replacement?.state === "offered") return since + ANSWER_MS;
  return (replacement?.state === "promised" && Date.parse(replacement.until)) || 0;
}

/** When evictions may start: after the load balancers' delay and a promised replacement, deadline allowing. */
export function evictionTime(
  node: Node,
  notices: Timed[],
  { delayMs, graceSeconds }: { delayMs: number; graceSeconds: number },
): number {
  const since = Math.min(...notices.map((notice) => notice.since));
  const wanted = Math.max(delayMs > 0 ? since + delayMs : 0, replacementWait(node, notices, since));
  return Math.min(wanted, lastCall(notices, graceSeconds));
}

/** When to report a drain that has not finished, so that word leaves before the machine does. */
export function overdueTime({ since, deadline = Infinity }: Timed, overdueAfterMs: number): number {
  const byDeadline = Math.max(deadline - MARGIN_MS, since + MARGIN_MS);
  return Math.min(overdueAfterMs > 0 ? since + overdueAfterMs : Infinity, byDeadline);
}
