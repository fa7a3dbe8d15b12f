import type { Pod } from "../api/objects.ts";
import { type Machine, nodeOf } from "../inventory/inventory.ts";
import type { KubeClient } from "../kube/client.ts";
import { NODES, PODS } from "../kube/resources.ts";
import { isDrained } from "../ledger/ledger.ts";
import { eachOf } from "../runtime/collections.ts";
import type { Clock } from "../runtime/time.ts";
import type { ClusterCache } from "./cluster-cache.ts";
import { isSafeToStop } from "./evidence.ts";

export interface ClusterAccess {
  kube: KubeClient;
  cache: ClusterCache;
  clock: Clock;
  signal: AbortSignal;
}

export async function freshPodsOn({ kube, signal }: ClusterAccess, node: string): Promise<Pod[]> {
  return kube.list(PODS, { fieldSelector: `spec.nodeName=${node}`, signal });
}

/** A kubelet runs a deleted Node's pods until Kubernetes deletes them too. */
function podsOfDeletedNodes({ cache }: ClusterAccess): Pod[] {
  const pods = cache.workloadsIfWatched?.pods.list() ?? [];
  return pods.filter(({ spec }) => spec?.nodeName && !cache.nodes.get(spec.nodeName));
}

/** The last check before any call that can stop a machine. It reads past the cache. */
export async function confirmSafeToStop(cluster: ClusterAccess, machine: Machine): Promise<boolean> {
  const { cache, kube, clock, signal } = cluster;
  // Without a current list of Nodes, a machine that seems to have none may have one.
  if (cache.nodes.state !== "current") return false;
  const name = (nodeOf(machine, cache) ?? machine.node)?.metadata.name;
  if (name === undefined) {
    // Nothing records whether a machine that the cloud is removing had a Node.
    const pods = machine.nodeDeleted || machine.state === "leaving" ? podsOfDeletedNodes(cluster) : [];
    return isSafeToStop(machine, { node: undefined, pods, now: clock.now() });
  }
  const node = await kube.get(NODES, name, { signal });
  return isSafeToStop(machine, { node, pods: await freshPodsOn(cluster, name), now: clock.now() });
}

/** About as many as one reconcile removes. The rest wait for the next. */
const BATCH = 50;

export async function confirmDrained(
  cluster: ClusterAccess,
  machines: readonly Machine[],
): Promise<Machine[]> {
  const drained = machines.filter(({ removal }) => removal && isDrained(removal));
  const confirmed: Machine[] = [];
  await eachOf(drained, 10, async (machine) => {
    if (confirmed.length < BATCH && (await confirmSafeToStop(cluster, machine))) confirmed.push(machine);
  });
  return confirmed;
}
