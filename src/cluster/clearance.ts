import type { Pod } from "../api/objects.ts";
import { isSafeToStop } from "./evidence.ts";
import { type Machine, nodeOf } from "../inventory/inventory.ts";
import { NODES, PODS } from "../kube/resources.ts";
import { eachOf } from "../runtime/collections.ts";
import type { LeaderContext } from "../providers/context.ts";

export async function freshPodsOn({ kube, signal }: LeaderContext, node: string): Promise<Pod[]> {
  return kube.list(PODS, { fieldSelector: `spec.nodeName=${node}`, signal });
}

/** A kubelet runs a deleted Node's pods until Kubernetes deletes them too. */
function podsOfDeletedNodes({ cache }: LeaderContext): Pod[] {
  const pods = cache.workloadsIfWatched?.pods.list() ?? [];
  return pods.filter(({ spec }) => spec?.nodeName && !cache.nodes.get(spec.nodeName));
}

/** The last look before any call that can stop a machine. It reads past the cache. */
export async function isClear(term: LeaderContext, machine: Machine): Promise<boolean> {
  const { cache, kube, clock, signal } = term;
  // Without a current list of Nodes, a machine that seems to have none may have one.
  if (cache.nodes.state !== "current") return false;
  const name = (nodeOf(machine, cache) ?? machine.node)?.metadata.name;
  if (name === undefined) {
    const pods = machine.nodeDeleted ? podsOfDeletedNodes(term) : [];
    return isSafeToStop(machine, { node: undefined, pods, now: clock.now() });
  }
  const node = await kube.get(NODES, name, { signal });
  return isSafeToStop(machine, { node, pods: await freshPodsOn(term, name), now: clock.now() });
}

const AT_ONCE = 50;

export async function clearToGo(term: LeaderContext, machines: readonly Machine[]): Promise<Machine[]> {
  const drained = machines.filter(({ removal }) => removal?.step === "drained");
  const clear: Machine[] = [];
  await eachOf(drained, 10, async (machine) => {
    if (clear.length < AT_ONCE && (await isClear(term, machine))) clear.push(machine);
  });
  return clear;
}
