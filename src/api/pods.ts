import { MINUTE } from "../runtime/time.ts";
import type { LabelSelector, Node, Pod } from "./objects.ts";
import { returningTo } from "./termination.ts";

export const isMirrorPod = (pod: Pod): boolean =>
  pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;

export const controllerOf = (pod: Pod): { kind: string; name: string; uid: string } | undefined =>
  pod.metadata.ownerReferences?.find((owner) => owner.controller);

/** The annotation is for the pods of other controllers that run one on each node. */
export const isDaemonSetPod = (pod: Pod): boolean =>
  controllerOf(pod)?.kind === "DaemonSet" ||
  pod.metadata.annotations?.["cluster-autoscaler.kubernetes.io/daemonset-pod"] === "true";

export const isFinished = (pod: Pod): boolean =>
  pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";

/** A pod that must leave before its machine may stop. */
export const isWorkload = (pod: Pod): boolean =>
  !isMirrorPod(pod) && !isDaemonSetPod(pod) && !isFinished(pod);

/** As Kubernetes reads it: a missing selector matches nothing, an empty one everything. */
export function matchesSelector(
  selector: LabelSelector | undefined,
  labels: Record<string, string> = {},
): boolean {
  if (!selector) return false;
  for (const [key, value] of Object.entries(selector.matchLabels ?? {})) {
    if (labels[key] !== value) return false;
  }
  return (selector.matchExpressions ?? []).every(({ key, operator, values = [] }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === "Exists") return value !== undefined;
    if (operator === "DoesNotExist") return value === undefined;
    const listed = value !== undefined && values.includes(value);
    return operator === "In" ? listed : !listed;
  });
}

/** A silent kubelet starts no pod and confirms no deletion, so such a pod will never leave its node by itself. */
export const isStranded = (pod: Pod): boolean =>
  pod.metadata.deletionTimestamp !== undefined || pod.status?.phase === "Pending";

/** Only a finalizer or a dead kubelet keeps it now, and waiting fixes neither. */
export function isPastGrace(pod: Pod, now: number): boolean {
  const graceEnds = pod.metadata.deletionTimestamp;
  return graceEnds !== undefined && (isFinished(pod) || now > Date.parse(graceEnds) + MINUTE);
}

/** The pods that must leave before the machine stops: not those that came back to `node` after their eviction. */
export function workloadsToMove(pods: readonly Pod[], node: Node | undefined): Pod[] {
  const returning = node ? returningTo(node) : [];
  return pods.filter((pod) => isWorkload(pod) && !returning.includes(controllerOf(pod)?.uid ?? ""));
}

/** Whether any of these pods would be hurt if their machine stopped now. */
export const hasLiveWorkload = (pods: readonly Pod[], now: number, node?: Node): boolean =>
  workloadsToMove(pods, node).some((pod) => !isPastGrace(pod, now));

export const isReadyPod = ({ metadata, status }: Pod): boolean =>
  !metadata.deletionTimestamp &&
  (status?.conditions ?? []).some(({ type, status }) => type === "Ready" && status === "True");
