import { keyOf, type Node, type Pod } from "../api/objects.ts";
import { isDaemonSetPod, isFinished, isMirrorPod, isSpent, isWorkload } from "../api/pods.ts";
import type { Policy } from "./policy.ts";

type Rules = Pick<Policy, "ownPod" | "ignoreDaemonSets" | "deleteLocalData">;

const isOwn = ({ metadata }: Pod, { ownPod }: Rules): boolean =>
  metadata.name === ownPod?.name && (!ownPod.namespace || metadata.namespace === ownPod.namespace);

/** The pods that a drain must see gone. With `moveSelf`, our own pod follows the last of the others. */
export function podsToRemove(pods: Pod[], rules: Rules & { moveSelf: boolean }, now: number): Pod[] {
  const leaving = pods.filter((pod) => !isMirrorPod(pod) && !isDaemonSetPod(pod) && !isSpent(pod, now));
  const others = leaving.filter((pod) => !isOwn(pod, rules));
  return others.length === 0 && rules.moveSelf ? leaving : others;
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

/** Whether more volumes are attached than the pods that stay can account for. */
export function hasVolumesToDetach(node: Node, staying: Pod[]): boolean {
  const claims = staying
    .filter((pod) => !isFinished(pod))
    .flatMap((pod) => pod.spec?.volumes ?? [])
    .filter((volume) => volume.persistentVolumeClaim ?? volume.ephemeral);
  return (node.status?.volumesAttached?.length ?? 0) > claims.length;
}
