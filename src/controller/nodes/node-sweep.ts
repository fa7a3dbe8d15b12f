// Deletes the Nodes of machines that are off.

import { MACHINE_OFF_TAINT } from "../../api/marks.ts";
import type { Event } from "../../api/node-group.ts";
import { type Node, type Pod, type Taint, taintOf } from "../../api/objects.ts";
import { isWorkload } from "../../api/pods.ts";
import { parseProviderId } from "../../api/provider-id.ts";
import { type ClusterAccess, freshPodsOn } from "../../cluster/stop-check.ts";
import type { Power } from "../../inventory/cloud-group.ts";
import { isNodeReady, type Machine, nameOf, readyCondition } from "../../inventory/inventory.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { NODES, PODS } from "../../kube/resources.ts";
import type { Plan, Provider } from "../../providers/provider.ts";
import { eachOf } from "../../runtime/collections.ts";
import { kubeTime, MINUTE, SECOND } from "../../runtime/time.ts";

const PER_RECONCILE = 100;
const DETACH_MS = 2 * MINUTE;

/** A running or hibernated kubelet never registers again, so in those pools the Node stays. */
const seemsOff = ({ state, shutDown, unread }: Machine): boolean =>
  !unread && (state === "gone" || state === "stopped" || shutDown === true);

/** Every reading of the cloud can lag. A Node that turned Ready after its machine stopped shows that it runs again. */
export const hasRestarted = ({ state, since, node }: Machine): boolean =>
  state !== "gone" &&
  since !== undefined &&
  isNodeReady(node) &&
  Date.parse(readyCondition(node).lastTransitionTime ?? "") > since;

/** Without a providerID, a Ready Node may be that of a new machine that has taken its name. */
const mayBeReused = (node: Node): boolean => !parseProviderId(node.spec?.providerID) && isNodeReady(node);

interface NodeAndPods {
  node: Node;
  pods: Pod[];
}

/** Read these before asking the cloud: whatever a restarted machine adds afterwards is then left alone. */
async function readNodeAndPods(cluster: ClusterAccess, name: string): Promise<NodeAndPods | undefined> {
  const node = await cluster.kube.get(NODES, name, { signal: cluster.signal });
  return node && { node, pods: await freshPodsOn(cluster, name) };
}

const outOfService = (node: Node): Taint | undefined => taintOf(node, MACHINE_OFF_TAINT.key);

/** Frees the volumes, and keeps the pods' successors off a Node that may still look Ready. */
async function takeOutOfService({ kube, signal, clock }: ClusterAccess, node: Node): Promise<Node> {
  if (outOfService(node)) return node;
  const { name, resourceVersion } = node.metadata;
  const added = { ...MACHINE_OFF_TAINT, timeAdded: kubeTime(clock.now()) };
  const patch = { metadata: { resourceVersion }, spec: { taints: [...(node.spec?.taints ?? []), added] } };
  return kube.patch(NODES, name, patch, { signal });
}

const hasVolumes = ({ status }: Node): boolean => Boolean(status?.volumesAttached?.length);

/** True while attached volumes are worth waiting for. */
const isDetaching = (node: Node, now: number): boolean =>
  hasVolumes(node) && now - Date.parse(outOfService(node)?.timeAdded ?? "") < DETACH_MS;

const deletePods = ({ kube, signal }: ClusterAccess, pods: Pod[]): Promise<void> =>
  eachOf(pods, 10, ({ metadata }) =>
    kube.delete(PODS, metadata, { preconditions: { uid: metadata.uid }, gracePeriodSeconds: 0, signal }),
  );

const isOff = (power: Power | undefined): boolean => power === "stopped" || power === "gone";

/** Deletes the pods, frees the volumes, then deletes the Node. False if it must be tried again. */
async function deleteNode(cluster: ClusterAccess, { node: found, pods }: NodeAndPods): Promise<boolean> {
  const { kube, signal } = cluster;
  try {
    const node = pods.some(isWorkload) || hasVolumes(found) ? await takeOutOfService(cluster, found) : found;
    await deletePods(cluster, pods);
    if (isDetaching(node, cluster.clock.now())) return false;
    const { name, uid, resourceVersion } = node.metadata;
    await kube.delete(NODES, name, { preconditions: { uid, resourceVersion }, signal });
    return true;
  } catch (error) {
    if (isConflict(error) || isNotFound(error)) return false;
    throw error;
  }
}

/** `power` is what the cloud said of each machine that it was asked about. */
export async function sweepNodes(
  cluster: ClusterAccess,
  provider: Provider,
  machines: readonly Machine[],
): Promise<Plan & { power: Map<string, Power> }> {
  const candidates = machines
    .filter((one) => one.node && seemsOff(one) && !hasRestarted(one) && !mayBeReused(one.node))
    .slice(0, PER_RECONCILE);
  if (candidates.length === 0) return { power: new Map() };
  const latest = new Map<Machine, NodeAndPods>();
  await eachOf(candidates, 10, async (machine) => {
    const found = await readNodeAndPods(cluster, nameOf(machine));
    if (found && found.node.metadata.uid === machine.node?.metadata.uid) latest.set(machine, found);
  });
  const power = await provider.power(candidates);
  const off = [...latest].filter(([{ id }]) => isOff(power.get(id)));
  const events: Event[] = [];
  await eachOf(off, 10, async ([{ id }, found]) => {
    const message = `Deleted Node ${found.node.metadata.name}: its machine ${id} is ${power.get(id)}.`;
    if (await deleteNode(cluster, found)) events.push({ reason: "NodeDeleted", message });
  });
  return { power, events, requeueAfterMs: events.length < off.length ? SECOND / 2 : undefined };
}

/** Someone else can delete a dead machine's Node before we do, and Kubernetes then leaves its pods for a minute. */
export async function deleteOrphanedPods(
  cluster: ClusterAccess,
  node: Node,
  provider: Pick<Provider, "power">,
): Promise<void> {
  const { providerID: providerId = "" } = node.spec ?? {};
  const { id, zone = "" } = parseProviderId(providerId) ?? {};
  const pods = await freshPodsOn(cluster, node.metadata.name);
  if (!id || !pods.some(isWorkload)) return;
  const power = await provider.power([{ id, providerId, zone, state: "gone", cloudState: "gone" }]);
  // Another machine may have taken the Node's name.
  if (
    isOff(power.get(id)) &&
    !(await cluster.kube.get(NODES, node.metadata.name, { signal: cluster.signal }))
  )
    await deletePods(cluster, pods);
}
