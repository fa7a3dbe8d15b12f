import { CONDITIONS, type Condition, conditionFalse, conditionTrue } from "../../api/conditions.ts";
import { describeRaised, type Scheduled, scheduledAt } from "../../ledger/schedules.ts";
import type { SubReconciler } from "../../providers/provider.ts";
import { MINUTE } from "../../runtime/time.ts";

function conditionOf(scheduled: Scheduled): Condition {
  const { errors, upcoming } = scheduled;
  if (errors.length > 0)
    return conditionFalse("InvalidSchedule", `${errors[0]} Until then that schedule is ignored.`);
  const raised = describeRaised(scheduled);
  return raised.length > 0
    ? conditionTrue("Active", `The group has ${raised.join(", and ")}.`)
    : conditionTrue("Inactive", `${["No schedule raises a value now", ...upcoming].join("; ")}.`);
}

/** The condition changes at each boundary, and that change wakes the autoscaler. */
export const reportSchedules: SubReconciler = {
  condition: CONDITIONS.schedules,
  plan: ({ group: { spec }, now, readAt }) =>
    spec.autoscaling?.schedules?.length
      ? {
          condition: conditionOf(scheduledAt(spec, now)),
          // Every boundary is on a minute. One may have passed since this reconcile began.
          requeueAfterMs: Math.max(1, readAt - (readAt % MINUTE) + MINUTE - now),
        }
      : {},
};
