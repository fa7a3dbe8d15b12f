import type { CloudMachine } from "../api/node-group.ts";
import type { Placement } from "../api/placement.ts";

/** In the cloud's own units. A machine is one unit, unless there are `weights`. */
export interface CloudSize {
  desired: number;
  min: number;
  max: number;
  /** The fewest and the most units that one machine may stand for. */
  weights?: { least: number; most: number };
}

/** One complete reading of a group, in words that fit both clouds. */
export interface CloudGroup {
  /** Unique among all groups: two NodeGroups with the same name here claim the same machines. */
  name: string;
  machines: CloudMachine[];
  zones: string[];
  /** Where we choose the type of each machine: what can be launched now, smallest type first. */
  placements?: Required<Placement>[];
  /** By zone, the labels that the cloud controller and the CSI driver add there, beyond the standard zone labels. */
  zoneLabels?: Record<string, Record<string, string>>;
  /** Changes whenever new machines would differ from earlier ones. */
  shapeKey: string;
  /**
   * Names what new machines are made from: template version and image. Undefined where that could not be read, and
   * then no machine is outdated for that.
   */
  revision?: string;
  /** Why `revision` is undefined. */
  whyNoRevision?: string;
  /** Who else owns the version of its machines, so that we never replace one for being outdated. */
  versionOwner?: string;
  /** Where the cloud keeps a size of its own, as an Auto Scaling group does. */
  size?: CloudSize;
  /** How many units of that must stay On-Demand. */
  onDemandBase?: number;
  /** The clusters that its tags or its owner name, and the one that its user data joins. */
  clusters?: { tagged: string[]; joined?: string };
  /** What is replacing the group's machines at present, if anything is. */
  rollout?: string;
  /** The cloud is deleting the whole group. */
  deleting?: boolean;
  /** The cloud itself removes machines beyond its desired size. */
  trimsItself?: boolean;
  /** The cloud itself replaces a Spot machine ahead of its end. */
  replacesSpot?: boolean;
  rebalancesZones?: boolean;
  /** We say in which zone each machine launches. */
  choosesZone?: boolean;
  /** Someone else has set its desired size, so a launch need not be ours. */
  resizedByOthers?: boolean;
  /** It may have machines that this reading does not show. */
  incomplete?: boolean;
  /** Why the group cannot grow, or shrink, at present. */
  cannotGrow?: string;
  cannotShrink?: string;
  /** Its machines carry this cluster's own mark, so they cannot be another's. */
  ownsMachines?: boolean;
  /** Zones that could not be listed. What was last known of their machines stands. */
  unreadZones?: string[];
}

/** `stopping` also covers a machine that is being terminated or deleted. */
export type Power = "on" | "stopping" | "stopped" | "gone";
