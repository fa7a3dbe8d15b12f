// The marks on a Node that cluster-autoscaler has drained and handed to us. It expects the Node to vanish, so
// it never takes its own taints and cordon off again. Each patch lists every taint: send it with the resourceVersion.

import { TAINTS } from "../api/marks.ts";
import { type Node, taintOf } from "../api/objects.ts";
import { noticesOn } from "../api/retirement.ts";
import type { Patch } from "../kube/client.ts";

const LIFTED: ReadonlySet<string> = new Set([
  TAINTS.removing,
  "ToBeDeletedByClusterAutoscaler",
  "DeletionCandidateOfClusterAutoscaler",
]);

export const isHandedOver = (node: Node): boolean => taintOf(node, TAINTS.removing) !== undefined;

/** Our taint, and the cordon, which cluster-autoscaler lifts if it restarts. */
export function patchHandOver(node: Node): Patch | undefined {
  const { taints = [], unschedulable } = node.spec ?? {};
  if (isHandedOver(node)) return unschedulable ? undefined : { spec: { unschedulable: true } };
  return {
    spec: { unschedulable: true, taints: [...taints, { key: TAINTS.removing, effect: "NoSchedule" }] },
  };
}

/** Opens a Node that is kept after all. It waits for any retirement to end, as that counts on the cordon. */
export function patchHandBack(node: Node): Patch | undefined {
  if (!isHandedOver(node) || noticesOn(node).length > 0) return undefined;
  return { spec: { unschedulable: null, taints: node.spec?.taints?.filter(({ key }) => !LIFTED.has(key)) } };
}
