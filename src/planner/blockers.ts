import { type Budget, keyOf, type Node, type Pod } from "../api/objects.ts";
import { controllerOf, isFinished, isWorkload } from "../api/pods.ts";
import { isReleased } from "../api/released-pod.ts";
import { HOUR, MINUTE } from "../runtime/time.ts";
import {
  DO_NOT_DISRUPT,
  goDuration,
  SAFE_LOCAL_VOLUMES,
  SAFE_TO_EVICT,
  SCALE_DOWN_DISABLED,
} from "./annotations.ts";
import { allowedBy, Budgets, isRecovering, unreadiness } from "./budgets.ts";
import { createdAt, isExpendable, isUnschedulable } from "./demand.ts";
import { leftWithoutNode } from "./displaced.ts";
import { remember } from "./memo.ts";
import { comparePods } from "./order.ts";
import { outageByReturns } from "./returns.ts";
import type { Snapshot } from "./types.ts";

export interface Blocker {
  why: string;
  /** When it lapses by itself. */
  until?: number;
}

const KNOWN_CONTROLLERS = new Set(["ReplicaSet", "ReplicationController", "StatefulSet", "Job"]);
const OVERRIDE = `annotate it ${SAFE_TO_EVICT}=true to allow eviction`;

function localVolume({ metadata, spec }: Pod): string | undefined {
  if (!spec?.volumes) return undefined;
  const expendable = (metadata.annotations?.[SAFE_LOCAL_VOLUMES] ?? "").split(",").map((name) => name.trim());
  return spec.volumes.find(
    ({ name, hostPath, emptyDir }) =>
      (hostPath || (emptyDir && emptyDir.medium !== "Memory")) && !expendable.includes(name),
  )?.name;
}

/** As in Karpenter, a DaemonSet's pod and a static pod may ask too, and a duration runs from the pod's start. */
function doNotDisrupt({ metadata, status }: Pod, now: number): Blocker | undefined {
  const value = metadata.annotations?.[DO_NOT_DISRUPT];
  if (value === undefined) return undefined;
  const why = `is annotated ${DO_NOT_DISRUPT}=${value}`;
  if (value === "true") return { why };
  const duration = goDuration(value);
  if (!duration) return undefined;
  if (!status?.startTime) return { why };
  const until = Date.parse(status.startTime) + duration;
  return until > now ? { why, until } : undefined;
}

/** An annotation that forbids the eviction. */
function forbidden(pod: Pod, now: number): Blocker | undefined {
  const safe = pod.metadata.annotations?.[SAFE_TO_EVICT];
  return (safe === "false" || safe === "on-completion") && isWorkload(pod)
    ? { why: `is annotated ${SAFE_TO_EVICT}=${safe}` }
    : doNotDisrupt(pod, now);
}

/** What an eviction might lose. */
function evictionRisk(pod: Pod, budgets: Budgets, now: number): Blocker | undefined {
  if (pod.metadata.annotations?.[SAFE_TO_EVICT] === "true" || isReleased(pod)) return undefined;
  const kind = controllerOf(pod)?.kind;
  if (!kind) return { why: `has no controller to recreate it; ${OVERRIDE}` };
  if (!KNOWN_CONTROLLERS.has(kind))
    return { why: `belongs to a ${kind}, which may not recreate it; ${OVERRIDE}` };
  const volume = localVolume(pod);
  if (volume) return { why: `keeps data on the node in its volume ${volume}; ${OVERRIDE}` };
  if (pod.metadata.namespace !== "kube-system" || budgets.covering(pod).length > 0) return undefined;
  const until = createdAt(pod) + HOUR;
  if (until <= now) return undefined;
  return { why: "is a system pod under an hour old with no disruption budget", until: until || undefined };
}

function budgetBlocker(
  pod: Pod,
  budgets: Budgets,
  canWait: (budget: Budget) => boolean,
): Blocker | undefined {
  const charged = budgets.charged(pod);
  if (charged.length > 1) {
    return {
      why: `is under several disruption budgets (${charged.map(keyOf).join(", ")}), so it cannot be evicted`,
    };
  }
  const spent = charged.find((budget) => allowedBy(budget) < 1 && !canWait(budget));
  return spent && { why: `is under the disruption budget ${keyOf(spent)}, which allows no eviction now` };
}

const isLive = (pod: Pod): boolean => !pod.metadata.deletionTimestamp && !isFinished(pod);

/** The reason of the oldest pod that has one. `ofWorkload` is asked only about pods that a drain evicts. */
function oldestBlocker(
  pods: readonly Pod[],
  now: number,
  ofWorkload: (pod: Pod) => Blocker | undefined,
): Blocker | undefined {
  let found: { pod: Pod; blocker: Blocker } | undefined;
  for (const pod of pods) {
    if (!isLive(pod)) continue;
    const blocker = forbidden(pod, now) ?? (isWorkload(pod) ? ofWorkload(pod) : undefined);
    if (blocker && (!found || comparePods(pod, found.pod) < 0)) found = { pod, blocker };
  }
  return found && { ...found.blocker, why: `pod ${keyOf(found.pod)} ${found.blocker.why}` };
}

/** What is known of the pods that a budget waits for. */
interface Forecast {
  /** How many evictions the budget allows once every pod that can be Ready is. */
  allowance(budget: Budget): number;
  /** Whether a pod's replacement will find no node. */
  hasNoNode(pod: Pod): boolean;
}

const allowanceAtBest = (budget: Budget): number =>
  Math.max(
    allowedBy(budget),
    budget.status && isRecovering(budget) ? budget.status.expectedPods - budget.status.desiredHealthy : 0,
  );

function chargesOf(pods: readonly Pod[], budgets: Budgets): Map<Budget, Pod[]> {
  const charges = new Map<Budget, Pod[]>();
  for (const pod of pods) {
    for (const budget of budgets.charged(pod))
      if (isWorkload(pod)) remember(charges, budget, () => []).push(pod);
  }
  return charges;
}

/** Why these pods would use their budget up for good, on pods that do not come back, before the last eviction. */
function whyExhausted(budget: Budget, own: readonly Pod[], forecast: Forecast): string | undefined {
  const allowance = forecast.allowance(budget);
  if (own.length <= allowance) return undefined;
  const name = `the disruption budget ${keyOf(budget)}`;
  if (allowance < 1) return `${name} allows no eviction, and waits for pods that are not coming up`;
  // The first replacements get what room there is, but a pod with no controller may be the first to go.
  const bare = own.filter((pod) => !controllerOf(pod)).length;
  const unplaced = own.filter((pod) => controllerOf(pod) && forecast.hasNoNode(pod)).length;
  return bare >= allowance || bare + unplaced > allowance
    ? `${name} lets only ${allowance} of its ${own.length} pods there go, as they might not run again elsewhere`
    : undefined;
}

/** A drain that needs more of a budget than it allows at once depends on what becomes of the evicted pods. */
function shortBudget(pods: readonly Pod[], budgets: Budgets, forecast: Forecast): Blocker | undefined {
  for (const [budget, own] of chargesOf(pods, budgets)) {
    if (own.length <= allowedBy(budget)) continue;
    const why = whyExhausted(budget, own, forecast) ?? outageByReturns(own, budgets);
    if (why) return { why };
  }
  return undefined;
}

/** Why the planner keeps a node that runs these pods. A spent budget that `canWait` is no reason. */
export function findBlocker(
  pods: readonly Pod[],
  budgets: Budgets,
  now: number,
  canWait: (budget: Budget) => boolean = () => false,
): Blocker | undefined {
  return (
    oldestBlocker(
      pods,
      now,
      (pod) => evictionRisk(pod, budgets, now) ?? budgetBlocker(pod, budgets, canWait),
    ) ??
    // The planner goes on to find room for all pods but the expendable.
    shortBudget(pods, budgets, { allowance: allowanceAtBest, hasNoNode: isExpendable })
  );
}

/** Why the pods that are on a node now undo the planner's choice. A spent budget is for the drain to wait on. */
export function removalBlocker(
  pods: readonly Pod[],
  budgets: readonly Budget[],
  now: number,
): string | undefined {
  const index = new Budgets(budgets);
  return oldestBlocker(pods, now, (pod) => evictionRisk(pod, index, now))?.why;
}

/** What on a Node forbids removing it by choice. */
export function whyNodeIsKept({ metadata }: Node): string | undefined {
  const key = [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT].find((each) => metadata.annotations?.[each] === "true");
  return key && `it is annotated ${key}=true`;
}

/** A pod that has not been Ready for this long is not expected to be soon. */
const DOWN_AFTER_MS = 5 * MINUTE;

function forecastOf(snapshot: Snapshot, budgets: Budgets, pods: readonly Pod[]): Forecast {
  const isDown = (pod: Pod): boolean =>
    isLive(pod) &&
    (isUnschedulable(pod) ||
      Date.parse(unreadiness(pod)?.lastTransitionTime ?? "") + DOWN_AFTER_MS <= snapshot.now);
  let unplaced: Set<string> | undefined;
  return {
    allowance(budget) {
      const down = snapshot.pods.filter((pod) => isDown(pod) && budgets.covering(pod).includes(budget));
      return Math.max(allowedBy(budget), allowanceAtBest(budget) - down.length);
    },
    hasNoNode(pod) {
      unplaced ??= leftWithoutNode(snapshot, pods[0]?.spec?.nodeName ?? "");
      return unplaced.has(keyOf(pod));
    },
  };
}

/**
 * Why a node with these pods, DaemonSets' included, must not start to drain even for a size that the user
 * set. Only with `snapshot` can it see a budget that will not recover, for want of room or of healthy pods.
 */
export function whyDrainCannotFinish(
  pods: readonly Pod[],
  budgets: readonly Budget[],
  now: number,
  snapshot?: Snapshot,
): string | undefined {
  const index = new Budgets(budgets);
  const forecast = snapshot
    ? forecastOf(snapshot, index, pods)
    : { allowance: allowanceAtBest, hasNoNode: () => false };
  return (
    oldestBlocker(pods, now, (pod) => budgetBlocker(pod, index, isRecovering)) ??
    shortBudget(pods, index, forecast)
  )?.why;
}
