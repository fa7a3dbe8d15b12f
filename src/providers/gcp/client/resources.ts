// The fields of Compute Engine's resources that nodetide reads. Empty lists and maps are left out by the API.

import { parseProviderId } from "../../../api/provider-id.ts";

export interface ZoneRef {
  project: string;
  zone: string;
}

export interface VmRef extends ZoneRef {
  name: string;
}

export interface Duration {
  seconds?: string;
}

export interface Scheduling {
  provisioningModel?: string;
  preemptible?: boolean;
  automaticRestart?: boolean;
  onHostMaintenance?: string;
  instanceTerminationAction?: string;
  maxRunDuration?: Duration;
  terminationTime?: string;
  preemptionNoticeDuration?: Duration;
}

export interface MetadataItem {
  key: string;
  value?: string;
}

export interface Vm {
  /** A 64-bit number. A name can return; an id never does. */
  id: string;
  name: string;
  /** This and `machineType` are URLs. */
  zone: string;
  machineType: string;
  status: string;
  creationTimestamp: string;
  lastStartTimestamp?: string;
  scheduling?: Scheduling;
  labels?: Record<string, string>;
  labelFingerprint?: string;
  /** `source` is a URL. */
  disks?: { boot?: boolean; source?: string }[];
  networkInterfaces?: { networkIP?: string }[];
  metadata?: { items?: MetadataItem[] };
}

export interface InstanceTemplate {
  id: string;
  creationTimestamp: string;
  properties: {
    machineType: string;
    scheduling?: Scheduling;
    labels?: Record<string, string>;
    metadata?: { items?: MetadataItem[] };
    disks?: {
      boot?: boolean;
      autoDelete?: boolean;
      initializeParams?: { diskSizeGb?: string; sourceImage?: string };
    }[];
    guestAccelerators?: { acceleratorType?: string; acceleratorCount: number }[];
  };
}

export interface Image {
  id: string;
}

export interface Disk {
  name: string;
  /** Left out for a disk that was not made from an image. */
  sourceImageId?: string;
}

export interface MachineType {
  name: string;
  guestCpus: number;
  memoryMb: number;
  architecture?: string;
  accelerators?: { guestAcceleratorType?: string; guestAcceleratorCount: number }[];
}

export interface Operation {
  name: string;
  status: "PENDING" | "RUNNING" | "DONE";
  /** A failed operation is `DONE` too. */
  error?: { errors?: { code?: string; message?: string }[] };
}

export function vmRefOf(providerId: string | undefined): VmRef | undefined {
  const id = parseProviderId(providerId);
  return id?.cloud === "gcp" ? { project: id.project, zone: id.zone, name: id.id } : undefined;
}

export const lastSegment = (url: string): string => url.slice(url.lastIndexOf("/") + 1);

/** `TERMINATED` is Compute Engine's word for stopped: the VM and its disks still exist. */
export const isOff = ({ status }: Vm): boolean => ["TERMINATED", "STOPPED", "SUSPENDED"].includes(status);

export const isGoingOff = ({ status }: Vm): boolean =>
  ["PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING"].includes(status);

/** Spot VMs, and the preemptible VMs that came before them. */
export const isPreemptible = (scheduling: Scheduling = {}): boolean =>
  scheduling.provisioningModel === "SPOT" || scheduling.preemptible === true;

/** The value of the lifecycle label. */
export function lifecycleOf({ scheduling = {} }: Pick<Vm, "scheduling">): string {
  const { provisioningModel = "STANDARD", preemptible } = scheduling;
  if (provisioningModel !== "STANDARD") return provisioningModel.toLowerCase().replaceAll("_", "-");
  return preemptible ? "preemptible" : "on-demand";
}

export const metadataValue = ({ metadata }: Pick<Vm, "metadata">, key: string): string | undefined =>
  metadata?.items?.find((item) => item.key === key)?.value;

export const isInManagedGroup = (vm: Vm): boolean =>
  metadataValue(vm, "created-by")?.includes("/instanceGroupManagers/") ?? false;

export const isStarting = ({ status }: Vm): boolean =>
  ["PENDING", "PROVISIONING", "STAGING"].includes(status);
