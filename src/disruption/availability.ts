// Which pods a voluntary drain may evict now, so that no workload loses its last Ready pod needlessly.

import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf, isReadyPod, isWorkload } from "../api/pods.ts";
import { deploymentKeyOf, isReleased } from "../api/released-pod.ts";

/** What a pod's replicas have in common, across a Deployment's ReplicaSets. A Job's pods serve nobody. */
export function replicaKeyOf(pod: Pod): string | undefined {
  const owner = controllerOf(pod);
  if (!isWorkload(pod) || owner?.kind === "Job") return undefined;
  return deploymentKeyOf(pod) ?? owner?.uid;
}

/** A pod's workload, as it is now. */
export interface Replicas {
  /** How many of its other pods are Ready, and not about to go. */
  ready: number;
  /** Some other pod of it is not Ready yet, or has yet to be created. */
  coming: boolean;
  /** Why none of its Ready pods may be touched for now. */
  busy?: string;
  /** `now`: its disruption budget allows an eviction. `oneMore`: only an extra pod will make it. */
  budget: "now" | "later" | "oneMore";
  /** Absent where the group does not start pods first. */
  secondCopy?: () => { why?: string; denied?: boolean };
}

export type Step =
  | { do: "evict" | "release" }
  /** `probes`: how it ends will show whether pods work on the new node. */
  | { do: "wait"; why: string; probes?: boolean }
  | { do: "giveUp"; why: string };

const EVICT: Step = { do: "evict" };

function stepForReleased(pod: Pod, { ready, budget, secondCopy }: Replicas): Step {
  const { why } = secondCopy?.() ?? { why: "spec.disruption.startBeforeEvict is off" };
  if (why) return { do: "giveUp", why: `Pod ${keyOf(pod)} may no longer have a second copy: ${why}` };
  return ready > 0 && budget === "now"
    ? EVICT
    : { do: "wait", why: `Pod ${keyOf(pod)} waits for its replacement to be Ready`, probes: true };
}

export function stepFor(pod: Pod, replicas: Replicas): Step {
  const { ready, coming, busy, budget } = replicas;
  if (!isReadyPod(pod)) return EVICT;
  if (isReleased(pod)) return stepForReleased(pod, replicas);
  if (busy) return { do: "wait", why: `Pod ${keyOf(pod)} waits, as ${busy}` };
  if (ready > 0 && budget !== "oneMore") return EVICT;
  const second = replicas.secondCopy?.();
  if (second && !second.why) return { do: "release" };
  if (ready === 0 && coming)
    return {
      do: "wait",
      why: `Pod ${keyOf(pod)} is its workload's last Ready pod, and waits for the others`,
    };
  return second && (second.denied || (budget === "oneMore" && !coming))
    ? { do: "giveUp", why: `Pod ${keyOf(pod)} needs its replacement started first, but ${second.why}` }
    : EVICT;
}

export interface Move {
  pod: Pod;
  step: Step;
  /** Its workload has no other Ready pod. */
  isLast: boolean;
}

export interface Canary {
  /** A pod or workload that has been moved, and whose successor is not Ready yet. */
  unproven?: string;
  /** The workloads that have a Ready pod on it, by `replicaKeyOf`. */
  proven: ReadonlySet<string | undefined>;
}

/** Pods with Ready siblings go first, then second copies start, and only then go the pods that nothing covers. */
function leastRiskFirst(moves: readonly Move[], unproven: string | undefined): Move[] {
  const first = moves.find(({ pod, step, isLast }) => !isLast && step.do === "evict" && isReadyPod(pod));
  const second = moves.find(({ step }) => step.do === "release" || (step.do === "wait" && step.probes));
  const aheadOfCopies = unproven ?? (first && keyOf(first.pod));
  return moves.map((move) => {
    const { pod, step, isLast } = move;
    if (!isLast || isReleased(pod) || (step.do !== "evict" && step.do !== "release")) return move;
    const ahead = aheadOfCopies ?? (step.do === "evict" && second ? keyOf(second.pod) : undefined);
    const why = `Pod ${keyOf(pod)} has no Ready sibling, and waits until the replacement of ${ahead} is Ready`;
    return ahead ? { ...move, step: { do: "wait", why } } : move;
  });
}

/** One pod tries the canary. Then one of each other workload does, and only then do their siblings follow. */
export function inCanaryOrder(moves: readonly Move[], { unproven, proven }: Canary): Move[] {
  const probes = new Map<string | undefined, string>();
  return leastRiskFirst(moves, unproven).map((move) => {
    const { pod, step } = move;
    const key = replicaKeyOf(pod);
    if (step.do !== "evict" || !key || !isReadyPod(pod) || isReleased(pod) || proven.has(key)) return move;
    const scope = proven.size > 0 ? key : undefined;
    const ahead = unproven ?? probes.get(scope);
    if (!ahead) probes.set(scope, keyOf(pod));
    const why = `Pod ${keyOf(pod)} waits until the replacement of ${ahead} is Ready on the canary`;
    return ahead ? { ...move, step: { do: "wait", why } } : move;
  });
}
