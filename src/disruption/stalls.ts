// Sees ahead of a launch that a drain would only wait, and time out, for pods that are down elsewhere.

import { keyOf, type Pod } from "../api/objects.ts";
import { controllerOf, isReadyPod, isWorkload } from "../api/pods.ts";
import { allowedBy, type Budgets, unreadiness } from "../planner/budgets.ts";
import { createdAt } from "../planner/demand.ts";
import { groupBy } from "../runtime/collections.ts";
import { MINUTE } from "../runtime/time.ts";
import { replicaKeyOf } from "./availability.ts";

/** A pod that has not been Ready for this long is not expected to be soon. */
const STARTING_MS = 5 * MINUTE;

export interface Stall {
  why: string;
  /** The pod that it waits for may just be starting. */
  passing?: boolean;
}

export interface Drain {
  /** The node's pods, and those of them whose eviction a budget may refuse. */
  pods: readonly Pod[];
  needingBudget: readonly Pod[];
  startsFirst(pod: Pod): boolean;
  /** It has been rolled back before. Until then, a pod with no node may yet run on the replacement. */
  hasFailed: boolean;
}

export const isUnready = (pod: Pod): boolean =>
  !isReadyPod(pod) && isWorkload(pod) && !pod.metadata.deletionTimestamp;

export const describeDown = (pod: Pod): string =>
  `pod ${keyOf(pod)}, which ${pod.spec?.nodeName ? `is not Ready on ${pod.spec.nodeName}` : "has no node"}`;

/** One moment's answers, for any number of nodes. */
export class Stalls {
  readonly #budgets: Budgets;
  readonly #now: number;
  readonly #unready: Pod[];
  /** The pods of each workload that has an unready one. */
  readonly #replicas: Map<string | undefined, Pod[]>;

  constructor(pods: readonly Pod[], budgets: Budgets, now: number) {
    this.#budgets = budgets;
    this.#now = now;
    this.#unready = pods.filter(isUnready);
    const short = new Set(this.#unready.flatMap((pod) => replicaKeyOf(pod) ?? []));
    const affected = short.size > 0 ? pods.filter((pod) => short.has(replicaKeyOf(pod) ?? "")) : [];
    this.#replicas = groupBy(affected, replicaKeyOf);
  }

  of(drain: Drain): Stall | undefined {
    const stalls = [this.#onBudget(drain), ...drain.pods.map((pod) => this.#onSiblings(pod, drain))];
    return stalls.find((one) => one && !one.passing) ?? stalls.find(Boolean);
  }

  #isDown(pod: Pod, { hasFailed }: Drain): boolean {
    if (!pod.spec?.nodeName) return hasFailed;
    const since = Date.parse(unreadiness(pod)?.lastTransitionTime ?? "") || createdAt(pod);
    return this.#now - since >= STARTING_MS;
  }

  #onSiblings(pod: Pod, drain: Drain): Stall | undefined {
    const others = this.#replicas.get(replicaKeyOf(pod)) ?? [];
    if (!isReadyPod(pod) || others.some((one) => one !== pod && isReadyPod(one))) return undefined;
    const unready = others.filter(isUnready);
    // A sibling on the same node goes first, and its successor may do better. So may a second copy, but in a rollout.
    const isAlike = (one: Pod): boolean => controllerOf(one)?.uid === controllerOf(pod)?.uid;
    const mayRecover = (one: Pod): boolean =>
      one.spec?.nodeName ? one.spec.nodeName === pod.spec?.nodeName : !drain.hasFailed;
    const [first] = unready;
    if (!first || unready.some(mayRecover) || (unready.every(isAlike) && drain.startsFirst(pod)))
      return undefined;
    return {
      why: `pod ${keyOf(pod)} is its workload's last Ready pod, and waits for ${describeDown(first)}`,
      passing: unready.some((one) => !this.#isDown(one, drain)),
    };
  }

  #onBudget(drain: Drain): Stall | undefined {
    const charged = drain.needingBudget.filter(
      (pod) => isWorkload(pod) && this.#budgets.charged(pod).length > 0,
    );
    const goesAnyway = (pod: Pod): boolean => drain.pods.includes(pod) && !charged.includes(pod);
    for (const budget of new Set(charged.flatMap((pod) => this.#budgets.charged(pod)))) {
      if (!budget.status || allowedBy(budget) > 0) continue;
      const down = this.#unready.filter(
        (pod) => this.#budgets.covering(pod).includes(budget) && this.#isDown(pod, drain) && !goesAnyway(pod),
      );
      if (down[0] && budget.status.expectedPods - down.length <= budget.status.desiredHealthy)
        return {
          why: `the disruption budget ${keyOf(budget)} allows no eviction, and waits for ${describeDown(down[0])}`,
        };
    }
    return undefined;
  }
}
