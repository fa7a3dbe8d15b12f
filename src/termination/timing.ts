// When each step of a drain is due. Pure; times are epoch milliseconds, and Infinity is never.
import type { Node, Pod } from "../api/objects.ts";
import { ANSWER_MS, REPLACED_AHEAD, replacementOf } from "../api/replacement.ts";
import type { RecordedNotice } from "../api/termination.ts";
import { MINUTE, SECOND } from "../runtime/time.ts";
import type { Notice } from "./notice.ts";
import type { Policy } from "./policy.ts";

/** A notice, and when it was first recorded. */
export type Timed = Pick<Notice, "reason" | "forced" | "deadline"> & { since: number };

/** Kept free before a deadline, for clocks that differ and calls that are slow. */
export const MARGIN_MS = 5 * SECOND;

/** How long pods get to stop when their grace periods cannot be read. */
export const LONGEST_STOP_MS = 10 * MINUTE;
/** A standby controller leads within this of the leader's death. */
const FAILOVER_MS = 25 * SECOND;
/** Whoever drains says so on the Node at each check. This many missed in a row hand the drain to the other. */
const CHECKS_PER_LEASE = 3;

/** No machine boots and joins within such a notice, and no standby controller takes over in time. */
const isShort = ({ since, deadline = Infinity }: Timed): boolean => deadline - since < MINUTE;

/** A preempted VM may lose its agent within a second. */
export const checkMsOf = (notice: Timed): number =>
  notice.reason === "Preemption" || isShort(notice) ? SECOND : 5 * SECOND;

export const leaseMsOf = (notice: Timed): number => CHECKS_PER_LEASE * checkMsOf(notice);

const timeOf = (text = ""): number => Date.parse(text) || 0;

/** When the controller takes over the agent's drain. */
export function adoptionTime(notice: Timed, recorded: RecordedNotice | undefined): number {
  const trustedUntil = recorded?.surveyed ? Infinity : notice.since + leaseMsOf(notice);
  return Math.min(timeOf(recorded?.attendedUntil), trustedUntil);
}

/** When an agent that only marks sets its NoExecute taint. That ignores budgets, so it is as late as is safe. */
export function taintTime(notice: Timed, recorded: RecordedNotice | undefined): number {
  if (!notice.forced || !recorded || recorded.drained) return Infinity;
  const adoptedUntil = timeOf(recorded.adoptedUntil);
  // The machine may go at any time, so only a standby controller is waited for.
  if (notice.deadline === undefined)
    return Math.max(notice.since, adoptedUntil - leaseMsOf(notice)) + FAILOVER_MS;
  const unanswered = isShort(notice)
    ? notice.since + leaseMsOf(notice)
    : latestStop([notice], LONGEST_STOP_MS / SECOND);
  return Math.max(unanswered, adoptedUntil);
}

export function graceSecondsOf(pod: Pod, { podGraceSeconds }: Pick<Policy, "podGraceSeconds">): number {
  return podGraceSeconds ?? pod.spec?.terminationGracePeriodSeconds ?? 30;
}

export const deadlineOf = (notices: Timed[]): number =>
  Math.min(...notices.map(({ deadline = Infinity }) => deadline));

/** The last moment to stop a pod that needs `graceSeconds`. No pod gets more than half the notice. */
export function latestStop(notices: Timed[], graceSeconds: number): number {
  const times = notices.map(({ deadline = Infinity, since }) => {
    return deadline - MARGIN_MS - Math.min(graceSeconds * SECOND, Math.max(0, deadline - since) / 2);
  });
  return Math.min(...times);
}

/** When a pod that is still blocked may be deleted. A voluntary drain never overrides a budget. */
export function deletionTime(notices: Timed[], graceSeconds: number): number {
  return latestStop(
    notices.filter(({ forced }) => forced),
    graceSeconds,
  );
}

function replacementWait(node: Node, notices: Timed[], since: number): number {
  if (notices.some((notice) => !REPLACED_AHEAD.has(notice.reason) || isShort(notice))) return 0;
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
  // With no notice of its own, a preempted VM is shutting down already.
  if (notices.some((notice) => notice.reason === "Preemption" && isShort(notice))) return 0;
  const since = Math.min(...notices.map((notice) => notice.since));
  const wanted = Math.max(delayMs > 0 ? since + delayMs : 0, replacementWait(node, notices, since));
  return Math.min(wanted, latestStop(notices, graceSeconds));
}

/** When a voluntary drain is rolled back: once it has stood still for as long as it was given at the start. */
export const giveUpTime = (giveUpAt: number, since: number, progressAt: number): number =>
  giveUpAt + Math.max(0, progressAt - since);

/** When to report a drain that has not finished, so that the report is sent before the machine stops. */
export function overdueTime({ since, deadline = Infinity }: Timed, overdueAfterMs: number): number {
  const byDeadline = Math.max(deadline - MARGIN_MS, since + MARGIN_MS);
  return Math.min(overdueAfterMs > 0 ? since + overdueAfterMs : Infinity, byDeadline);
}
