// An Auto Scaling group may count its capacity in weights, vCPUs or MiB. Our own sizes are always in machines.

import type { CloudMachine } from "../api/node-group.ts";
import type { CloudGroup, CloudSize } from "../inventory/cloud-group.ts";
import { isMember } from "../inventory/inventory.ts";

export const weightOf = ({ weight = 1 }: CloudMachine): number => weight;

export const unitsOf = (machines: readonly CloudMachine[]): number =>
  machines.reduce((sum, machine) => sum + weightOf(machine), 0);

/** What to ask for one more machine: whichever type AWS then picks, it launches no second one. */
export const leastWeight = ({ weights }: Pick<CloudSize, "weights">): number => weights?.least ?? 1;

export const hasUnequalWeights = ({ weights }: CloudSize): boolean => weights?.least !== weights?.most;

/** Otherwise the cloud takes a machine of its own choice, unless all are protected. */
export const hasPlaceForAll = ({ machines, size }: Pick<CloudGroup, "machines" | "size">): boolean =>
  !size || unitsOf(machines.filter(isMember)) <= size.desired;

/** How many machines make up `units`: these first, in their order, and then the smallest that may launch. */
function machinesFor(units: number, weights: readonly number[], least: number): number {
  let [count, left] = [0, units];
  for (; left > 0 && count < weights.length; count++) left -= weights[count] ?? least;
  return count + Math.ceil(Math.max(0, left) / least);
}

/** A group's sizes in machines, given those that it has. */
export function inMachines(size: CloudSize, machines: readonly CloudMachine[]): CloudSize {
  if (!size.weights) return size;
  const { least } = size.weights;
  const members = machines.filter(isMember);
  const lightestFirst = members.map(weightOf).sort((a, b) => a - b);
  const desired = machinesFor(size.desired, lightestFirst, least);
  const room = Math.floor((size.max - unitsOf(members)) / least);
  return {
    desired,
    min: machinesFor(size.min, lightestFirst.toReversed(), least),
    max: Math.max(desired, room < 0 ? machinesFor(size.max, lightestFirst, least) : members.length + room),
  };
}

/** The same for any cloud. One that keeps no size has no bounds, and desires what it has. */
export const sizeInMachines = ({ size, machines }: Pick<CloudGroup, "machines" | "size">): CloudSize =>
  size
    ? inMachines(size, machines)
    : { desired: machines.filter(isMember).length, min: 0, max: Number.POSITIVE_INFINITY };
