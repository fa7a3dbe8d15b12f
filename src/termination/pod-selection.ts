import { keyOf, type Pod } from "../api/objects.ts";
import { isDaemonSetPod, isFinished, isMirrorPod, isPastGrace, isWorkload } from "../api/pods.ts";
import type { Policy } from "./policy.ts";

type Rules = Pick<Policy, "ownPod" | "ignoreDaemonSets" | "deleteLocalData">;

export const isOwn = ({ metadata }: Pod, { ownPod }: Pick<Policy, "ownPod">): boolean =>
  metadata.name === ownPod?.name && (!ownPod.namespace || metadata.namespace === ownPod.namespace);

/** cluster-autoscaler's annotation, for a DaemonSet's pod that needs its grace period. */
const asksForEviction = ({ metadata }: Pod): boolean =>
  metadata.annotations?.["cluster-autoscaler.kubernetes.io/enable-ds-eviction"] === "true";

/** The pods that a drain must see gone. Our own is among them only with `moveSelf`. */
export function podsToRemove(pods: Pod[], rules: Rules & { moveSelf: boolean }, now: number): Pod[] {
  return pods
    .filter((pod) => !isMirrorPod(pod) && !isPastGrace(pod, now))
    .filter(
      (pod) => (!isDaemonSetPod(pod) || asksForEviction(pod)) && (rules.moveSelf || !isOwn(pod, rules)),
    );
}

/** Why the settings forbid this drain as a whole, as they would `kubectl drain`. */
export function refusalOf(pods: Pod[], rules: Rules): string | undefined {
  const others = pods.filter((pod) => !isOwn(pod, rules) && !isFinished(pod));
  const daemon = !rules.ignoreDaemonSets && others.find(isDaemonSetPod);
  if (daemon) return `Pod ${keyOf(daemon)} belongs to a DaemonSet, and --ignore-daemon-sets is false`;
  const local =
    !rules.deleteLocalData &&
    others.find((pod) => isWorkload(pod) && pod.spec?.volumes?.some((volume) => volume.emptyDir));
  return local ? `Pod ${keyOf(local)} has an emptyDir volume, and --delete-local-data is false` : undefined;
}
