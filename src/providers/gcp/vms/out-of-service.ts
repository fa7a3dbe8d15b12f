import { MACHINE_OFF_TAINT } from "../../../api/marks.ts";
import { type Node, type Taint, taintOf } from "../../../api/objects.ts";
import type { KubeClient } from "../../../kube/client.ts";
import { NODES } from "../../../kube/resources.ts";
import { kubeTime } from "../../../runtime/time.ts";
import type { Vm } from "../client/resources.ts";

interface Writer {
  kube: KubeClient;
  signal: AbortSignal;
}

/** Nothing of it can write to a disk again. A suspended VM can, once it resumes. Undefined is a deleted VM. */
export const isPoweredDown = (vm: Vm | undefined): boolean =>
  !vm || vm.status === "TERMINATED" || vm.status === "STOPPED";

export const isOurOffTaint = ({ key, value }: Taint): boolean =>
  key === MACHINE_OFF_TAINT.key && value === MACHINE_OFF_TAINT.value;

function setTaints({ kube, signal }: Writer, { metadata }: Node, taints: Taint[]): Promise<Node> {
  const { name, resourceVersion } = metadata;
  return kube.patch(NODES, name, { metadata: { resourceVersion }, spec: { taints } }, { signal });
}

/** Frees the Node's volumes and pods. Read `node` before the VM: this is refused if its kubelet has since reported. */
export async function takeOutOfService(writer: Writer, node: Node, now: number): Promise<Node> {
  if (taintOf(node, MACHINE_OFF_TAINT.key)) return node;
  const added = { ...MACHINE_OFF_TAINT, timeAdded: kubeTime(now) };
  return setTaints(writer, node, [...(node.spec?.taints ?? []), added]);
}

export function returnToService(writer: Writer, node: Node): Promise<Node> {
  return setTaints(writer, node, node.spec?.taints?.filter((taint) => !isOurOffTaint(taint)) ?? []);
}
