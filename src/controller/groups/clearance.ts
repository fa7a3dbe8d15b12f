import type { Node, Pod } from "../../api/objects.ts";
import { hasLiveWorkload, isStranded, isWorkload } from "../../api/pods.ts";
import { isNodeReady, isParked, type Machine } from "../../inventory/inventory.ts";
import { NODES, PODS } from "../../kube/resources.ts";
import { eachOf } from "../../runtime/collections.ts";
import type { Term } from "../context.ts";

function isSafeToStop(machine: Machine, node: Node | undefined, pods: readonly Pod[], now: number): boolean {
  if (machine.state === "stopped") return true;
  if (!node || !isNodeReady(node)) return pods.filter(isWorkload).every(isStranded);
  return (node.spec?.unschedulable === true || isParked(node)) && !hasLiveWorkload(pods, now);
}

export async function freshPodsOn({ kube, signal }: Term, node: string): Promise<Pod[]> {
  return kube.list(PODS, { fieldSelector: `spec.nodeName=${node}`, signal });
}

/** The last look before a machine is stopped. It reads past the cache. */
export async function isClear(term: Term, machine: Machine): Promise<boolean> {
  // Without a current list of Nodes, a machine that seems to have none may have one.
  if (!machine.node) return term.cache.nodes.state === "current";
  const { name } = machine.node.metadata;
  const node = await term.kube.get(NODES, name, { signal: term.signal });
  return isSafeToStop(machine, node, await freshPodsOn(term, name), term.clock.now());
}

const AT_ONCE = 50;

export async function clearToGo(term: Term, machines: readonly Machine[]): Promise<Machine[]> {
  const drained = machines.filter(({ removal }) => removal?.step === "drained");
  const clear: Machine[] = [];
  await eachOf(drained, 10, async (machine) => {
    if (clear.length < AT_ONCE && (await isClear(term, machine))) clear.push(machine);
  });
  return clear;
}
