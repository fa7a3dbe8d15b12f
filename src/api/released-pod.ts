// A pod that its ReplicaSet has let go, so that it starts another while this one still serves.

import { ANNOTATIONS, LABELS } from "./marks.ts";
import type { Deployment, Pod } from "./objects.ts";
import { controllerOf } from "./pods.ts";

export const TEMPLATE_HASH = "pod-template-hash";

export const isReleased = ({ metadata }: Pod): boolean =>
  metadata.labels?.[LABELS.releasedHash] !== undefined;

export const templateHashOf = ({ metadata: { labels } }: Pod): string | undefined =>
  labels?.[TEMPLATE_HASH] ?? labels?.[LABELS.releasedHash];

/** As `namespace/name`. A Deployment names each of its ReplicaSets after itself and the hash. */
export function deploymentKeyOf(pod: Pod): string | undefined {
  const { namespace, ownerReferences } = pod.metadata;
  if (isReleased(pod)) {
    const owner = ownerReferences?.find(({ kind }) => kind === "Deployment");
    return owner && `${namespace}/${owner.name}`;
  }
  const owner = controllerOf(pod);
  const suffix = `-${templateHashOf(pod)}`;
  return owner?.kind === "ReplicaSet" && owner.name.endsWith(suffix)
    ? `${namespace}/${owner.name.slice(0, -suffix.length)}`
    : undefined;
}

/**
 * One write holds the record, the new owner and the removal of the label, so no crash comes between them.
 * Without an owner, Argo CD could take the pod for its own and prune it.
 */
export function releasePatch(pod: Pod, { metadata }: Deployment): { metadata: Record<string, unknown> } {
  const replicaSet = controllerOf(pod);
  const owner = { apiVersion: "apps/v1", kind: "Deployment", name: metadata.name, uid: metadata.uid };
  return {
    metadata: {
      labels: { [TEMPLATE_HASH]: null, [LABELS.releasedHash]: templateHashOf(pod) },
      annotations: { [ANNOTATIONS.releasedFrom]: `${replicaSet?.name}/${replicaSet?.uid}` },
      ownerReferences: [...(pod.metadata.ownerReferences ?? []), owner],
    },
  };
}

/** It names the ReplicaSet too, so that the pod is collected if that has been deleted meanwhile. */
export function restorePatch(pod: Pod): { metadata: Record<string, unknown> } | undefined {
  const { annotations, ownerReferences = [], deletionTimestamp } = pod.metadata;
  if (!isReleased(pod) || deletionTimestamp) return undefined;
  const [name, uid] = annotations?.[ANNOTATIONS.releasedFrom]?.split("/") ?? [];
  const others = ownerReferences.filter(({ kind, controller }) => kind !== "Deployment" || controller);
  const replicaSet = { apiVersion: "apps/v1", kind: "ReplicaSet", name, uid, controller: true };
  return {
    metadata: {
      labels: { [TEMPLATE_HASH]: templateHashOf(pod), [LABELS.releasedHash]: null },
      annotations: { [ANNOTATIONS.releasedFrom]: null },
      ownerReferences: uid && !controllerOf(pod) ? [...others, replicaSet] : others,
    },
  };
}
