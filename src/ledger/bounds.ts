import { isWindingDown, type NodeGroup } from "../api/node-group.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { clamp } from "../runtime/collections.ts";
import { scheduledAt } from "./schedules.ts";
import { sizeInMachines } from "./units.ts";

export interface Bounds {
  min: number;
  max: number;
  /** The most machines at any moment, counting those being replaced. */
  ceiling: number;
}

/** Ours, within the cloud group's own. A fixed size is both bounds. */
export function boundsOf(
  group: NodeGroup,
  cloud: Pick<CloudGroup, "machines" | "size">,
  now: number,
): Bounds {
  const { replicas = 0, autoscaling } = group.spec;
  const { min, max } = sizeInMachines(cloud);
  if (isWindingDown(group)) return { min: 0, max: 0, ceiling: 0 };
  if (!autoscaling) return { min: clamp(replicas, min, max), max: clamp(replicas, min, max), ceiling: max };
  const ceiling = clamp(autoscaling.maxSize, min, max);
  return { min: clamp(scheduledAt(group.spec, now).minSize.value, min, max), max: ceiling, ceiling };
}
