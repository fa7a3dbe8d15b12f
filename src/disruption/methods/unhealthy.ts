// A node whose health condition has reported a fault for long enough.

import { healthProblemOf } from "../../api/node-health.ts";
import { formatDuration, parseDuration } from "../../runtime/time.ts";
import { blocked, replacementMethod } from "../replacement.ts";

/** More sick nodes than this say more about the checks, the image or the cluster than about the nodes. */
const MAX_SHARE = 0.2;

export const unhealthy = replacementMethod({
  reason: "Unhealthy",
  urgent: true,

  whyDue({ node }, { spec }, now) {
    const after = parseDuration(spec.renewal?.unhealthyAfter ?? "");
    const problem = node && after !== undefined ? healthProblemOf(node) : undefined;
    return problem && now - problem.since >= (after ?? 0)
      ? `it has had ${problem.text} for ${formatDuration(after ?? 0)} or more`
      : undefined;
  },

  whyNone({ machines, ledger }) {
    const { length } = machines.filter(
      ({ node, state }) => state === "running" && node && healthProblemOf(node),
    );
    if (length <= Math.ceil(ledger.target * MAX_SHARE)) return undefined;
    return blocked(
      `${length} of ${ledger.target} nodes are unhealthy at once, so none is replaced for that; find their common cause, or use nodetide replace`,
    );
  },
});
