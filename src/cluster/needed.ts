// The machines that a cloud group cannot do without, beyond what a count of machines can say.

import type { CloudGroup } from "../inventory/cloud-group.ts";
import { isStaying, type Machine } from "../inventory/inventory.ts";
import { hasUnequalWeights, weightOf } from "../ledger/units.ts";

function covering(units: number, machines: readonly Machine[]): Machine[] {
  let left = units;
  return machines.filter((machine) => {
    const needed = left > 0;
    left -= weightOf(machine);
    return needed;
  });
}

/** Why each must stay, by id. The busiest are chosen, as they are the least likely to be unneeded. */
export function neededMachines(
  { size, onDemandBase = 0 }: CloudGroup,
  machines: readonly Machine[],
  loadOf: (machine: Machine) => number,
): Map<string, string> {
  const needed = new Map<string, string>();
  const min = size && hasUnequalWeights(size) ? size.min : 0;
  if (min === 0 && onDemandBase === 0) return needed;
  const staying = machines
    .filter(isStaying)
    .sort((a, b) => weightOf(b) - weightOf(a) || loadOf(b) - loadOf(a) || a.id.localeCompare(b.id));
  for (const { id } of covering(min, staying)) {
    needed.set(id, `the group needs its weight for its minimum of ${min}`);
  }
  // With no Spot machine left, whichever machines stay are the base.
  const notSpot = staying.filter(({ lifecycle }) => lifecycle !== "spot");
  for (const { id } of notSpot.length < staying.length ? covering(onDemandBase, notSpot) : []) {
    needed.set(id, `it is part of the group's On-Demand base capacity of ${onDemandBase}`);
  }
  return needed;
}
