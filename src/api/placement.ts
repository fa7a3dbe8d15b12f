// Where a group chooses the type of each machine, a launch is planned for a placement: `ZONE/TYPE`.
// In every other group, the zone alone is the placement.

import type { NodeTemplate } from "./node-group.ts";
import { INSTANCE_TYPE, zoneOf } from "./well-known-labels.ts";

export interface Placement {
  zone: string;
  instanceType?: string;
}

export const placementKey = ({ zone, instanceType }: Placement): string =>
  instanceType ? `${zone}/${instanceType}` : zone;

export function parsePlacement(key: string): Placement {
  if (!key.includes("/")) return { zone: key, instanceType: undefined };
  const [zone = "", instanceType] = key.split("/");
  return { zone, instanceType };
}

export const placementOf = ({ placement, labels }: NodeTemplate): string => placement ?? zoneOf(labels);

/** The template that describes a machine of this zone and type. */
export const findTemplate = (
  templates: readonly NodeTemplate[] = [],
  { zone, instanceType }: Placement,
): NodeTemplate | undefined =>
  templates.find(
    ({ placement, labels }) =>
      zoneOf(labels) === zone && (!placement || labels[INSTANCE_TYPE] === instanceType),
  );
