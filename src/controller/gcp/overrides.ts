// What an insert lays over the instance template. Objects merge and null removes a field, but labels and lists
// replace the template's whole, so its own are repeated.

import { GCE_LABELS, GCE_METADATA } from "../../api/gce-marks.ts";
import type { NodeGroupSpec } from "../../api/node-group-spec.ts";
import {
  type InstanceTemplate,
  isPreemptible,
  lastSegment,
  type MachineType,
  type Scheduling,
} from "../../cloud/gcp/resources.ts";

export type GcpSpec = NonNullable<NodeGroupSpec["gcp"]>;

/** An instance template with its machine type. */
export interface Blueprint {
  properties: InstanceTemplate["properties"];
  machineType: MachineType;
}

type SchedulingPatch = { [Field in keyof Scheduling]: Scheduling[Field] | null };

export function countGpus({ properties, machineType }: Blueprint): number {
  const attached = properties.guestAccelerators?.reduce((sum, one) => sum + one.acceleratorCount, 0);
  return attached || (machineType.accelerators?.[0]?.guestAcceleratorCount ?? 0);
}

function schedulingFor(spec: GcpSpec, blueprint: Blueprint): SchedulingPatch {
  if (spec.provisioningModel === "Spot") {
    // A Standard template's MIGRATE and automatic restart would survive the merge, and be refused.
    return {
      provisioningModel: "SPOT",
      preemptible: true,
      automaticRestart: false,
      onHostMaintenance: "TERMINATE",
      instanceTerminationAction: spec.instanceTerminationAction === "Stop" ? "STOP" : "DELETE",
    };
  }
  const inherited = blueprint.properties.scheduling ?? {};
  if (!isPreemptible(inherited)) return { provisioningModel: "STANDARD" };
  // A limit on the run time is refused without an action.
  const limited = inherited.maxRunDuration ?? inherited.terminationTime;
  return {
    provisioningModel: "STANDARD",
    preemptible: false,
    automaticRestart: true,
    onHostMaintenance: countGpus(blueprint) > 0 ? "TERMINATE" : "MIGRATE",
    ...(inherited.instanceTerminationAction && !limited && { instanceTerminationAction: null }),
    ...(inherited.preemptionNoticeDuration && { preemptionNoticeDuration: null }),
  };
}

export function overridesFor(
  spec: GcpSpec,
  blueprint: Blueprint,
  { name, labels, joinToken }: { name: string; labels: Record<string, string>; joinToken?: string },
): { name: string; [field: string]: unknown } {
  const { properties } = blueprint;
  const items = properties.metadata?.items?.filter(({ key }) => key !== GCE_METADATA.joinToken) ?? [];
  return {
    name,
    labels: { ...properties.labels, ...labels, [GCE_LABELS.template]: lastSegment(spec.instanceTemplate) },
    scheduling: schedulingFor(spec, blueprint),
    ...(joinToken && { metadata: { items: [...items, { key: GCE_METADATA.joinToken, value: joinToken }] } }),
  };
}
