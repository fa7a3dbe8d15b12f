// What Cluster API writes for a MachineDeployment's workers. cluster-api-real.test.ts holds these against the real thing.

import { INFRASTRUCTURE, kindsOf, PROVIDER_KINDS, type Version } from "./kinds.ts";

export const SET_LABEL = "cluster.x-k8s.io/set-name";
export const DEPLOYMENT_LABEL = "cluster.x-k8s.io/deployment-name";

const ownedBy = ({ apiVersion, kind }, { name, uid }) => [
  { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true },
];

export function machineSetOf(version: Version, { metadata, spec: { clusterName, replicas } }, name: string) {
  return {
    metadata: {
      name,
      namespace: metadata.namespace,
      labels: { "cluster.x-k8s.io/cluster-name": clusterName, [DEPLOYMENT_LABEL]: metadata.name },
      annotations: { "cluster.x-k8s.io/disable-machine-create": "false" },
      ownerReferences: ownedBy(kindsOf(version).deployments, metadata),
    },
    spec: { clusterName, replicas },
  };
}

export function machineOf(version: Version, { metadata, spec: { clusterName } }, name: string) {
  const { apiVersion, kind } = PROVIDER_KINDS.machines;
  const api = version === "v1beta1" ? { apiVersion } : { apiGroup: INFRASTRUCTURE };
  return {
    metadata: {
      name,
      namespace: metadata.namespace,
      labels: { ...metadata.labels, [SET_LABEL]: metadata.name },
      finalizers: ["machine.cluster.x-k8s.io"],
      ownerReferences: ownedBy(kindsOf(version).sets, metadata),
    },
    spec: { clusterName, infrastructureRef: { ...api, kind, name } },
  };
}

export function gcpMachineOf(version: Version, { metadata }, provisioningModel: string) {
  const { name, namespace, labels } = metadata;
  return {
    metadata: { name, namespace, labels, ownerReferences: ownedBy(kindsOf(version).machines, metadata) },
    spec: { provisioningModel },
  };
}
