// A machine that the cloud is about to take. Its replacement is launched at once.

import { hasLiveWorkload } from "../../api/pods.ts";
import { REPLACED_AHEAD } from "../../api/replacement.ts";
import type { RecordedNotice } from "../../api/termination.ts";
import type { CloudGroup } from "../../inventory/cloud-group.ts";
import { describeNotice, drainNotices, type Machine } from "../../inventory/inventory.ts";
import type { DisruptionMethod } from "../method.ts";

/** The notice for which a replacement is due, unless the cloud sees to that itself. */
export function interruptionOf({ node }: Machine, cloud: CloudGroup): RecordedNotice | undefined {
  const notices = drainNotices(node).filter(({ reason }) => REPLACED_AHEAD.has(reason));
  const isSpot = ({ reason }: RecordedNotice): boolean =>
    reason === "SpotInterruption" || reason === "Rebalance";
  return notices.find((notice) => !(cloud.replacesSpot && isSpot(notice)));
}

export const interrupted: DisruptionMethod = {
  reason: "Interrupted",
  voluntary: false,

  compute({ staying, cloud, canLaunch }, budget) {
    const commands = staying.flatMap((machine) => {
      const notice = machine.phase === "Draining" && interruptionOf(machine, cloud);
      return notice ? { machine, why: describeNotice(notice), surge: canLaunch && budget.takeSurge() } : [];
    });
    return { commands };
  },

  whyCancel: (machine, { cloud }) =>
    (machine.node || machine.possibleNode) && !interruptionOf(machine, cloud)
      ? "the notice was withdrawn"
      : undefined,

  /** Whoever saw the notice does the drain, so only its result shows. */
  isDrained({ state }, machine, { podsOn, now }) {
    const { node } = machine;
    if (state === "Drained" || !node) return true;
    return drainNotices(node).some(({ drained }) => drained) && !hasLiveWorkload(podsOn(machine), now, node);
  },
};
