// What a Node says once its pods have gone. Pure.

import { MACHINE_OFF_TAINT } from "../api/marks.ts";
import { type Node, type Pod, taintOf } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { noticesOn } from "../api/termination.ts";
import { MINUTE } from "../runtime/time.ts";
import { deadlineOf, MARGIN_MS, type Timed } from "./timing.ts";

/** With cluster-autoscaler, an annotation under this prefix puts off a scale-down for at most this long. */
const DELAY_DELETION = { prefix: "delay-deletion.cluster-autoscaler.kubernetes.io/", ms: 2 * MINUTE };

/** Ready is False, not Unknown, while a kubelet that is shutting down stops its pods in good order. */
export const isMachineLost = (node: Node | undefined): boolean =>
  !node ||
  taintOf(node, MACHINE_OFF_TAINT.key)?.value === MACHINE_OFF_TAINT.value ||
  node.status?.conditions?.find(({ type }) => type === "Ready")?.status === "Unknown";

/** When a drain last emptied it while its machine ran, or 0. */
export const lastDrainedAt = (node: Node): number =>
  Math.max(0, ...noticesOn(node).map(({ drainedAt = "" }) => Date.parse(drainedAt) || 0));

/** Whether more volumes are attached than the pods that stay can account for. */
function hasVolumesToDetach(node: Node, staying: Pod[]): boolean {
  const claims = staying
    .filter((pod) => !isFinished(pod))
    .flatMap((pod) => pod.spec?.volumes ?? [])
    .filter((volume) => volume.persistentVolumeClaim ?? volume.ephemeral);
  return (node.status?.volumesAttached?.length ?? 0) > claims.length;
}

/** When the machine of an emptied node may go. */
export function releaseTime(
  node: Node,
  notices: Timed[],
  { emptiedAt, staying, volumeMs }: { emptiedAt: number; staying: Pod[]; volumeMs: number },
): number {
  const isDelayed =
    notices.every(({ reason }) => reason === "ScaleDown") &&
    Object.keys(node.metadata.annotations ?? {}).some((key) => key.startsWith(DELAY_DELETION.prefix));
  const wanted = Math.max(
    isDelayed ? emptiedAt + DELAY_DELETION.ms : 0,
    hasVolumesToDetach(node, staying) ? emptiedAt + volumeMs : 0,
  );
  return Math.min(wanted, deadlineOf(notices) - MARGIN_MS);
}
