import { type Budget, keyOf, type Pod } from "../api/objects.ts";
import { isForbidden } from "../kube/errors.ts";
import { BUDGETS } from "../kube/resources.ts";
import { allowedBy, Budgets } from "../planner/budgets.ts";
import { persist } from "../runtime/persist.ts";
import type { Context } from "./context.ts";
import { toleratesCordon } from "./returns.ts";

/** The disruption budgets in these pods' namespaces. None, where they may not be read. */
export async function budgetsOver(
  pods: Pod[],
  { kube, log }: Context,
  signal: AbortSignal,
): Promise<Budgets> {
  const listIn = (namespace: string | undefined): Promise<Budget[]> =>
    persist(`Listing the disruption budgets of ${namespace}`, { log, signal }, () =>
      kube
        .list(BUDGETS, { namespace, signal })
        .catch((error) => (isForbidden(error) ? [] : Promise.reject(error))),
    );
  const namespaces = new Set(pods.map(({ metadata }) => metadata.namespace));
  return new Budgets((await Promise.all([...namespaces].map(listIn))).flat());
}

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
