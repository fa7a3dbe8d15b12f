import type { Budget, Pod } from "../api/objects.ts";
import { isForbidden } from "../kube/errors.ts";
import { BUDGETS } from "../kube/resources.ts";
import { Budgets } from "../planner/budgets.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Context } from "./context.ts";

/** The disruption budgets in these pods' namespaces. None, where they may not be read. */
export async function budgetsOver(
  pods: Pod[],
  { kube, log }: Context,
  signal: AbortSignal,
): Promise<Budgets> {
  const listIn = (namespace: string | undefined): Promise<Budget[]> =>
    keepTrying(`Listing the disruption budgets of ${namespace}`, { log, signal }, () =>
      kube
        .list(BUDGETS, { namespace, signal })
        .catch((error) => (isForbidden(error) ? [] : Promise.reject(error))),
    );
  const namespaces = new Set(pods.map(({ metadata }) => metadata.namespace));
  return new Budgets((await Promise.all([...namespaces].map(listIn))).flat());
}
