// Which pods wait for which. Pure.

import type { Pod } from "../api/objects.ts";
import { isDaemonSetPod } from "../api/pods.ts";
import { bulkOf } from "../planner/queue.ts";
import { requestsOf } from "../planner/resources.ts";
import { MINUTE } from "../runtime/time.ts";
import { isOwn } from "./pod-selection.ts";
import type { Policy } from "./policy.ts";
import { deadlineOf, graceSecondsOf, latestStop, type Timed } from "./timing.ts";

type Rules = Pick<Policy, "ownPod" | "podGraceSeconds">;

/** The pods of each stage may serve those of the earlier ones, so they outlast them. */
const STAGES = { application: 0, critical: 1, daemon: 2, own: 3 };

/** That of system-cluster-critical. Only Kubernetes' own two classes reach it. */
const CRITICAL_PRIORITY = 2_000_000_000;
/** Karpenter leaves a pod that tolerates this to the end. */
const KARPENTER_TAINT = "karpenter.sh/disrupted";
/** How long blocked pods delay later stages on a machine that may go at any time. */
const BLOCKED_MS = 2 * MINUTE;

function stageOf(pod: Pod, rules: Rules): number {
  if (isOwn(pod, rules)) return STAGES.own;
  if (isDaemonSetPod(pod) || pod.spec?.tolerations?.some(({ key }) => key === KARPENTER_TAINT))
    return STAGES.daemon;
  return (pod.spec?.priority ?? 0) >= CRITICAL_PRIORITY ? STAGES.critical : STAGES.application;
}

export const isApplication = (pod: Pod, rules: Rules): boolean => stageOf(pod, rules) === STAGES.application;

/** How long these pods may take to stop, one stage after another. */
export function stopSecondsOf(pods: Pod[], rules: Rules): number {
  const longest = Object.values(STAGES).map((stage) =>
    Math.max(
      0,
      ...pods.filter((pod) => stageOf(pod, rules) === stage).map((pod) => graceSecondsOf(pod, rules)),
    ),
  );
  return longest.reduce((sum, seconds) => sum + seconds);
}

/** When `pod` is to be evicted, for as long as `leaving` are all still there. */
export function stageTime(pod: Pod, leaving: Pod[], notices: Timed[], rules: Rules): number {
  const stage = stageOf(pod, rules);
  const ahead = leaving.filter((other) => stageOf(other, rules) < stage);
  if (ahead.length === 0) return 0;
  if (deadlineOf(notices) < Infinity) return latestStop(notices, graceSecondsOf(pod, rules));
  // A daemon has nowhere else to run, so it gains nothing by leaving early.
  if (stage === STAGES.daemon || ahead.some(({ metadata }) => metadata.deletionTimestamp)) return Infinity;
  return Math.min(...notices.map(({ forced, since }) => (forced ? since + BLOCKED_MS : Infinity)));
}

/** The scheduler takes their successors as they come, and small pods fit the gaps that large ones leave. */
export function largestFirst(pods: readonly Pod[]): Pod[] {
  const bulk = new Map(pods.map((pod) => [pod, pod.spec ? bulkOf({ requests: requestsOf(pod.spec) }) : 0]));
  return pods.toSorted((a, b) => (bulk.get(b) ?? 0) - (bulk.get(a) ?? 0));
}
