// How far a removal has come, and which failed machines are past waiting for.

import type { Removal } from "../api/ledger.ts";
import type { Pod } from "../api/objects.ts";
import { hasLiveWorkload, isStranded, isWorkload } from "../api/pods.ts";
import { REPLACED_AHEAD } from "../api/replacement.ts";
import type { RecordedNotice } from "../api/retirement.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { drainNotices, isNodeReady, type Machine, readyCondition } from "../inventory/inventory.ts";
import { MINUTE } from "../runtime/time.ts";
import type { Brake } from "./group-health.ts";

export interface Circumstances {
  podsOn(machine: Machine): Pod[];
  brake?: Brake;
  joinMs: number;
  now: number;
}

const LOST_MS = 20 * MINUTE;
/** Kubernetes deletes a deleted Node's pods after about a minute, and its kubelet then stops them. */
const PODS_STOPPED_MS = 2 * MINUTE;

/** The notice for which a replacement is due, unless the cloud sees to that itself. */
export function interruptionOf({ node }: Machine, cloud: CloudGroup): RecordedNotice | undefined {
  const notices = drainNotices(node).filter(({ reason }) => REPLACED_AHEAD.has(reason));
  const isSpot = ({ reason }: RecordedNotice): boolean =>
    reason === "SpotInterruption" || reason === "Rebalance";
  return notices.find((notice) => !(cloud.replacesSpot && isSpot(notice)));
}

export const failedToJoin = ({ failure }: Machine): boolean =>
  failure === "neverJoined" || failure === "unusable";

export function isBeyondHope(machine: Machine, { podsOn, brake, now }: Circumstances): boolean {
  const { failure, pinned, unread, node } = machine;
  if (unread || !failure || failure === "unmatched") return false;
  if (failure === "stopped" || failure === "nodeDeleted") return true;
  if (pinned || !podsOn(machine).filter(isWorkload).every(isStranded)) return false;
  return (
    failedToJoin(machine) ||
    (!brake && now - Date.parse(readyCondition(node).lastTransitionTime ?? "") > LOST_MS)
  );
}

/** A restart of its kubelet brings the Node back. That is waited for, unless its replacement needs its place. */
function hasWaitedForNode(
  { extra }: Removal,
  machine: Machine,
  { brake, joinMs, now }: Circumstances,
): boolean {
  const wait = extra ? Math.max(joinMs, PODS_STOPPED_MS) : PODS_STOPPED_MS;
  return !brake && !machine.pinned && now - (machine.since ?? now) > wait;
}

/** Of an unsent removal. */
export function stepOf(removal: Removal, machine: Machine, circumstances: Circumstances): Removal["step"] {
  const { reason, step } = removal;
  const { state, node, nodeDeleted } = machine;
  if (reason === "Failed" && nodeDeleted)
    return hasWaitedForNode(removal, machine, circumstances) ? "drained" : "draining";
  if (state === "stopped" || !node || reason === "Failed") return "drained";
  const hasPods = hasLiveWorkload(circumstances.podsOn(machine), circumstances.now, node);
  // Whoever saw the notice does that drain, so only its result shows.
  if (reason === "Interrupted") {
    return !hasPods && drainNotices(node).some(({ drained }) => drained) ? "drained" : step;
  }
  // A pod has come, or someone has lifted the cordon, since our drain ended.
  return isNodeReady(node) && (hasPods || !node.spec?.unschedulable) ? "draining" : step;
}
