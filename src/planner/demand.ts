import type { Pod } from "../api/objects.ts";
import { controllerOf, isDaemonSetPod, isWorkload } from "../api/pods.ts";
import { formatDuration } from "../runtime/time.ts";
import { goDuration, SCALE_UP_DELAY } from "./annotations.ts";
import type { PodInfo } from "./bin.ts";

/** cluster-autoscaler's default cut-off. */
const EXPENDABLE_BELOW = -10;

export const isExpendable = (pod: Pod): boolean => (pod.spec?.priority ?? 0) < EXPENDABLE_BELOW;

export const createdAt = ({ metadata }: { metadata: { creationTimestamp?: string } }): number =>
  Date.parse(metadata.creationTimestamp ?? "");

export const isUnschedulable = (pod: Pod): boolean =>
  !pod.spec?.nodeName &&
  (pod.status?.conditions ?? []).some(
    ({ type, status, reason }) =>
      type === "PodScheduled" &&
      status === "False" &&
      (reason === "Unschedulable" || reason === "SchedulingGated"),
  );

/** Whether it must fit elsewhere if its node goes. Only a StatefulSet has yet to replace a terminating pod. */
export const needsRoom = (pod: Pod): boolean =>
  isWorkload(pod) &&
  !isExpendable(pod) &&
  (!pod.metadata.deletionTimestamp || controllerOf(pod)?.kind === "StatefulSet");

/** Whether evicting it leaves a pod to find room for. */
export const comesBack = (pod: Pod): boolean => needsRoom(pod) && controllerOf(pod) !== undefined;

/** A resource that it asks for by name, and that a DeviceClass supplies. */
const claimedResource = ({ pod, shape }: PodInfo): string | undefined =>
  pod.status?.extendedResourceClaimStatus?.requestMappings[0]?.resourceName ?? shape.deviceClassResource;

/** Why we cannot tell that a node would do for it. */
export function whyUnmodelled(podInfo: PodInfo): string | undefined {
  if (podInfo.pod.spec?.resourceClaims?.length) return "uses resource claims, which are not modelled";
  const claimed = claimedResource(podInfo);
  return claimed
    ? `gets ${claimed} from a DeviceClass (DRA), which is not modelled`
    : podInfo.storage.problem;
}

/** Why an unbound pod claims no room. */
export function whyIgnored(podInfo: PodInfo): string | undefined {
  const { metadata, spec } = podInfo.pod;
  if (metadata.deletionTimestamp) return "is being deleted";
  if (spec?.schedulingGates?.length) return `waits for its scheduling gate ${spec.schedulingGates[0]?.name}`;
  if (isDaemonSetPod(podInfo.pod)) return "belongs to a DaemonSet, so only its own node can run it";
  if (podInfo.bin) return `is nominated for ${podInfo.bin.name}, where the scheduler is making room`;
  if (isExpendable(podInfo.pod)) return `is expendable: its priority is below ${EXPENDABLE_BELOW}`;
  return whyUnmodelled(podInfo);
}

/** Set while the pod's own annotation delays a scale-up. An unreadable value is no delay. */
export function delayOf(pod: Pod, now: number): { until: number; why: string } | undefined {
  const delay = goDuration(pod.metadata.annotations?.[SCALE_UP_DELAY]);
  if (!delay) return undefined;
  const until = createdAt(pod) + delay;
  return until > now
    ? { until, why: `waits ${formatDuration(delay)} for its ${SCALE_UP_DELAY} annotation` }
    : undefined;
}
