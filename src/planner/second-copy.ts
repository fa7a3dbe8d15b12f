// Whether a pod's successor may start, and can, while the pod itself still runs.

import {
  type Budget,
  type Deployment,
  keyOf,
  type Pod,
  type Service,
  type VolumeClaim,
} from "../api/objects.ts";
import { TEMPLATE_HASH } from "../api/released-pod.ts";
import { Cluster } from "./cluster.ts";
import { leftWithoutNode } from "./displaced.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf } from "./queue.ts";
import type { Snapshot } from "./types.ts";

type PodVolume = NonNullable<NonNullable<Pod["spec"]>["volumes"]>[number];

export interface Surroundings {
  deployment: Deployment;
  /** Those that cover the pod. */
  budgets: readonly Budget[];
  /** Those of its namespace. */
  services: readonly Service[];
  claimOf(key: string): VolumeClaim | undefined;
}

/** Each pod gets its own, or any number of nodes can share one. Every other kind is a disk. */
const SHAREABLE = [
  ...["emptyDir", "ephemeral", "hostPath", "csi", "projected", "configMap", "secret", "downwardAPI", "image"],
  ...["nfs", "azureFile", "cephfs", "glusterfs"],
];

function isSingleNode(volume: PodVolume, pod: Pod, { claimOf }: Surroundings): boolean {
  const name = volume.persistentVolumeClaim?.claimName;
  if (!name) return !SHAREABLE.some((kind) => kind in volume);
  const modes = claimOf(`${pod.metadata.namespace}/${name}`)?.spec?.accessModes ?? [];
  // A disk that many nodes may read is still attached to one node alone for writing.
  const isOnlyRead = modes.every((mode) => mode === "ReadOnlyMany") || volume.persistentVolumeClaim?.readOnly;
  return !(modes.includes("ReadWriteMany") || (modes.includes("ReadOnlyMany") && isOnlyRead));
}

const isZero = (amount: number | string | undefined): boolean => Number.parseInt(String(amount), 10) === 0;

/** It forbids every eviction at any size, which means "do not disturb". */
const forbidsAll = ({ spec }: Budget): boolean =>
  isZero(spec?.maxUnavailable) || spec?.minAvailable === "100%";

const selectsByHash = ({ spec }: Budget): boolean =>
  spec?.selector?.matchLabels?.[TEMPLATE_HASH] !== undefined ||
  (spec?.selector?.matchExpressions ?? []).some(({ key }) => key === TEMPLATE_HASH);

/** Every pod that it expects is healthy, and still none may go. */
export const needsOneMore = ({ status }: Budget): boolean =>
  status !== undefined &&
  status.desiredHealthy >= status.expectedPods &&
  status.currentHealthy === status.desiredHealthy;

export function whyNoSecondCopy(pod: Pod, around: Surroundings): string | undefined {
  const { deployment, budgets, services } = around;
  const { strategy, template } = deployment.spec ?? {};
  if (strategy?.type !== "RollingUpdate") return "its Deployment's strategy is Recreate";
  if (isZero(strategy.rollingUpdate?.maxSurge)) return "its Deployment's maxSurge is 0";
  if (template?.spec?.nodeName) return "its Deployment names its node";
  const volume = pod.spec?.volumes?.find((one) => isSingleNode(one, pod, around));
  if (volume) return `its volume ${volume.name} attaches to one node at a time`;
  if (budgets.length > 1) return "it is under several disruption budgets";
  const strict = budgets.find(forbidsAll);
  if (strict) return `the disruption budget ${keyOf(strict)} forbids every eviction`;
  const hash = pod.metadata.labels?.[TEMPLATE_HASH];
  const selecting =
    budgets.find(selectsByHash) ??
    services.find(({ spec }) => hash && spec?.selector?.[TEMPLATE_HASH] === hash);
  return selecting && `${keyOf(selecting)} selects it by ${TEMPLATE_HASH}`;
}

/**
 * Whether its successor has a node only once the pod is gone, by anti-affinity or spread. A host port is no
 * obstacle, as the pod's own node is cordoned.
 */
export function blocksItsSuccessor(pod: Pod, snapshotOf: () => Snapshot): boolean {
  const { affinity, topologySpreadConstraints = [], nodeName = "" } = pod.spec ?? {};
  const apart = affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  if (apart.length + topologySpreadConstraints.length === 0) return false;
  const snapshot = { ...snapshotOf(), groups: [] };
  if (leftWithoutNode(snapshot, nodeName).has(keyOf(pod))) return false;
  const cluster = new Cluster({ ...snapshot, leaving: new Set() });
  const others = [...cluster.nodes.values()].filter(
    ({ name }) => name !== nodeName && !snapshot.leaving.has(name),
  );
  const successor = cluster.admit({ ...pod, spec: pod.spec && { ...pod.spec, nodeName: undefined } });
  return pack(queueOf(cluster, [successor]), new Packer(others)).length > 0;
}

export function trimDeployment({ metadata, spec, status }: Deployment): Deployment {
  const { name, namespace, uid, resourceVersion } = metadata;
  return {
    metadata: { name, namespace, uid, resourceVersion },
    spec: spec && {
      replicas: spec.replicas,
      minReadySeconds: spec.minReadySeconds,
      strategy: spec.strategy,
      selector: {},
      template: { spec: { containers: [], nodeName: spec.template.spec?.nodeName } },
    },
    status: { availableReplicas: status?.availableReplicas },
  };
}

/** Only one that selects by the hash keeps a `spec`. */
export function trimService({ metadata: { name, namespace, uid, resourceVersion }, spec }: Service): Service {
  return {
    metadata: { name, namespace, uid, resourceVersion },
    spec: spec?.selector?.[TEMPLATE_HASH] ? { selector: spec.selector } : undefined,
  };
}
