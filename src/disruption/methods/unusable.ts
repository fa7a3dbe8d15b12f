// A machine whose Node is Ready, and has kept a start-up taint past the join time-out.

import { nameOf } from "../../inventory/inventory.ts";
import type { DisruptionMethod } from "../method.ts";
import { giveUp, isExpendable, joinFailure } from "./failed.ts";
import { stillHasPod } from "./handed-over.ts";

export const unusable: DisruptionMethod = {
  reason: "Unusable",
  voluntary: false,

  /** It is drained first, unlike other failed machines: a Ready Node can take pods at any moment. */
  compute(view) {
    const due = view.staying.filter((one) => one.failure === "unusable" && isExpendable(one, view));
    const [first] = due;
    if (!first) return { commands: [] };
    const describe = (waited: string): string =>
      `${nameOf(first)} still had the start-up taint ${first.startupTaint} after ${waited}. Check the DaemonSet that lifts it.`;
    return { commands: giveUp(due, view), launchFailure: joinFailure(first, describe) };
  },

  whyCancel({ node, joinBy, pinned }) {
    if (pinned) return "it is protected from scale-in";
    return node && joinBy === undefined ? "its start-up taint has gone after all" : undefined;
  },

  veto: stillHasPod,
};
