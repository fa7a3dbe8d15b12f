import { type Budget, keyOf, type Pod } from "../api/objects.ts";
import { isWorkload, matchesSelector } from "../api/pods.ts";
import { groupBy } from "../runtime/collections.ts";
import { remember } from "./memo.ts";
import { compareText } from "./order.ts";
import type { Snapshot } from "./types.ts";

/** The API server evicts nothing under a budget whose status is out of date. */
export function allowedBy({ metadata, status }: Budget): number {
  const stale = (status?.observedGeneration ?? Number.POSITIVE_INFINITY) < (metadata.generation ?? 0);
  return stale ? 0 : (status?.disruptionsAllowed ?? 0);
}

/** Whether it is short only until some pod is healthy again. */
export const isRecovering = ({ status }: Budget): boolean =>
  status !== undefined &&
  status.currentHealthy < status.expectedPods &&
  status.desiredHealthy < status.expectedPods;

/** Set if the kubelet has said that the pod is not Ready. */
export const unreadiness = (pod: Pod): { lastTransitionTime?: string } | undefined =>
  pod.status?.conditions?.find(({ type, status }) => type === "Ready" && status !== "True");

/** Whether the API server evicts a pod that is not Ready without drawing on the budget. */
const evictsUnready = ({ spec, status }: Budget): boolean =>
  spec?.unhealthyPodEvictionPolicy === "AlwaysAllow" ||
  (status !== undefined && status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy);

/** Disruption budgets, and how much of each the drains so far will use. */
export class Budgets {
  readonly #byNamespace: Map<string | undefined, Budget[]>;
  /** Replicas share their labels object once trimmed. */
  readonly #matches = new Map<Budget[], Map<object | undefined, Budget[]>>();
  readonly #spent = new Map<Budget, number>();
  readonly #spares?: (pod: Pod, budget: Budget) => boolean;

  constructor(budgets: readonly Budget[], spares?: (pod: Pod, budget: Budget) => boolean) {
    this.#spares = spares;
    const sorted = budgets.toSorted((a, b) => compareText(keyOf(a), keyOf(b)));
    this.#byNamespace = groupBy(sorted, ({ metadata }) => metadata.namespace);
  }

  covering({ metadata: { namespace, labels } }: Pod): Budget[] {
    const budgets = this.#byNamespace.get(namespace);
    if (!budgets) return [];
    const matches = remember(this.#matches, budgets, () => new Map());
    return remember(matches, labels, () =>
      budgets.filter(({ spec }) => matchesSelector(spec?.selector, labels)),
    );
  }

  /** The budgets that evicting it draws on. A pod that has not started, or is going already, draws on none. */
  charged(pod: Pod): Budget[] {
    if (pod.metadata.deletionTimestamp || pod.status?.phase === "Pending") return [];
    const budgets = this.covering(pod);
    if (budgets[0] && this.#spares?.(pod, budgets[0])) return [];
    return budgets.length === 1 && unreadiness(pod) && budgets.every(evictsUnready) ? [] : budgets;
  }

  spend(pods: readonly Pod[]): void {
    for (const budget of pods.flatMap((pod) => this.charged(pod))) {
      this.#spent.set(budget, (this.#spent.get(budget) ?? 0) + 1);
    }
  }

  /** Counts what the drains under way have yet to take. */
  spendOnDrains({ pods, leaving }: Snapshot): void {
    if (leaving.size > 0)
      this.spend(pods.filter((pod) => leaving.has(pod.spec?.nodeName ?? "") && isWorkload(pod)));
  }

  /**
   * A budget that cannot bear this drain now. One drain alone may need more than a budget allows at
   * once, since its evictions wait their turn; several together may not.
   */
  overdrawnBy(pods: readonly Pod[]): Budget | undefined {
    const charges = pods.flatMap((pod) => this.charged(pod));
    return charges.find((budget) => {
      const spent = this.#spent.get(budget);
      const wanted = spent === undefined ? 1 : spent + charges.filter((each) => each === budget).length;
      return wanted > allowedBy(budget);
    });
  }
}
