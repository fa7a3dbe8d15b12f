// Why a Machine is not replaced, whatever has become of its VM. Each answer completes "because".

import { CAPI, controllerOf, has, type Machine, type Owner } from "./objects.ts";

export interface Owners {
  set?: Owner;
  deployment?: Owner;
  cluster?: Owner;
}

export function machineSkipReason({ metadata, status }: Machine): string | undefined {
  if (has(metadata.labels, CAPI.controlPlane)) return "it belongs to the control plane";
  if (!controllerOf(metadata, "MachineSet")) return "no MachineSet would make another";
  if (has(metadata.annotations, CAPI.paused)) return "it is paused";
  if (has(metadata.annotations, CAPI.skipRemediation)) return `it has the annotation ${CAPI.skipRemediation}`;
  return status?.nodeRef ? undefined : "it is still provisioning";
}

function ownerSkipReason(kind: string, owner: Owner | undefined): string | undefined {
  if (owner?.spec?.paused || has(owner?.metadata.annotations, CAPI.paused)) return `its ${kind} is paused`;
  return owner?.metadata.deletionTimestamp && `its ${kind} is being deleted`;
}

export function ownersSkipReason(machine: Machine, { set, deployment, cluster }: Owners): string | undefined {
  if (!set || set.metadata.uid !== controllerOf(machine.metadata, "MachineSet")?.uid)
    return "its MachineSet is gone";
  // A MachineDeployment sets it on each of its MachineSets, to "false" on the current one.
  if (set.metadata.annotations?.[CAPI.disableCreate] === "true")
    return "its MachineSet may not create Machines";
  return (
    ownerSkipReason("Cluster", cluster) ??
    ownerSkipReason("MachineDeployment", deployment) ??
    ownerSkipReason("MachineSet", set)
  );
}
