import { GCE_LABELS, regionOfZone } from "../../../api/gce-marks.ts";
import type { GcpLaunch } from "../../../api/gcp-ledger.ts";
import type { CloudMachine, MachineState, NodeGroup } from "../../../api/node-group.ts";
import { REGION } from "../../../api/well-known-labels.ts";
import type { CloudGroup } from "../../../inventory/cloud-group.ts";
import type { Plan, ReconcileState } from "../../provider.ts";
import type { GcpError } from "../client/errors.ts";
import {
  isGoingOff,
  isOff,
  isPreemptible,
  isStarting,
  lastSegment,
  lifecycleOf,
  type Vm,
} from "../client/resources.ts";
import type { TemplateReading } from "./instance-templates.ts";
import { availablePlacements, type GcpPlacement, placementsOf } from "./machine-types.ts";
import { launchStatusOf, type Observed, settleDeletions } from "./operations.ts";
import type { GcpSpec } from "./overrides.ts";
import type { Ownership } from "./ownership.ts";
import { expiriesOf, lastLaunchAt } from "./run-limits.ts";
import type { ZoneReading } from "./zone-reader.ts";
import { availableZones } from "./zones.ts";

interface Parts {
  spec: GcpSpec;
  ownership: Ownership;
  template: TemplateReading;
  /** By zone, for those that could not be read. */
  failures: ReadonlyMap<string, GcpError>;
  unreadZones: string[];
}

/** One reading of a group's VMs, complete for every zone but the unread. */
export interface GcpGroup extends Omit<CloudGroup, "unreadZones">, Parts, Observed {
  /** The zones of the spec that answer, and offer the machine type. */
  usableZones: string[];
  /** For a group with `machineTypes`: each of them in each usable zone that offers it, backed off or not. */
  usablePlacements?: GcpPlacement[];
  /** As last read, so that `shapeKey` is stable while the template cannot be read. */
  templateId?: string;
  /** The names of the VMs that may be the group's, and are left alone. */
  unverified: string[];
  /** The join tokens of launches that created no VM. */
  unusedTokenIds: string[];
}

export type GcpState = ReconcileState<GcpGroup>;
export type GcpPlan = Plan<GcpGroup>;

export const providerIdOf = (project: string, zone: string, name: string): string =>
  `gce://${project}/${zone}/${name}`;

function stateOf(vm: Vm): MachineState {
  if (isOff(vm)) return "stopped";
  if (isGoingOff(vm)) return "leaving";
  return isStarting(vm) ? "starting" : "running";
}

/** The template has been made again under its name. Without its id on the VM, only the times can show that. */
function isOfNamesake({ resolved }: TemplateReading, vm: Vm): boolean {
  if (!resolved) return false;
  const id = vm.labels?.[GCE_LABELS.templateId];
  return id ? id !== resolved.id : Date.parse(vm.creationTimestamp) < Date.parse(resolved.creationTimestamp);
}

function isOfOtherType({ machineTypes }: GcpSpec, { resolved }: TemplateReading, vm: Vm): boolean {
  const names = machineTypes ?? (resolved && [resolved.properties.machineType, resolved.machineType.name]);
  return names !== undefined && !names.includes(lastSegment(vm.machineType));
}

const isOutdated = ({ spec, template }: Parts, vm: Vm): boolean =>
  vm.labels?.[GCE_LABELS.template] !== lastSegment(spec.instanceTemplate) ||
  isOfNamesake(template, vm) ||
  isPreemptible(vm.scheduling) !== (spec.provisioningModel === "Spot") ||
  isOfOtherType(spec, template, vm) ||
  !spec.zones.includes(lastSegment(vm.zone));

function machineOfVm(parts: Parts, vm: Vm, beingDeleted: boolean): CloudMachine {
  const zone = lastSegment(vm.zone);
  return {
    id: vm.name,
    providerId: providerIdOf(parts.spec.project, zone, vm.name),
    zone,
    // A stopped VM keeps its status for as long as its deletion takes.
    state: beingDeleted ? "leaving" : stateOf(vm),
    cloudState: vm.status,
    instanceType: lastSegment(vm.machineType),
    lifecycle: lifecycleOf(vm),
    addresses: vm.networkInterfaces?.flatMap(({ networkIP }) => networkIP ?? []),
    outdated: isOutdated(parts, vm) || undefined,
  };
}

/** A VM counts from the moment that it is on record, or a second would be asked for in its place. */
function machineOfLaunch(spec: GcpSpec, { name, zone, machineType }: GcpLaunch): CloudMachine {
  return {
    id: name,
    providerId: providerIdOf(spec.project, zone, name),
    zone,
    state: "starting",
    cloudState: "REQUESTED",
    instanceType: machineType,
  };
}

/** A VM without the cluster's UID is ours only once its Node shows that. Until then it counts, and is never deleted. */
function isExpectedToJoin(vm: Vm, status: NodeGroup["status"], now: number): boolean {
  if (isOff(vm) || isGoingOff(vm)) return false;
  const { machines = [], ledger } = status ?? {};
  const stored = machines.find(({ id }) => id === vm.name);
  return stored
    ? now < (stored.joinBy ?? 0)
    : (ledger?.gcp?.launches ?? []).some(({ name }) => name === vm.name);
}

/** As a clause, without its full stop. */
function whyNoLaunch({ template, failures }: Parts, usableZones: string[], now: number): string | undefined {
  const { resolved, error } = template;
  const [failure] = failures.values();
  if (usableZones.length === 0 && failure)
    return `no zone can be used: ${failure.message.replace(/\.$/, "")}`;
  if (error) return `its template cannot be used: ${error.message.replace(/\.$/, "")}`;
  if (now < lastLaunchAt(resolved)) return undefined;
  return `its template ends every VM at ${resolved?.properties.scheduling?.terminationTime}; use one with a later terminationTime`;
}

export function groupOf(
  { metadata, status }: NodeGroup,
  { readings, ...parts }: Parts & { readings: ZoneReading[] },
  now: number,
): GcpGroup {
  const { spec, template, failures } = parts;
  const { launches = [], deletions = [], zones: records } = status?.ledger?.gcp ?? {};
  const observed = {
    vms: new Map(readings.flatMap(({ vms }) => [...vms])),
    outcomes: new Map(readings.flatMap(({ outcomes }) => [...outcomes])),
  };
  const deleting = new Set(
    settleDeletions(deletions, observed, now)
      .filter(({ operation, failure }) => operation && !failure)
      .map(({ name }) => name),
  );
  const unverified = readings.flatMap((reading) => reading.unverified);
  const joining = unverified.filter((vm) => isExpectedToJoin(vm, status, now));
  const exists = (name: string): boolean => observed.vms.has(name) || joining.some((vm) => vm.name === name);
  const uncreated = launches.filter(({ name, zone }) => !exists(name) && !failures.has(zone));
  const isPending = (launch: GcpLaunch): boolean => launchStatusOf(launch, observed, now).kind === "pending";
  const awaited = uncreated.filter(isPending);
  // The zone has accepted these, though it does not answer now.
  const unseen = launches.filter(
    (launch) => failures.has(launch.zone) && launch.operation && isPending(launch),
  );
  const templateId = template.resolved?.id ?? status?.ledger?.gcp?.templateId;
  const expiries = expiriesOf(observed.vms.values(), template.resolved);
  const usableZones = spec.zones.filter(
    (zone) => !failures.has(zone) && !template.lackingZones.includes(zone),
  );
  const usablePlacements = spec.machineTypes && placementsOf(template.resolved, usableZones);
  const types = spec.machineTypes ? `/${spec.machineTypes.toSorted()}` : "";
  return {
    ...parts,
    ...observed,
    name: `gce://${spec.project}/${metadata.name}`,
    machines: [
      ...[...observed.vms.values()].map((vm) => ({
        ...machineOfVm(parts, vm, deleting.has(vm.name)),
        ...expiries.get(vm.name),
      })),
      ...joining.map((vm) => machineOfVm(parts, vm, false)),
      ...awaited.map((launch) => machineOfLaunch(spec, launch)),
      ...unseen.map((launch) => ({ ...machineOfLaunch(spec, launch), unread: true })),
    ],
    ownsMachines: true,
    choosesZone: true,
    incomplete: launches.length > 0 || parts.unreadZones.length > 0,
    // The planner counts on no node in a zone that is backed off.
    zones: usableZones.length > 0 ? availableZones(usableZones, records, now) : spec.zones,
    zoneLabels: Object.fromEntries(
      spec.zones.map((zone) => [zone, { [REGION]: regionOfZone(zone), "topology.gke.io/zone": zone }]),
    ),
    usableZones,
    usablePlacements,
    placements: usablePlacements && availablePlacements(usablePlacements, records, now),
    templateId,
    cannotGrow: whyNoLaunch(parts, usableZones, now),
    shapeKey: `${spec.instanceTemplate} ${templateId} ${spec.provisioningModel}${types}`,
    revision:
      template.resolved && !template.error
        ? `${template.resolved.id}/${spec.provisioningModel}${types}`
        : undefined,
    rebalancesZones: false,
    unverified: unverified.flatMap((vm) => (joining.includes(vm) ? [] : vm.name)).sort(),
    unusedTokenIds: uncreated.flatMap((launch) => (awaited.includes(launch) ? [] : (launch.tokenId ?? []))),
  };
}
