import { isHandedOver, patchHandBack, patchHandOver } from "../../cluster/hand-over.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { NODES } from "../../kube/resources.ts";
import { eachOf } from "../../runtime/collections.ts";
import { isBehind } from "./drains.ts";
import type { Pass } from "../nodegroup/pass.ts";

/** A parked Node keeps cluster-autoscaler's taint, which stops it from counting as an unready node. */
function changeFor({ state, removal }: Machine, lettingGo: boolean): typeof patchHandOver | undefined {
  if (lettingGo) return removal?.step === "sent" ? undefined : patchHandBack;
  if (removal) return removal.reason === "Autoscaler" ? patchHandOver : undefined;
  return state === "running" ? patchHandBack : undefined;
}

/** Keeps closed each Node that cluster-autoscaler has handed over, and opens each that is back in service. */
export async function followHandOvers(pass: Pass, lettingGo = false): Promise<void> {
  const { kube, cache, signal, dryRun } = pass.term;
  const due = pass.machines.flatMap((machine) => {
    const { node } = machine;
    const change = changeFor(machine, lettingGo);
    if (!node || !change) return [];
    // Letting go has no next pass, and the cache may still show the drain that it has just withdrawn.
    return (lettingGo ? isHandedOver(node) : change(node)) ? { name: node.metadata.name, change } : [];
  });
  if (due.length === 0 || dryRun) return;
  if (await isBehind(pass)) return pass.againIn(0);
  await eachOf(due, 10, async ({ name, change }) => {
    cache.nodes.observe(await kube.update(NODES, name, change, { signal }));
  });
}
