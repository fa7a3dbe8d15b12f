import type { Taint } from "../api/objects.ts";

// Estimates for any cloud. The first real node corrects them.
export const USABLE_MEMORY = 0.95;
export const USABLE_DISK = 0.9;
export const DEFAULT_DISK_GIB = 20;
/** The kubelet's default. */
export const MAX_PODS = 110;

/** A label value that is filled in for each zone. It is not a valid label value, so it clashes with none. */
export const ZONE_PLACEHOLDER = "(zone)";

/** What the cloud knows about a machine that does not exist yet. */
export interface MachineShape {
  /** Undefined where only the group's requirements are known. */
  instanceType?: string;
  architecture: string;
  cpus: number;
  memoryMiB: number;
  diskGiB?: number;
  /** Every type that the group may launch, where known. The fields above are then the least of each. */
  instanceTypes?: string[];
  /** The sizes are only the minimums that the group asks for. */
  atLeast?: boolean;
  /** Beyond the well-known labels that follow from the fields above and the zone. */
  labels: Record<string, string>;
  taints: Taint[];
  /** Those that its kubelet registers with. Some may be lifted once the node is set up. */
  bootTaints?: Taint[];
  /** Quantities that add to, or replace, those that follow from the fields above. */
  resources: Record<string, string>;
  /** Extra resources if it runs Windows. */
  windowsResources?: Record<string, string>;
  /** By zone name. */
  zoneIds?: Record<string, string>;
}
