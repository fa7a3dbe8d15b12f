import { TAINTS } from "../api/marks.ts";
import { keyOf, type Pod } from "../api/objects.ts";
import { allowedBy, type Budgets } from "./budgets.ts";

const CORDON = ["node.kubernetes.io/unschedulable", TAINTS.retiring];

/** Whether the scheduler may put this pod's successor on the node that is being drained. */
export const toleratesCordon = ({ spec }: Pod): boolean =>
  CORDON.every((taint) =>
    spec?.tolerations?.some(
      ({ key, operator, effect }) =>
        (!effect || effect === "NoSchedule") && (key ? key === taint : operator === "Exists"),
    ),
  );

/** Successors that return would satisfy their budget one by one, and then all stop with the machine. */
export function outageByReturns(pods: Pod[], budgets: Budgets): string | undefined {
  const charges = pods.filter(toleratesCordon).flatMap((pod) => budgets.charged(pod));
  for (const budget of new Set(charges)) {
    const count = charges.filter((each) => each === budget).length;
    if (count > Math.max(1, allowedBy(budget)))
      return `${count} pods under the disruption budget ${keyOf(budget)} tolerate the cordon, so they could all return and stop with the machine`;
  }
  return undefined;
}
