import type { Node, Pod } from "../api/objects.ts";
import { isDaemonSetPod } from "../api/pods.ts";
import { AUTOSCALER_PREFIX, DO_NOT_DISRUPT } from "./annotations.ts";
import { declaredBy, hasOwnUsersOnHostNetwork, restartsAll } from "./features.ts";
import { BoundedCache, remember } from "./memo.ts";
import { containerRequests, podRequests } from "./resize.ts";
import type { Container, PodSpec } from "./resources.ts";

type PodVolume = NonNullable<PodSpec["volumes"]>[number];
type PodCondition = NonNullable<NonNullable<Pod["status"]>["conditions"]>[number];

const pool = new BoundedCache<unknown>();

/** Replicas repeat most of their fields, so equal values are held once. */
function shared<Value>(value: Value): Value {
  return value === undefined ? value : (remember(pool, JSON.stringify(value), () => value) as Value);
}

const some = <Item>(items: Item[] | undefined): Item[] | undefined => (items?.length ? items : undefined);

function trimContainer(container: Container, pod: Pod): Container {
  const { name, ports, restartPolicy } = container;
  const requests = containerRequests(container, pod);
  return {
    name,
    restartPolicy,
    restartPolicyRules: restartsAll(container) ? container.restartPolicyRules : undefined,
    resources: requests && { requests },
    ports: some(ports?.filter((port) => port.hostPort)),
  };
}

/** Volumes that any node can supply afresh. */
const PORTABLE = ["projected", "configMap", "secret", "downwardAPI", "image", "nfs"] as const;

function trimVolume(volume: PodVolume): PodVolume[] {
  if (PORTABLE.some((kind) => volume[kind])) return [];
  return [volume.ephemeral ? { name: volume.name, ephemeral: {} } : volume];
}

function required<Rule>(rules?: { requiredDuringSchedulingIgnoredDuringExecution?: Rule }) {
  const rule = rules?.requiredDuringSchedulingIgnoredDuringExecution;
  return rule && { requiredDuringSchedulingIgnoredDuringExecution: rule };
}

/** Hard constraints only. */
function trimAffinity(pod: Pod): PodSpec["affinity"] {
  const affinity = pod.spec?.affinity;
  if (!affinity) return undefined;
  return {
    // A DaemonSet's pod names its node here, and never moves.
    nodeAffinity: isDaemonSetPod(pod) ? undefined : required(affinity.nodeAffinity),
    podAffinity: required(affinity.podAffinity),
    podAntiAffinity: required(affinity.podAntiAffinity),
  };
}

/** The fields that decide where a pod may run, but for its volumes. Equal for replicas. */
export function placementSpec(pod: Pod): PodSpec {
  const spec = pod.spec ?? { containers: [] };
  return {
    containers: (spec.containers ?? []).map((each) => trimContainer(each, pod)),
    initContainers: spec.initContainers?.map((each) => trimContainer(each, pod)),
    resources: spec.resources?.requests && { requests: podRequests(pod) },
    hostNetwork: hasOwnUsersOnHostNetwork(spec) || undefined,
    hostUsers: hasOwnUsersOnHostNetwork(spec) ? false : undefined,
    overhead: spec.overhead,
    priority: spec.priority,
    schedulerName: spec.schedulerName,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    affinity: trimAffinity(pod),
    topologySpreadConstraints: some(
      spec.topologySpreadConstraints?.filter((each) => each.whenUnsatisfiable !== "ScheduleAnyway"),
    ),
    resourceClaims: some(spec.resourceClaims?.map(({ name }) => ({ name }))),
  };
}

/** Whether two pods hold the very same objects in all that `placementSpec` reads, as trimmed replicas do. */
export const arePlacedAlike = ({ metadata: one, spec: a }: Pod, { metadata: other, spec: b }: Pod): boolean =>
  one.namespace === other.namespace &&
  one.ownerReferences === other.ownerReferences &&
  one.annotations === other.annotations &&
  a?.containers === b?.containers &&
  a?.initContainers === b?.initContainers &&
  a?.resources === b?.resources &&
  a?.overhead === b?.overhead &&
  a?.hostNetwork === b?.hostNetwork &&
  a?.hostUsers === b?.hostUsers &&
  a?.priority === b?.priority &&
  a?.schedulerName === b?.schedulerName &&
  a?.nodeSelector === b?.nodeSelector &&
  a?.tolerations === b?.tolerations &&
  a?.affinity === b?.affinity &&
  a?.topologySpreadConstraints === b?.topologySpreadConstraints &&
  a?.resourceClaims === b?.resourceClaims;

function trimAnnotations(annotations: Record<string, string> = {}): Record<string, string> | undefined {
  const kept = Object.entries(annotations).filter(
    ([key]) =>
      key.startsWith(AUTOSCALER_PREFIX) || key === DO_NOT_DISRUPT || key === "kubernetes.io/config.mirror",
  );
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function trimSpec(pod: Pod): PodSpec {
  const own = placementSpec(pod);
  const spec = shared(own);
  // Most workloads have the same ones.
  if (spec === own) spec.tolerations = shared(spec.tolerations);
  // Spelled out, because an object built by spreading takes more memory.
  const trimmed = {
    containers: spec.containers,
    initContainers: spec.initContainers,
    resources: spec.resources,
    overhead: spec.overhead,
    priority: spec.priority,
    schedulerName: spec.schedulerName,
    nodeSelector: spec.nodeSelector,
    tolerations: spec.tolerations,
    affinity: spec.affinity,
    topologySpreadConstraints: spec.topologySpreadConstraints,
    resourceClaims: spec.resourceClaims,
    volumes: shared(some(pod.spec?.volumes?.flatMap(trimVolume))),
    schedulingGates: pod.spec?.schedulingGates,
    nodeName: shared(pod.spec?.nodeName),
    priorityClassName: shared(pod.spec?.priorityClassName),
    terminationGracePeriodSeconds: pod.spec?.terminationGracePeriodSeconds,
  };
  return spec.hostNetwork ? { ...trimmed, hostNetwork: true, hostUsers: false } : trimmed;
}

function trimCondition({ type, status, reason, lastTransitionTime }: PodCondition): PodCondition[] {
  if (type === "Ready") return [status === "True" ? { type, status } : { type, status, lastTransitionTime }];
  return type === "PodScheduled" && status !== "True" ? [{ type, status, reason }] : [];
}

/** Keeps only the fields in use. Parts of the result are shared between pods: never change it. */
export function trimPod(pod: Pod): Pod {
  const { metadata, status } = pod;
  return {
    metadata: {
      name: metadata.name,
      namespace: shared(metadata.namespace),
      uid: metadata.uid,
      resourceVersion: metadata.resourceVersion,
      creationTimestamp: metadata.creationTimestamp,
      deletionTimestamp: metadata.deletionTimestamp,
      labels: shared(metadata.labels),
      annotations: shared(trimAnnotations(metadata.annotations)),
      ownerReferences: shared(metadata.ownerReferences),
    },
    spec: trimSpec(pod),
    status: shared({
      phase: status?.phase,
      nominatedNodeName: status?.nominatedNodeName,
      extendedResourceClaimStatus: status?.extendedResourceClaimStatus,
      startTime: metadata.annotations?.[DO_NOT_DISRUPT] ? status?.startTime : undefined,
      conditions: some(status?.conditions?.flatMap(trimCondition)),
    }),
  };
}

export function trimNode(node: Node): Node {
  const { managedFields: _, ...metadata } = node.metadata;
  const { addresses, conditions, capacity, allocatable, nodeInfo, volumesAttached } = node.status ?? {};
  const identity = nodeInfo && {
    bootID: nodeInfo.bootID,
    machineID: nodeInfo.machineID,
    systemUUID: nodeInfo.systemUUID,
  };
  const status = {
    addresses,
    conditions,
    capacity,
    allocatable,
    volumesAttached,
    declaredFeatures: shared(declaredBy(node)),
    nodeInfo: identity as typeof nodeInfo,
  };
  return { metadata, spec: node.spec, status };
}
