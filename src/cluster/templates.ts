// What a group's next node will look like, based on the cloud's machine shape and `nodeHints`.

import { LABELS } from "../api/marks.ts";
import type { NodeGroup, NodeTemplate } from "../api/node-group.ts";
import type { Taint } from "../api/objects.ts";
import { ARCHITECTURE, INSTANCE_TYPE, LEGACY_ZONE, OS, ZONE, ZONE_ID } from "../api/well-known-labels.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import {
  DEFAULT_DISK_GIB,
  MAX_PODS,
  type MachineShape,
  USABLE_DISK,
  USABLE_MEMORY,
  ZONE_PLACEHOLDER,
} from "../inventory/machine-shape.ts";
import { parseQuantity } from "../planner/quantity.ts";

export const sameTaint = (a: Taint, b: Taint): boolean => a.key === b.key && a.effect === b.effect;

/** The first of each key and effect. */
export const distinctTaints = (taints: Taint[]): Taint[] =>
  taints.filter((taint, index) => taints.findIndex((other) => sameTaint(taint, other)) === index);

/** The kubelet takes huge pages out of the memory that it offers. */
function lessHugePages(allocatable: Record<string, string>): string {
  const { memory = "0" } = allocatable;
  const bytes = Object.entries(allocatable)
    .filter(([name]) => name.startsWith("hugepages-"))
    .reduce((sum, [, text]) => sum + (parseQuantity(text) ?? 0), 0);
  const left = Math.max(0, (parseQuantity(memory) ?? 0) - bytes);
  return bytes > 0 ? `${Math.floor(left / 2 ** 20)}Mi` : memory;
}

function sizeNoteOf({
  instanceType,
  instanceTypes = [],
  atLeast,
  cpus,
  memoryMiB,
}: MachineShape): string | undefined {
  if (atLeast) return `the group's instance requirements allow ${cpus} vCPU and ${memoryMiB} MiB`;
  if (new Set(instanceTypes).size < 2) return undefined;
  return `the cloud picks among the group's ${instanceTypes.length} instance types, so only what even the smallest has counts (${instanceType})`;
}

/** Without the shape's `bootTaints`, which may be startup taints. */
export function templateFromShape(shape: MachineShape, { spec }: NodeGroup): NodeTemplate {
  const hints = spec.autoscaling?.nodeHints ?? {};
  const { instanceType, architecture, cpus, memoryMiB, diskGiB = DEFAULT_DISK_GIB } = shape;
  const labels: Record<string, string> = {
    [OS]: "linux",
    [ARCHITECTURE]: architecture,
    ...(instanceType && { [INSTANCE_TYPE]: instanceType }),
    ...shape.labels,
    ...hints.labels,
  };
  const hinted = Object.fromEntries(Object.entries(hints.resources ?? {}).map(([name, n]) => [name, `${n}`]));
  const allocatable = {
    cpu: String(cpus),
    memory: `${Math.floor(memoryMiB * USABLE_MEMORY)}Mi`,
    "ephemeral-storage": `${Math.floor(diskGiB * 1024 * USABLE_DISK)}Mi`,
    pods: String(MAX_PODS),
    ...(labels[OS] === "windows" && shape.windowsResources),
    ...shape.resources,
    ...hinted,
  };
  return {
    labels,
    taints: distinctTaints([...(hints.taints ?? []), ...shape.taints]),
    allocatable: { ...allocatable, memory: hinted.memory ?? lessHugePages(allocatable) },
    sizeNote: sizeNoteOf(shape),
  };
}

/** One for each zone, with the labels that the cloud's controller, the disk driver and we will add. */
export function zonalTemplates(
  { metadata }: NodeGroup,
  { zones, zoneLabels }: Pick<CloudGroup, "zones" | "zoneLabels">,
  base: NodeTemplate,
  zoneIds: Record<string, string> = {},
): NodeTemplate[] {
  return zones.map((zone) => {
    const labels = Object.entries(base.labels).flatMap(([key, value]) => {
      const zonal = key === ZONE_ID ? zoneIds[zone] : zone;
      if (value !== ZONE_PLACEHOLDER) return [[key, value]];
      return zonal ? [[key, zonal]] : [];
    });
    return {
      ...base,
      labels: {
        ...Object.fromEntries(labels),
        ...zoneLabels?.[zone],
        [ZONE]: zone,
        [LEGACY_ZONE]: zone,
        [LABELS.nodeGroup]: metadata.name,
      },
    };
  });
}
