// What a group's next node will look like: as its present nodes do, else as the last ones did, else as the cloud says.

import { LABELS } from "../api/marks.ts";
import type { NodeGroup, NodeTemplate } from "../api/node-group.ts";
import type { Taint } from "../api/objects.ts";
import { DISK_ZONE, INSTANCE_TYPE, LEGACY_ZONE, ZONE } from "../api/well-known-labels.ts";
import type { CloudGroup, MachineShape } from "../cloud/provider.ts";
import type { Machine } from "../inventory/inventory.ts";
import { amountsOf } from "../planner/resources.ts";
import { templateFromNode } from "../planner/template.ts";

/** The kubelet's own default. */
const MAX_PODS = 110;
/** The kernel and the kubelet keep some back. The first real node corrects the estimate. */
const USABLE_MEMORY = 0.95;
const USABLE_DISK = 0.9;
const DEFAULT_DISK_GIB = 20;

const isZoneLabel = (key: string): boolean => /\/zone(-id)?$/.test(key);
const sameTaint = (a: Taint, b: Taint): boolean => a.key === b.key && a.effect === b.effect;

/** The user's hints count here alone: a wrong one that outranked real nodes would cause launch after launch. */
export function templateFromShape(shape: MachineShape, { spec }: NodeGroup): NodeTemplate {
  const { labels, taints = [] } = spec.autoscaling?.nodeHints ?? {};
  const { instanceType, architecture, cpus, memoryMiB, diskGiB = DEFAULT_DISK_GIB } = shape;
  return {
    labels: {
      "kubernetes.io/os": "linux",
      "kubernetes.io/arch": architecture,
      [INSTANCE_TYPE]: instanceType,
      ...shape.labels,
      ...labels,
    },
    taints: [...shape.taints.filter((taint) => !taints.some((hint) => sameTaint(taint, hint))), ...taints],
    allocatable: {
      cpu: String(cpus),
      memory: `${Math.floor(memoryMiB * USABLE_MEMORY)}Mi`,
      "ephemeral-storage": `${Math.floor(diskGiB * 1024 * USABLE_DISK)}Mi`,
      pods: String(MAX_PODS),
      ...shape.resources,
    },
  };
}

/** What two nodes share: a label or taint on one alone was put there by hand, or comes with one machine type. */
function common(a: NodeTemplate, b: NodeTemplate): NodeTemplate {
  const [amountsA, amountsB] = [amountsOf(a.allocatable), amountsOf(b.allocatable)];
  const smaller = Object.entries(b.allocatable).filter(([name]) => {
    const [here = 0, there = 0] = [amountsA.get(name), amountsB.get(name)];
    // A device plugin that is restarting reports none.
    return there > 0 && (here === 0 || there < here);
  });
  return {
    labels: Object.fromEntries(Object.entries(a.labels).filter(([key, value]) => b.labels[key] === value)),
    taints: a.taints.filter((taint) => b.taints.some((other) => sameTaint(taint, other))),
    allocatable: { ...a.allocatable, ...Object.fromEntries(smaller) },
  };
}

const SAMPLE_SIZE = 20;

/** From the Ready nodes of the present launch settings. */
export function observedTemplate(machines: readonly Machine[]): NodeTemplate | undefined {
  const sample = machines
    .filter(({ phase, outdated }) => phase === "Ready" && !outdated)
    .sort((a, b) => a.id.localeCompare(b.id))
    .slice(0, SAMPLE_SIZE)
    .flatMap(({ node }) => (node ? templateFromNode(node) : []));
  return sample.length > 0 ? sample.reduce(common) : undefined;
}

/** One for each zone, with the labels that the disk driver and we will add. */
export function zonalTemplates(group: NodeGroup, cloud: CloudGroup, base: NodeTemplate): NodeTemplate[] {
  const shared = Object.fromEntries(Object.entries(base.labels).filter(([key]) => !isZoneLabel(key)));
  const csiZone = group.spec.aws ? DISK_ZONE.aws : DISK_ZONE.gcp;
  return cloud.zones.map((zone) => ({
    labels: {
      ...shared,
      [ZONE]: zone,
      [LEGACY_ZONE]: zone,
      [csiZone]: zone,
      [LABELS.nodeGroup]: group.metadata.name,
    },
    taints: base.taints,
    allocatable: base.allocatable,
  }));
}
