// A volume stays locked to a dead VM's Node for six minutes, unless the Node is out of service as its pods go.

import { MACHINE_OFF_TAINT } from "../../../api/marks.ts";
import { type Node, taintOf } from "../../../api/objects.ts";
import { isWorkload } from "../../../api/pods.ts";
import { isForbidden } from "../../../kube/errors.ts";
import { NODES, PODS } from "../../../kube/resources.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { SECOND } from "../../../runtime/time.ts";
import { vmRefOf } from "../client/resources.ts";
import { isPoweredDown, takeOutOfService } from "../vms/out-of-service.ts";
import type { Machine } from "./objects.ts";
import type { ReplaceDeps } from "./replace.ts";

/** Kubernetes starts a detach within a second of its pod's end. The replacement waits too, so this is short. */
const DETACH_MS = 20 * SECOND;

async function clearNode(machine: Machine, deps: ReplaceDeps): Promise<Node | undefined> {
  const { kube, compute, clock, signal } = deps;
  const [ref, name] = [vmRefOf(machine.spec.providerID), machine.status?.nodeRef?.name];
  // Both are read before the VM, so that whatever a restarted VM adds is left alone.
  const node = name ? await kube.get(NODES, name, { signal }) : undefined;
  if (!ref || !node || node.spec?.providerID !== machine.spec.providerID) return undefined;
  const pods = await kube.list(PODS, { fieldSelector: `spec.nodeName=${name}`, signal });
  if (!isPoweredDown(await compute.getVm(ref, signal))) return undefined;
  const tainted = await takeOutOfService(deps, node, clock.now());
  await eachOf(pods.filter(isWorkload), 10, ({ metadata }) =>
    kube.delete(PODS, metadata, { preconditions: { uid: metadata.uid }, gracePeriodSeconds: 0, signal }),
  );
  return tainted;
}

/** False while the Machine should stay: its Node would go with it, and the taint with the Node. */
export async function freeVolumes(machine: Machine, deps: ReplaceDeps): Promise<boolean> {
  if (deps.kube.dryRun) return true;
  try {
    const node = await clearNode(machine, deps);
    if (!node?.status?.volumesAttached?.length) return true;
    const since = Date.parse(taintOf(node, MACHINE_OFF_TAINT.key)?.timeAdded ?? "");
    return !(deps.clock.now() - since < DETACH_MS);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    const advice = "Allow patch on nodes, and list and delete on pods";
    deps.log.warn(
      { error },
      `The volumes of Machine ${machine.metadata.name} may stay locked for 6 minutes. ${advice}`,
    );
    return true;
  }
}
