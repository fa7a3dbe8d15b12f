// What an insert lays over the instance template. Objects merge and null removes a field, but labels and lists
// replace the template's whole, so its own are repeated.

import { GCE_LABELS, GCE_METADATA } from "../../../api/gce-marks.ts";
import type { GcpLaunch, GcpLedger } from "../../../api/gcp-ledger.ts";
import type { NodeGroupSpec } from "../../../api/node-group-spec.ts";
import { HOUR } from "../../../runtime/time.ts";
import {
  type InstanceTemplate,
  isPreemptible,
  lastSegment,
  type MachineType,
  type Scheduling,
} from "../client/resources.ts";

export type GcpSpec = NonNullable<NodeGroupSpec["gcp"]>;

/** An instance template with its machine type. */
export interface ResolvedInstanceTemplate extends InstanceTemplate {
  /** The smallest, where the group lists several. */
  machineType: MachineType;
  /** For a group with `machineTypes`, smallest first. A type that no zone offers is left out. */
  listed?: { machineType: MachineType; lackingZones: string[] }[];
}

/** The template as it is for one of the listed types. */
export const asType = (
  template: ResolvedInstanceTemplate,
  name: string | undefined,
): ResolvedInstanceTemplate => ({
  ...template,
  machineType:
    template.listed?.find((one) => one.machineType.name === name)?.machineType ?? template.machineType,
});

type SchedulingPatch = { [Field in keyof Scheduling]: Scheduling[Field] | null };

export function countGpus({ properties, machineType }: ResolvedInstanceTemplate): number {
  const attached = properties.guestAccelerators?.reduce((sum, one) => sum + one.acceleratorCount, 0);
  return attached || (machineType.accelerators?.[0]?.guestAcceleratorCount ?? 0);
}

/** A provisioning model that a group cannot name, such as `FLEX_START`, and so leaves to its template. */
export function templateOnlyModelOf({ properties }: ResolvedInstanceTemplate): string | undefined {
  const model = properties.scheduling?.provisioningModel;
  return model === "SPOT" || model === "STANDARD" ? undefined : model;
}

/** The longer notice is a preview. Once an insert has failed over it, later ones do without for a while. */
export const asksForNotice = ({ at }: GcpLaunch, { noticeRefusedAt = -Infinity }: GcpLedger = {}): boolean =>
  at < noticeRefusedAt || at > noticeRefusedAt + HOUR;

function schedulingFor(
  spec: GcpSpec,
  template: ResolvedInstanceTemplate,
  longNotice: boolean,
): SchedulingPatch {
  const inherited = template.properties.scheduling ?? {};
  if (spec.provisioningModel === "Spot") {
    // A Standard template's MIGRATE and automatic restart would survive the merge, and be refused.
    return {
      provisioningModel: "SPOT",
      preemptible: true,
      automaticRestart: false,
      onHostMaintenance: "TERMINATE",
      instanceTerminationAction: spec.instanceTerminationAction === "Stop" ? "STOP" : "DELETE",
      // Without it, a preempted VM starts to shut down at once.
      ...(longNotice &&
        !inherited.preemptionNoticeDuration && { preemptionNoticeDuration: { seconds: "120" } }),
    };
  }
  if (templateOnlyModelOf(template)) return inherited;
  if (!isPreemptible(inherited)) return { provisioningModel: "STANDARD" };
  // A limit on the run time is refused without an action.
  const limited = inherited.maxRunDuration ?? inherited.terminationTime;
  return {
    provisioningModel: "STANDARD",
    preemptible: false,
    automaticRestart: true,
    onHostMaintenance: countGpus(template) > 0 ? "TERMINATE" : "MIGRATE",
    ...(inherited.instanceTerminationAction && !limited && { instanceTerminationAction: null }),
    ...(inherited.preemptionNoticeDuration && { preemptionNoticeDuration: null }),
  };
}

interface NewVm {
  name: string;
  labels: Record<string, string>;
  joinToken?: string;
  longNotice: boolean;
}

export function overridesFor(
  spec: GcpSpec,
  template: ResolvedInstanceTemplate,
  { name, labels, joinToken, longNotice }: NewVm,
): { name: string; [field: string]: unknown } {
  const { properties } = template;
  const items = properties.metadata?.items?.filter(({ key }) => key !== GCE_METADATA.joinToken) ?? [];
  return {
    name,
    labels: {
      ...properties.labels,
      ...labels,
      [GCE_LABELS.template]: lastSegment(spec.instanceTemplate),
      [GCE_LABELS.templateId]: template.id,
    },
    scheduling: schedulingFor(spec, template, longNotice),
    ...(joinToken && { metadata: { items: [...items, { key: GCE_METADATA.joinToken, value: joinToken }] } }),
  };
}
