// What the cluster says about starting a pod's replacement before the pod is evicted.

import { CONDITIONS, failing } from "../api/conditions.ts";
import { LABELS } from "../api/marks.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { type Budget, type Deployment, keyOf, type Pod } from "../api/objects.ts";
import { controllerOf, isReadyPod } from "../api/pods.ts";
import { deploymentKeyOf, isReleased } from "../api/released-pod.ts";
import { Budgets } from "../planner/budgets.ts";
import { needsOneMore, whyNoSecondCopy } from "../planner/second-copy.ts";
import type { ClusterCache } from "./cluster-cache.ts";

export const NO_RIGHTS =
  "the controller may not patch pods and read Deployments and Services; set the chart's controller.startBeforeEvict=true, or switch spec.disruption.startBeforeEvict off";

export const startsBeforeEvict = (group: NodeGroup | undefined): boolean =>
  group?.spec.disruption?.startBeforeEvict === true && !group.metadata.deletionTimestamp;

/** One moment's answers. It watches nothing more until it is asked about a group that starts pods first. */
export class SecondCopies {
  readonly #cache: ClusterCache;
  readonly #unlabelled: ReadonlyMap<string, string>;
  #budgets?: Budgets;

  /** `unlabelled` gives the group of each Node that no controller has labelled. */
  constructor(cache: ClusterCache, unlabelled: ReadonlyMap<string, string> = new Map()) {
    this.#cache = cache;
    this.#unlabelled = unlabelled;
  }

  get budgets(): Budgets {
    this.#budgets ??= new Budgets(this.#cache.workloads.budgets.list());
    return this.#budgets;
  }

  deploymentOf(pod: Pod): Deployment | undefined {
    return this.#cache.deployments.get(deploymentKeyOf(pod) ?? "");
  }

  /** Where Deployments may not be read, any Deployment might allow one. */
  whyNone(pod: Pod, deployment = this.deploymentOf(pod)): string | undefined {
    const { deployments, services, workloads } = this.#cache;
    if (deployments.state === "forbidden" && deploymentKeyOf(pod)) return undefined;
    if (!deployment) return "it belongs to no Deployment";
    return whyNoSecondCopy(pod, {
      deployment,
      budgets: this.budgets.covering(pod),
      services: services
        .list()
        .filter(({ spec, metadata }) => spec && metadata.namespace === pod.metadata.namespace),
      claimOf: (key) => workloads.volumeClaims.get(key),
    });
  }

  /** Whether its drain will add the pod that its budget lacks. */
  sparesBudget(pod: Pod, budget: Budget | undefined = this.budgets.covering(pod)[0]): boolean {
    if (isReleased(pod)) return true;
    if (!budget || !needsOneMore(budget)) return false;
    const group = this.#groupOf(pod);
    return group !== undefined && !isDenied(group) && isReadyPod(pod) && !this.whyNone(pod);
  }

  /** Why a node with these pods stays, in a group that asks for second copies and cannot have them. */
  whyDenied(group: NodeGroup, podsOn: () => readonly Pod[]): string | undefined {
    if (!startsBeforeEvict(group) || !isDenied(group)) return undefined;
    const isLast = (pod: Pod): boolean =>
      isReadyPod(pod) && this.#cache.podsOf(controllerOf(pod)?.uid ?? "").filter(isReadyPod).length === 1;
    const pod = podsOn().find((one) => isLast(one) && !this.whyNone(one));
    return pod && `pod ${keyOf(pod)} needs its replacement started first, but ${NO_RIGHTS}`;
  }

  #groupOf({ spec }: Pod): NodeGroup | undefined {
    const { nodes, groups } = this.#cache;
    const node = spec?.nodeName ?? "";
    const name = nodes.get(node)?.metadata.labels?.[LABELS.nodeGroup] ?? this.#unlabelled.get(node);
    const group = groups.get(name ?? "");
    return startsBeforeEvict(group) ? group : undefined;
  }
}

const isDenied = (group: NodeGroup): boolean =>
  failing(group, CONDITIONS.startBeforeEvict)?.reason === "PermissionDenied";
