import type { NodeGroup } from "../api/node-group.ts";
import type * as objects from "../api/objects.ts";

export interface Resource<T extends objects.KubeObject = objects.KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Carries the type only. */
  readonly object?: T;
}

export function resource<T extends objects.KubeObject>(
  apiVersion: string,
  kind: string,
  plural = `${kind.toLowerCase()}s`,
): Resource<T> {
  return { apiVersion, kind, plural };
}

/** A name alone for a cluster-scoped object. An object's `metadata` fits too. */
export type Ref = string | { name: string; namespace?: string };

export function collectionPath({ apiVersion, plural }: Resource, namespace?: string): string {
  const root = apiVersion.includes("/") ? "apis" : "api";
  return `/${root}/${apiVersion}${namespace ? `/namespaces/${encodeURIComponent(namespace)}` : ""}/${plural}`;
}

export function objectPath(kind: Resource, ref: Ref, subresource?: string): string {
  const { name, namespace } = typeof ref === "string" ? { name: ref, namespace: undefined } : ref;
  // An empty name would address the whole collection, and a dot its parent.
  if (/^\.{0,2}$/.test(name)) throw new Error(`"${name}" cannot be the name of a ${kind.kind}`);
  return `${collectionPath(kind, namespace)}/${encodeURIComponent(name)}${subresource ? `/${subresource}` : ""}`;
}

const STORAGE = "storage.k8s.io/v1";

export const NODES = resource<objects.Node>("v1", "Node");
export const PODS = resource<objects.Pod>("v1", "Pod");
export const NAMESPACES = resource<objects.Namespace>("v1", "Namespace");
export const EVENTS = resource<objects.KubeEvent>("v1", "Event");
export const SECRETS = resource<objects.Secret>("v1", "Secret");
export const VOLUME_CLAIMS = resource<objects.VolumeClaim>("v1", "PersistentVolumeClaim");
export const VOLUMES = resource<objects.Volume>("v1", "PersistentVolume");
export const DAEMON_SETS = resource<objects.DaemonSet>("apps/v1", "DaemonSet");
export const DEPLOYMENTS = resource<objects.Deployment>("apps/v1", "Deployment");
export const REPLICA_SETS = resource("apps/v1", "ReplicaSet");
export const SERVICES = resource<objects.Service>("v1", "Service");
export const BUDGETS = resource<objects.Budget>("policy/v1", "PodDisruptionBudget");
export const STORAGE_CLASSES = resource<objects.StorageClass>(STORAGE, "StorageClass", "storageclasses");
export const CSI_NODES = resource<objects.CsiNode>(STORAGE, "CSINode");
export const LEASES = resource<objects.Lease>("coordination.k8s.io/v1", "Lease");
export const NODE_GROUPS = resource<NodeGroup>("nodetide.io/v1alpha1", "NodeGroup");
