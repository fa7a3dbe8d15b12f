// The taint and cordon of a Node that cluster-autoscaler has drained and handed to us. It expects the Node to vanish, so
// it never takes its own taints and cordon off again. Each patch lists every taint: send it with the resourceVersion.

import { TAINTS } from "../api/marks.ts";
import { type Node, taintOf } from "../api/objects.ts";
import { noticesOn } from "../api/termination.ts";
import type { Patch } from "../kube/client.ts";

const TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler";

const REMOVED: ReadonlySet<string> = new Set([
  TAINTS.removing,
  TO_BE_DELETED,
  "DeletionCandidateOfClusterAutoscaler",
]);

export const isHandedOver = (node: Node): boolean => taintOf(node, TAINTS.removing) !== undefined;

/** The value of our taint on a Node that someone else had cordoned. */
const CORDONED = "cordoned";

/** cluster-autoscaler taints and cordons in one write, and Kubernetes then appends the cordon's own taint. */
function wasCordonedBefore({ spec }: Node): boolean {
  const { taints = [], unschedulable = false } = spec ?? {};
  const [cordon = -1, autoscaler = -1] = ["node.kubernetes.io/unschedulable", TO_BE_DELETED].map((wanted) =>
    taints.findIndex(({ key }) => key === wanted),
  );
  return unschedulable && (autoscaler < 0 || (cordon >= 0 && cordon < autoscaler));
}

/** Our taint, and the cordon, which cluster-autoscaler undoes if it restarts. */
export function patchHandOver(node: Node): Patch | undefined {
  const { taints = [], unschedulable } = node.spec ?? {};
  if (isHandedOver(node)) return unschedulable ? undefined : { spec: { unschedulable: true } };
  const taint = {
    key: TAINTS.removing,
    value: wasCordonedBefore(node) ? CORDONED : undefined,
    effect: "NoSchedule",
  };
  return { spec: { unschedulable: true, taints: [...taints, taint] } };
}

/** Uncordons a Node that is kept after all, once no drain needs the cordon. */
export function patchHandBack(node: Node): Patch | undefined {
  if (!isHandedOver(node) || noticesOn(node).length > 0) return undefined;
  const unschedulable = taintOf(node, TAINTS.removing)?.value === CORDONED ? undefined : null;
  return { spec: { unschedulable, taints: node.spec?.taints?.filter(({ key }) => !REMOVED.has(key)) } };
}
