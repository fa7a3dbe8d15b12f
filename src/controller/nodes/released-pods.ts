// Takes pods out of their ReplicaSets, and hands back each that no drain needs out any more.

import { CONDITIONS, conditionFalse, conditionTrue } from "../../api/conditions.ts";
import { LABELS } from "../../api/marks.ts";
import { type Deployment, keyOf, type Pod } from "../../api/objects.ts";
import { controllerOf } from "../../api/pods.ts";
import { isReleased, releasePatch, restorePatch } from "../../api/released-pod.ts";
import { NO_RIGHTS, SecondCopies, startsBeforeEvict } from "../../cluster/start-before-evict.ts";
import { drainNotices, nameOf, storedInventory } from "../../inventory/inventory.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isForbidden } from "../../kube/errors.ts";
import { DEPLOYMENTS, PODS, REPLICA_SETS } from "../../kube/resources.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { SubReconciler } from "../../providers/provider.ts";
import { sentence } from "../../report/words.ts";
import { eachOf } from "../../runtime/collections.ts";
import { Outage } from "../../runtime/log.ts";
import { SECOND, sleep } from "../../runtime/time.ts";

export type Context = Pick<
  LeaderContext,
  "kube" | "cache" | "records" | "events" | "clock" | "log" | "signal"
>;

const RECHECK_RIGHTS_MS = 30 * SECOND;
const SWEEP_MS = 2 * SECOND;

export const listReleased = (kube: KubeClient, signal?: AbortSignal): Promise<Pod[]> =>
  kube.list(PODS, { labelSelector: LABELS.releasedHash, signal });

export const restore = (kube: KubeClient, pod: Pod, signal?: AbortSignal): Promise<Pod | undefined> =>
  kube.update(PODS, pod.metadata, restorePatch, { signal });

export class ReleasedPods {
  /** The nodes whose drains this process runs with a gate. */
  readonly draining = new Set<string>();
  readonly #context: Context;
  readonly #outage: Outage;
  #rights?: { allowed: boolean; until: number };
  #cached?: (key: string) => Pod[];
  /** A list has shown none, and none is released without the cache. */
  #isClean = false;

  constructor(context: Context) {
    this.#context = context;
    this.#outage = new Outage(context.log, "Handing pods back to their ReplicaSets");
  }

  async isAllowed(): Promise<boolean> {
    const { kube, cache, clock, signal } = this.#context;
    const informers = [cache.deployments, cache.services];
    await Promise.all(informers.map(({ ready }) => ready));
    if (informers.some(({ state }) => state === "forbidden")) return false;
    if (this.#rights && clock.now() < this.#rights.until) return this.#rights.allowed;
    const { status } = await kube.request<{ status: { allowed: boolean } }>({
      method: "POST",
      path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      body: { spec: { resourceAttributes: { verb: "patch", resource: "pods" } } },
      signal,
    });
    this.#rights = { allowed: status.allowed, until: clock.now() + RECHECK_RIGHTS_MS };
    return status.allowed;
  }

  readonly condition: SubReconciler = {
    condition: CONDITIONS.startBeforeEvict,
    plan: async ({ group }) => {
      if (!startsBeforeEvict(group)) return {};
      const denied = `Nodes with a pod that needs its replacement started first are not drained by choice. ${sentence(NO_RIGHTS)}`;
      return {
        condition: (await this.isAllowed())
          ? conditionTrue("Allowed", "A Deployment's new pod starts before its last Ready one is evicted.")
          : conditionFalse("PermissionDenied", denied),
      };
    },
  };

  /** Gives the reason, if a reading past the cache forbids it. */
  async release(pod: Pod): Promise<string | undefined> {
    const { kube, cache, events, signal } = this.#context;
    const deployment = await this.#ownerOf(pod);
    if (!deployment) return "its ReplicaSet belongs to no Deployment";
    const why = new SecondCopies(cache).whyNone(pod, deployment);
    if (why) return why;
    const change = (latest: Pod): ReturnType<typeof releasePatch> | undefined =>
      latest.metadata.uid !== pod.metadata.uid || isReleased(latest) || latest.metadata.deletionTimestamp
        ? undefined
        : releasePatch(latest, deployment);
    const released = await kube.update(PODS, pod.metadata, change, { known: pod, signal });
    cache.workloads.pods.observe(released);
    if (!released || !isReleased(released)) return undefined;
    const message = `Starting its replacement before it is evicted from ${pod.spec?.nodeName}.`;
    events.emit({ kind: PODS, object: pod.metadata, reason: "StartingReplacement", message });
    return undefined;
  }

  async #ownerOf(pod: Pod): Promise<Deployment | undefined> {
    const { kube, signal } = this.#context;
    const { namespace } = pod.metadata;
    const name = controllerOf(pod)?.name;
    const replicaSet = name ? await kube.get(REPLICA_SETS, { namespace, name }, { signal }) : undefined;
    const owner = replicaSet?.metadata.ownerReferences?.find(({ controller }) => controller);
    const deployment = owner && (await kube.get(DEPLOYMENTS, { namespace, name: owner.name }, { signal }));
    return deployment?.metadata.uid === owner?.uid ? deployment : undefined;
  }

  /** For what no reconcile sees, such as the pods of a NodeGroup that is gone. */
  async keepSweeping(): Promise<void> {
    const { signal } = this.#context;
    for (; !signal.aborted; await sleep(SWEEP_MS, signal)) await this.sweep();
  }

  /** Costs no call while no pod is released. Never rejects. */
  async sweep(): Promise<void> {
    const { kube, cache, log, signal } = this.#context;
    if (kube.dryRun) return;
    try {
      await eachOf(await this.#released(), 10, async (pod) => {
        if (pod.metadata.deletionTimestamp || this.#isLeaving(pod.spec?.nodeName ?? "")) return;
        const restored = await restore(kube, pod, signal);
        cache.workloadsIfWatched?.pods.observe(restored);
        log.info({ pod: keyOf(pod) }, "Handed a pod back to its ReplicaSet");
      });
      this.#outage.succeeded();
    } catch (error) {
      if (!signal.aborted) this.#outage.failed(error);
    }
  }

  async #released(): Promise<Pod[]> {
    const { kube, cache, records, signal } = this.#context;
    const watched = cache.workloadsIfWatched?.pods;
    if (watched?.state === "current") {
      this.#cached ??= watched.index((pod) => (isReleased(pod) ? "all" : undefined), signal);
      return this.#cached("all");
    }
    if (this.#isClean) return [];
    const mayHaveSome =
      records.list().some(({ status }) => status?.ledger?.removals.length) ||
      cache.nodes.list().some((node) => drainNotices(node).some(({ reason }) => reason === "ScaleDown"));
    const pods = mayHaveSome
      ? await listReleased(kube, signal).catch((error) => (isForbidden(error) ? [] : Promise.reject(error)))
      : [];
    this.#isClean = pods.length === 0;
    return pods;
  }

  /** Handing back a pod that is about to be evicted would have its ReplicaSet delete the replacement too. */
  #isLeaving(node: string): boolean {
    const { cache, records, clock } = this.#context;
    if (this.draining.has(node) || drainNotices(cache.nodes.get(node)).some(({ forced }) => forced))
      return true;
    return records
      .list()
      .filter(startsBeforeEvict)
      .flatMap((group) => storedInventory(group, cache, clock.now()))
      .some((machine) => nameOf(machine) === node && machine.removal?.state === "Draining");
  }
}
