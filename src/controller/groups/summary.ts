// The parts of a group's status that follow from one reading.

import { createHash } from "node:crypto";
import {
  COUNTED_PHASES,
  isSized,
  type Join,
  type NodeGroupStatus,
  type NodeTemplate,
} from "../../api/node-group.ts";
import { boundsOf } from "../../capacity/bounds.ts";
import { observedTemplate, templateFromShape, zonalTemplates } from "../../capacity/templates.ts";
import { toStore } from "../../capacity/tracking.ts";
import { isMember, type Machine } from "../../inventory/inventory.ts";
import type { GroupDriver } from "./driver.ts";
import type { Pass } from "./pass.ts";

const KEPT_JOINS = 20;

/** Clears what the last reading said of the machines. */
export const NO_READING: NodeGroupStatus = Object.fromEntries(
  [...COUNTED_PHASES.map((phase) => phase.toLowerCase()), "replicas", "machines"].map((field) => [
    field,
    undefined,
  ]),
);

export function summarise(
  { group, cloud, status }: Pass,
  machines: readonly Machine[],
  joins: Join[] = [],
): NodeGroupStatus {
  const counts = COUNTED_PHASES.map((phase) => [
    phase.toLowerCase(),
    machines.filter((machine) => machine.phase === phase).length,
  ]);
  const bounds = isSized(group) ? boundsOf(group, cloud) : undefined;
  const { cannotGrow, cannotShrink, rebalancesZones } = cloud;
  return {
    ...Object.fromEntries(counts),
    cloudGroup: cloud.name,
    replicas: machines.filter(isMember).length,
    minSize: bounds?.min,
    maxSize: bounds?.max,
    limits: bounds && { cannotGrow, cannotShrink, rebalancesZones },
    machines: toStore(group, machines),
    joins: joins.length > 0 ? [...(status.joins ?? []), ...joins].slice(-KEPT_JOINS) : status.joins,
  };
}

export async function templatesFor(pass: Pass, driver: GroupDriver): Promise<NodeGroupStatus> {
  const { group, cloud, status, term } = pass;
  const inputs = JSON.stringify([cloud.shapeKey, group.spec.autoscaling?.nodeHints]);
  const shapeKey = createHash("sha256").update(inputs).digest("hex").slice(0, 16);
  let base: NodeTemplate | undefined = observedTemplate(pass.machines);
  if (status.shapeKey === shapeKey) base ??= status.templates?.[0];
  if (group.spec.autoscaling) base ??= templateFromShape(await driver.shape(cloud, term.signal), group);
  return { shapeKey, templates: base && zonalTemplates(group, cloud, base) };
}
