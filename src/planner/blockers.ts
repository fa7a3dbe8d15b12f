import { type Budget, keyOf, type Pod } from "../api/objects.ts";
import { controllerOf, isWorkload } from "../api/pods.ts";
import { HOUR } from "../runtime/time.ts";
import { SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT } from "./annotations.ts";
import { allowedBy, Budgets } from "./budgets.ts";
import { createdAt } from "./demand.ts";
import { comparePods } from "./order.ts";

export interface Blocker {
  why: string;
  /** When it lapses by itself. */
  until?: number;
}

const KNOWN_CONTROLLERS = new Set(["ReplicaSet", "ReplicationController", "StatefulSet", "Job"]);
const OVERRIDE = `annotate it ${SAFE_TO_EVICT}=true to let it go`;

function localVolume({ metadata, spec }: Pod): string | undefined {
  if (!spec?.volumes) return undefined;
  const expendable = (metadata.annotations?.[SAFE_LOCAL_VOLUMES] ?? "").split(",").map((name) => name.trim());
  return spec.volumes.find(
    ({ name, hostPath, emptyDir }) =>
      (hostPath || (emptyDir && emptyDir.medium !== "Memory")) && !expendable.includes(name),
  )?.name;
}

function ownBlocker(pod: Pod, budgets: Budgets, now: number): Blocker | undefined {
  const safe = pod.metadata.annotations?.[SAFE_TO_EVICT];
  if (safe === "true") return undefined;
  if (safe === "false" || safe === "on-completion") return { why: `is annotated ${SAFE_TO_EVICT}=${safe}` };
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

/** The reason of the oldest pod that must not be evicted. A spent budget that `canWait` is no reason. */
export function findBlocker(
  pods: readonly Pod[],
  budgets: Budgets,
  now: number,
  canWait: (budget: Budget) => boolean = () => false,
): Blocker | undefined {
  let found: { pod: Pod; blocker: Blocker } | undefined;
  for (const pod of pods) {
    if (!isWorkload(pod) || pod.metadata.deletionTimestamp) continue;
    const blocker = ownBlocker(pod, budgets, now) ?? budgetBlocker(pod, budgets, canWait);
    if (blocker && (!found || comparePods(pod, found.pod) < 0)) found = { pod, blocker };
  }
  return found && { ...found.blocker, why: `pod ${keyOf(found.pod)} ${found.blocker.why}` };
}

/** Why a node that runs these pods must not be drained by choice. */
export function removalBlocker(
  pods: readonly Pod[],
  budgets: readonly Budget[],
  now: number,
): string | undefined {
  return findBlocker(pods, new Budgets(budgets), now)?.why;
}
