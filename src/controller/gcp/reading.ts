import { GCE_LABELS } from "../../api/gce-marks.ts";
import type { GcpCall } from "../../api/gcp-ledger.ts";
import type { CloudMachine, MachineState } from "../../api/node-group.ts";
import type { GcpError } from "../../cloud/gcp/errors.ts";
import {
  isGoingOff,
  isOff,
  isPreemptible,
  isStarting,
  lastSegment,
  lifecycleOf,
  type Vm,
} from "../../cloud/gcp/resources.ts";
import type { CloudGroup } from "../../cloud/provider.ts";
import type { GcpSpec } from "./overrides.ts";
import type { Ownership } from "./ownership.ts";

/** How an operation has ended. One that is still running, or could not be read, has no outcome. */
export interface Outcome {
  error?: GcpError;
}

/** One complete reading of a group's VMs. */
export interface GcpGroup extends CloudGroup {
  spec: GcpSpec;
  ownership: Ownership;
  /** By name. */
  vms: ReadonlyMap<string, Vm>;
  /** By request id. Each was read before the VM that it concerns. */
  outcomes: ReadonlyMap<string, Outcome>;
  /** The join tokens of the launches that this reading shows to have come to nothing. */
  spentTokenIds: string[];
}

const providerIdOf = (project: string, zone: string, name: string): string =>
  `gce://${project}/${zone}/${name}`;

function stateOf(vm: Vm): MachineState {
  if (isOff(vm)) return "stopped";
  if (isGoingOff(vm)) return "leaving";
  return isStarting(vm) ? "starting" : "running";
}

const isOutdated = (spec: GcpSpec, vm: Vm): boolean =>
  vm.labels?.[GCE_LABELS.template] !== lastSegment(spec.instanceTemplate) ||
  isPreemptible(vm.scheduling) !== (spec.provisioningModel === "Spot") ||
  !spec.zones.includes(lastSegment(vm.zone));

export function machineOfVm(spec: GcpSpec, vm: Vm, beingDeleted: boolean): CloudMachine {
  const zone = lastSegment(vm.zone);
  return {
    id: vm.name,
    providerId: providerIdOf(spec.project, zone, vm.name),
    zone,
    // A stopped VM keeps its status for as long as its deletion takes.
    state: beingDeleted ? "leaving" : stateOf(vm),
    cloudState: vm.status,
    instanceType: lastSegment(vm.machineType),
    lifecycle: lifecycleOf(vm),
    outdated: isOutdated(spec, vm) || undefined,
  };
}

/** A VM counts from the moment that it is on record, or a second would be asked for in its place. */
export function machineOfLaunch(spec: GcpSpec, { name, zone }: GcpCall): CloudMachine {
  return {
    id: name,
    providerId: providerIdOf(spec.project, zone, name),
    zone,
    state: "starting",
    cloudState: "REQUESTED",
  };
}
