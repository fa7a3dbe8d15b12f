import type * as k8s from "@kubernetes/client-node";

/** The official types as they are on the wire, where times are strings. */
type Wire<T> = T extends Date
  ? string
  : T extends readonly (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Key in keyof T]: Wire<T[Key]> }
      : T;

export type Metadata = Wire<k8s.V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

/** An object as the API server returns it, so with a name and a UID. */
export type Stored<T> = Omit<Wire<T>, "metadata"> & { metadata: Metadata };

export type Node = Stored<k8s.V1Node>;
export type Pod = Stored<k8s.V1Pod>;
export type Namespace = Stored<k8s.V1Namespace>;
export type DaemonSet = Stored<k8s.V1DaemonSet>;
export type Deployment = Stored<k8s.V1Deployment>;
export type Service = Stored<k8s.V1Service>;
export type Budget = Stored<k8s.V1PodDisruptionBudget>;
export type VolumeClaim = Stored<k8s.V1PersistentVolumeClaim>;
export type Volume = Stored<k8s.V1PersistentVolume>;
export type StorageClass = Stored<k8s.V1StorageClass>;
export type CsiNode = Stored<k8s.V1CSINode>;
export type Lease = Stored<k8s.V1Lease>;
export type Secret = Stored<k8s.V1Secret>;
export type KubeEvent = Stored<k8s.CoreV1Event>;
export type Taint = Wire<k8s.V1Taint>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;

/** `namespace/name`, or the name alone for a cluster-scoped object. */
export function keyOf({ metadata }: { metadata: { name: string; namespace?: string } }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

/** Rises with each write to an object, so it tells the later of two copies. */
export const versionOf = ({ metadata }: KubeObject): number => Number(metadata.resourceVersion);

export const taintOf = (node: Node, key: string): Taint | undefined =>
  node.spec?.taints?.find((taint) => taint.key === key);
