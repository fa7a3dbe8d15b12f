// What the controller's drains watch. A few drains each watch their own node's pods, which is cheap in any
// cluster. Many at once share one watch until they end.

import type { KubeObject, Node, Pod } from "../../api/objects.ts";
import { noticesOn } from "../../api/termination.ts";
import { Informer } from "../../kube/informer.ts";
import { BUDGETS, PODS, type Resource } from "../../kube/resources.ts";
import type { ReplicaContext } from "../../providers/context.ts";
import { silentLog } from "../../runtime/log.ts";
import { childController } from "../../runtime/signals.ts";
import { MINUTE, SECOND, sleep } from "../../runtime/time.ts";
import type { Caches } from "../../termination/terminator.ts";

/** More drains than this within a minute share a watch. */
const SHARE_ABOVE = 20;
const LINGER_MS = 15 * SECOND;

const isBeingDrained = (node: Node): boolean =>
  noticesOn(node).some(({ action, drained }) => action === "drain" && !drained);

/** A drain asks its watch only whether a pod is still there. */
const identityOf = ({ metadata: { name, namespace, uid, resourceVersion } }: Pod): Pod => ({
  metadata: { name, namespace, uid, resourceVersion },
});

function sharedWatch<T extends KubeObject>(
  { kube, cache }: ReplicaContext,
  signal: AbortSignal,
  kind: Resource<T>,
  trim?: (object: T) => T,
): () => Informer<T> | undefined {
  let asked: number[] = [];
  let shared: Informer<T> | undefined;
  const runWhileNeeded = async (informer: Informer<T>): Promise<void> => {
    const scope = childController(signal);
    void informer.run(scope.signal);
    do await sleep(LINGER_MS, signal);
    while (!signal.aborted && cache.nodes.list().some(isBeingDrained));
    scope.abort();
    shared = undefined;
  };
  return () => {
    if (shared) return shared;
    asked = [...asked.filter((at) => performance.now() - at < MINUTE), performance.now()];
    if (asked.length <= SHARE_ABOVE) return undefined;
    // The drains' own calls report an outage.
    shared = new Informer(kube, kind, { log: silentLog, trim });
    void runWhileNeeded(shared);
    return shared;
  };
}

const ifCurrent = <T extends { state: string }>(informer: T | undefined): T | undefined =>
  informer?.state === "current" ? informer : undefined;

/** Where the controller watches the whole cluster anyway, and that works, every drain shares those watches. */
export function drainCaches(replica: ReplicaContext, signal: AbortSignal): Caches {
  const { cache } = replica;
  const sharedPods = sharedWatch(replica, signal, PODS, identityOf);
  const sharedBudgets = sharedWatch(replica, signal, BUDGETS);
  return {
    nodes: cache.nodes,
    get pods() {
      return ifCurrent(cache.workloadsIfWatched?.pods) ?? sharedPods();
    },
    get budgets() {
      return ifCurrent(cache.workloadsIfWatched?.budgets) ?? sharedBudgets();
    },
  };
}
