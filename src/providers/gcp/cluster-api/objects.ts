// The fields of Cluster API's objects that nodetide reads. They are the same in v1beta1 and v1beta2.

import type { KubeObject, Metadata } from "../../../api/objects.ts";

export const GROUP = "cluster.x-k8s.io";

export const CAPI = {
  controlPlane: `${GROUP}/control-plane`,
  paused: `${GROUP}/paused`,
  skipRemediation: `${GROUP}/skip-remediation`,
  disableCreate: `${GROUP}/disable-machine-create`,
  skipDrain: `machine.${GROUP}/exclude-node-draining`,
  skipVolumeWait: `machine.${GROUP}/exclude-wait-for-node-volume-detach`,
} as const;

export interface Machine extends KubeObject {
  spec: {
    clusterName: string;
    providerID?: string;
    infrastructureRef?: { kind?: string; name: string };
  };
  status?: { nodeRef?: { name: string }; conditions?: { type: string; status: string }[] };
}

/** A MachineSet, a MachineDeployment or a Cluster. */
export interface Owner extends KubeObject {
  spec?: { paused?: boolean };
}

export interface GcpMachine extends KubeObject {
  spec?: { provisioningModel?: string; preemptible?: boolean };
}

/** The reference to an object's controlling owner, if that is of this kind. */
export function controllerOf(
  { ownerReferences }: Metadata,
  kind: string,
): { name: string; uid: string } | undefined {
  return ownerReferences?.find(
    (owner) => owner.controller && owner.kind === kind && owner.apiVersion.startsWith(`${GROUP}/`),
  );
}

/** Cluster API goes by the presence of most of its labels and annotations, whatever their value. */
export const has = (marks: Record<string, string> | undefined, key: string): boolean =>
  marks?.[key] !== undefined;

export function trimMachine({ metadata, spec, status }: Machine): Machine {
  const { clusterName, providerID, infrastructureRef } = spec;
  const conditions = status?.conditions?.map(({ type, status }) => ({ type, status }));
  return {
    metadata,
    spec: { clusterName, providerID, infrastructureRef },
    status: { nodeRef: status?.nodeRef, conditions },
  };
}
