// One machine may not do as a replacement: the cloud picks a smaller type, or pending pods take it.

import type { Ledger, Removal } from "../api/ledger.ts";
import { keyOf } from "../api/objects.ts";
import type { Machine } from "../inventory/inventory.ts";
import { boundsOf } from "../ledger/bounds.ts";
import { wantedSize } from "../ledger/ledger.ts";
import { sizeInMachines } from "../ledger/units.ts";
import type { Room } from "../planner/replacement-room.ts";
import type { GroupView } from "./method.ts";

/** A node has about as many pods at most, so it never needs more. */
const MOST_MACHINES = 110;

const basisOf = ({ group, cloud }: GroupView): string => `${group.metadata.generation}/${cloud.shapeKey}`;

const placesInCloud = ({ cloud, ledger }: GroupView, entering: number): number =>
  sizeInMachines(cloud).max - wantedSize(ledger) - entering;

/** By how many machines the group may grow, once `entering` more replacements have their places. */
function growthLeft(view: GroupView, entering = 0): number {
  const { group, cloud, ledger, canLaunch, now } = view;
  if (group.spec.autoscaling?.engine !== "Builtin" || !canLaunch) return 0;
  const ours = boundsOf(group, cloud, now).max - ledger.target;
  return Math.max(0, Math.min(ours, placesInCloud(view, entering), MOST_MACHINES));
}

/** Undefined where the pods have room. */
export function describeLack({ homeless, budget, contested }: Partial<Room> = {}): string | undefined {
  if (!homeless) return undefined;
  if (budget)
    return `the disruption budget ${keyOf(budget)} would stop its drain, as pod ${keyOf(homeless)} would have no node even with the replacement`;
  const taken = contested ? ", which pending pods would take first," : "";
  return `pod ${keyOf(homeless)} would fit neither its replacement${taken} nor any other node`;
}

/** For a lack that remains once the group has grown as far as it may. */
function remedyFor({ unfit }: Room, view: GroupView, entering: number): string {
  const { autoscaling } = view.group.spec;
  if (unfit) return "no new machine of the group is sure to hold that pod, so change it or the template";
  if (!autoscaling) return "raise spec.replicas, or lower the load";
  if (autoscaling.engine !== "Builtin") return "add a node, or lower the load";
  const ours = autoscaling.maxSize - view.ledger.target;
  const clouds = placesInCloud(view, entering);
  const limits = [
    ours <= clouds && "spec.autoscaling.maxSize",
    clouds <= ours && "the cloud group's maximum",
  ];
  return `raise ${limits.filter(Boolean).join(" and ")}, or lower the load`;
}

const describeWithRemedy = (room: Room, view: GroupView, entering = 0): string =>
  `${describeLack(room)}; ${remedyFor(room, view, entering)}`;

export const withLackOfRoom = (ledger: Ledger, { id }: Removal, view: GroupView): Ledger => ({
  ...ledger,
  lackedRoom: { id, basis: basisOf(view) },
});

/** Another spec or template is worth a new try. */
export function forgetLackOfRoom(view: GroupView): Ledger {
  const { ledger, machines } = view;
  const { id, basis } = ledger.lackedRoom ?? {};
  const holds = basis === basisOf(view) && machines.some((one) => one.id === id);
  return holds ? ledger : { ...ledger, lackedRoom: undefined };
}

/** A new machine's size is an estimate, so by itself it stops a launch only once one has been in vain. */
export function whyLaunchIsVain(machine: Machine, view: GroupView): string | undefined {
  const { ledger, staying } = view;
  if (!ledger.lackedRoom && !view.hasPendingPods()) return undefined;
  // A group that is above its target launches no replacement, and uses a machine that it has.
  const room = view.roomAfter(machine, Number(staying.length <= ledger.target) + growthLeft(view, 1));
  if (!room?.homeless || !(room.contested || ledger.lackedRoom)) return undefined;
  return describeWithRemedy(room, view, 1);
}

/** Adds what to do about it, unless the group may yet make room by itself. */
export function withRemedy(why: string, removal: Removal, machine: Machine, view: GroupView): string {
  const room = removal.usable && view.canLaunch ? view.roomAfter(machine, growthLeft(view)) : undefined;
  return room?.homeless ? describeWithRemedy(room, view) : why;
}

/** Keeps a replacement that is not enough, and waits for another, for as long as each brings the end closer. */
export function withOneMore(
  removal: Removal,
  machine: Machine,
  view: GroupView,
): Partial<Removal> | undefined {
  const { replacement, earlier = [], lacking = Number.POSITIVE_INFINITY } = removal;
  const left = growthLeft(view);
  // Until a reconcile has saved the replacement as usable, a plan counts it twice.
  const room = removal.usable && left > 0 ? view.roomAfter(machine, left) : undefined;
  if (!replacement || !room || room.homeless || room.machines === 0 || room.machines >= lacking)
    return undefined;
  return {
    state: "Launching",
    replacement: undefined,
    healthySince: undefined,
    earlier: removal.adopted ? earlier : [...earlier, replacement],
    lacking: room.machines,
  };
}
