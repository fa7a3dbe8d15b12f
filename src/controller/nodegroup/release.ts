// `nodetide release`: undoes nodetide's changes to groups and Nodes, with no controller running. Safe to repeat.

import { FINALIZER, LABELS } from "../../api/marks.ts";
import { type CloudMachine, cloudOf, type NodeGroup } from "../../api/node-group.ts";
import { keyOf, type Node } from "../../api/objects.ts";
import { isWorkload } from "../../api/pods.ts";
import { machineKey } from "../../api/provider-id.ts";
import { patchHandBack } from "../../cluster/hand-over.ts";
import { isParked } from "../../inventory/inventory.ts";
import type { KubeClient, Patch } from "../../kube/client.ts";
import { NODE_GROUPS, NODES, PODS } from "../../kube/resources.ts";
import type { CloudRelease } from "../../providers/cloud.ts";
import type { PerCloud } from "../../providers/index.ts";
import { eachOf } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { count, someOf } from "../../runtime/words.ts";
import { removeMarks } from "../../termination/marks.ts";
import { describeOpenPool, patchGroupMarks } from "../nodes/node-marks.ts";
import { listReleased, restore } from "../nodes/released-pods.ts";

export interface Release {
  kube: KubeClient;
  clouds: PerCloud<CloudRelease>;
  /** Epoch milliseconds. */
  giveUpAt: number;
  say(subject: string, line: string): void;
}

const groupOf = (node: Node): string | undefined => node.metadata.labels?.[LABELS.nodeGroup];

/** The group's label stays, because pods may select on it. */
const UNDO_PATCHES: ((node: Node) => Patch | undefined)[] = [
  (node) => removeMarks(node),
  patchHandBack,
  (node) => patchGroupMarks(node, { group: groupOf(node) }),
];

export function nodesOf({ metadata, status }: NodeGroup, nodes: readonly Node[]): Node[] {
  const listed = new Set(status?.machines?.map(({ providerId }) => machineKey(providerId)));
  return nodes.filter(
    (node) => groupOf(node) === metadata.name || listed.has(machineKey(node.spec?.providerID)),
  );
}

async function restorePods({ kube, say }: Release, nodes: readonly Node[]): Promise<void> {
  const names = new Set(nodes.map(({ metadata }) => metadata.name));
  const pods = (await listReleased(kube)).filter(
    ({ metadata, spec }) => !metadata.deletionTimestamp && names.has(spec?.nodeName ?? ""),
  );
  await eachOf(pods, 10, (pod) => restore(kube, pod));
  if (pods.length > 0)
    say(
      "pods",
      `Restored the pod-template-hash label of ${count(pods.length, "pod")}: ${someOf(pods.map(keyOf))}.`,
    );
}

export async function releaseNodes(release: Release, nodes: readonly Node[]): Promise<void> {
  const { kube, say } = release;
  const marked = nodes.filter((node) => UNDO_PATCHES.some((patch) => patch(node)));
  await eachOf(marked, 10, async ({ metadata }) => {
    for (const patch of UNDO_PATCHES) await kube.update(NODES, metadata.name, patch);
  });
  if (marked.length > 0) {
    const names = someOf(marked.map(({ metadata }) => metadata.name));
    say("nodes", `Removed nodetide's marks from ${count(marked.length, "Node")}: ${names}.`);
  }
  const parked = marked.filter(isParked);
  if (parked.length > 0) say("nodes", describeOpenPool(parked));
  await restorePods(release, nodes);
}

/** False where the cloud has no such group. */
async function releaseInCloud(release: Release, group: NodeGroup, nodes: readonly Node[]): Promise<boolean> {
  const { kube, clouds, giveUpAt } = release;
  const say = (line: string): void => release.say(group.metadata.name, line);
  const nodeOf = ({ id }: CloudMachine): Node | undefined =>
    nodes.find(({ spec }) => machineKey(spec?.providerID) === id);
  const hasWorkloads = async (machine: CloudMachine): Promise<boolean> => {
    const name = nodeOf(machine)?.metadata.name;
    return (
      name !== undefined &&
      (await kube.list(PODS, { fieldSelector: `spec.nodeName=${name}` })).some(isWorkload)
    );
  };
  const hasNode = (machine: CloudMachine): boolean => nodeOf(machine) !== undefined;
  return clouds[cloudOf(group)](group, { giveUpAt, dryRun: kube.dryRun, hasNode, hasWorkloads, say });
}

/** False where it failed. `status.held` and the finalizer then stay for another try. */
export async function releaseGroup(
  release: Release,
  group: NodeGroup,
  nodes: readonly Node[],
): Promise<boolean> {
  const { kube, say } = release;
  const { name } = group.metadata;
  const withoutFinalizer = ({ metadata: { finalizers = [] } }: NodeGroup): Patch | undefined =>
    finalizers.includes(FINALIZER)
      ? { metadata: { finalizers: finalizers.filter((one) => one !== FINALIZER) } }
      : undefined;
  try {
    if (await releaseInCloud(release, group, nodes)) {
      // Without the ledger, a controller that returns does not resume the removals that were under way.
      const withoutLedger = ({ status }: NodeGroup): Patch | undefined =>
        status && { status: { held: null, ledger: null, releasedRenewal: status.ledger?.renewal } };
      await kube.update(NODE_GROUPS, name, withoutLedger, { subresource: "status" });
    }
    await kube.update(NODE_GROUPS, name, withoutFinalizer);
    say(name, "Released. Its machines keep running.");
    return true;
  } catch (error) {
    say(name, `Not released: ${messageOf(error)}`);
    return false;
  }
}
