import type { CloudMachine } from "../api/node-group.ts";
import type { Taint } from "../api/objects.ts";

/** One complete reading of a group, in words that fit both clouds. */
export interface CloudGroup {
  /** Unique among all groups: two NodeGroups with the same name here claim the same machines. */
  name: string;
  machines: CloudMachine[];
  zones: string[];
  /** Changes whenever new machines would differ from earlier ones. */
  shapeKey: string;
  /** Where the cloud keeps a size of its own, as an Auto Scaling group does. */
  size?: { desired: number; min: number; max: number };
  /** The cloud itself removes machines beyond its desired size. */
  trimsItself?: boolean;
  /** The cloud itself replaces a Spot machine ahead of its end. */
  replacesSpot?: boolean;
  rebalancesZones?: boolean;
  /** Why the group cannot grow, or shrink, at present. */
  cannotGrow?: string;
  cannotShrink?: string;
}

/** What the cloud can tell of a machine that does not exist yet. */
export interface MachineShape {
  instanceType: string;
  architecture: string;
  cpus: number;
  memoryMiB: number;
  diskGiB?: number;
  /** Beyond the well-known labels that follow from the fields above and the zone. */
  labels: Record<string, string>;
  taints: Taint[];
  /** Quantities that add to, or replace, those that follow from the fields above. */
  resources: Record<string, string>;
}

/** `stopping` also covers a machine that is being terminated or deleted. */
export type Power = "on" | "stopping" | "stopped" | "gone";
