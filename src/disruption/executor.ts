// Carries every removal from state to state, whatever its reason. The provider takes it on from `Drained`.

import type { Ledger, Removal, RemovalState } from "../api/ledger.ts";
import type { Event } from "../api/node-group.ts";
import { hasLiveWorkload } from "../api/pods.ts";
import { describeMachine, isMember, isNodeReady, type Machine } from "../inventory/inventory.ts";
import {
  addRemoval,
  cancelRemoval,
  canUndo,
  changeRemovals,
  dropRemoval,
  grow,
  isUnsent,
  isWaitingToDrain,
  stayingUnder,
} from "../ledger/ledger.ts";
import { rollBack } from "../ledger/removal-backoff.ts";
import type { DisruptionBudget } from "./budget.ts";
import {
  type Cancellation,
  followReplacement,
  launchedFor,
  STAY,
  type Transition,
  whyCanaryIsLost,
} from "./launch-first.ts";
import { type Command, type GroupView, isBusy } from "./method.ts";
import { interruptionOf } from "./methods/interrupted.ts";
import { rolledBack } from "./methods/rolled-back.ts";
import { methodOf } from "./methods.ts";
import { halt, withProven } from "./roll.ts";
import { withLackOfRoom } from "./room.ts";

/** How one of the controller's own drains has ended. */
export interface DrainResult extends Pick<Removal, "id" | "since"> {
  /** Why it was given up. */
  rolledBack?: string;
}

export interface Progress {
  ledger: Ledger;
  events: Event[];
}

export interface Entry {
  reason: string;
  now: number;
  workloadsOn?(machine: Machine): Removal["workloads"];
}

export function enter(
  known: Ledger,
  commands: readonly Command[],
  { reason, now, workloadsOn }: Entry,
): Ledger {
  return commands.reduce((ledger, { machine, state = "Draining", ...command }) => {
    const replaced = !command.lowersTarget && !command.reusable;
    const removal = {
      id: machine.id,
      reason,
      state,
      since: now,
      workloads: workloadsOn?.(machine),
      ...command,
    };
    const launchFirst = state === "Launching" || undefined;
    const plannedZones = launchFirst ? [...(ledger.plannedZones ?? []), machine.zone] : ledger.plannedZones;
    return {
      ...addRemoval(ledger, { ...removal, launchFirst }),
      plannedZones,
      grewAt: replaced ? now : ledger.grewAt,
    };
  }, known);
}

export const describeCommand = ({ machine, why, state }: Command): string =>
  `${state === "Launching" ? "Replacing" : "Removing"} ${describeMachine(machine)}: ${why}.`;

export const cancelled = ({ id }: Removal, why: string): Event => ({
  reason: "RemovalCancelled",
  message: `Keeping ${id}: ${why}.`,
});

/** A pod has come, or someone has lifted the cordon, since its drain ended. */
export const isOpenAgain = (machine: Machine, { podsOn, now }: Pick<GroupView, "podsOn" | "now">): boolean =>
  isNodeReady(machine.node) &&
  (!machine.node?.spec?.unschedulable || hasLiveWorkload(podsOn(machine), now, machine.node));

function whyCancel(removal: Removal, machine: Machine, view: GroupView): string | undefined {
  const method = methodOf(removal);
  const { group, cloud } = view;
  if (removal.deadline !== undefined || machine.state === "stopped" || !canUndo(removal)) return undefined;
  if (machine.doubt && !method?.isDrained) return `it has no Node, and ${machine.doubt}`;
  if (method?.voluntary && group.spec.disruption?.paused) return "spec.disruption.paused is true";
  if (removal.revision && (cloud.revision ?? removal.revision) !== removal.revision)
    return "the template has changed again";
  return method?.whyCancel?.({ ...machine, removal }, view);
}

const moveTo = (state: RemovalState): Transition => ({ change: { state } });

/** For a machine that runs, has a Node, and is drained by the controller. */
function followDrain(removal: Removal, machine: Machine, { view, budget, drain }: Circumstances): Transition {
  const { state, revision } = removal;
  const lost = whyCanaryIsLost(removal, view);
  if (lost) return { cancel: lost, backOff: true };
  if (state === "Draining") {
    if (drain?.rolledBack) return { cancel: drain.rolledBack, backOff: true };
    if (!drain) return STAY;
    return revision ? { change: { state: "Soaking", drainedAt: view.now } } : moveTo("Drained");
  }
  if (!isWaitingToDrain(removal) && isOpenAgain(machine, view)) return moveTo("Draining");
  return state === "Drained" ? STAY : followReplacement(removal, machine, view, budget);
}

function transitionOf(removal: Removal, machine: Machine, circumstances: Circumstances): Transition {
  const { view } = circumstances;
  const isDrained = methodOf(removal)?.isDrained;
  const why = whyCancel(removal, machine, view);
  if (why) return { cancel: why };
  if (removal.state === "Unconfirmed") return STAY;
  if (machine.state === "stopped") return moveTo("Drained");
  if (isDrained) return moveTo(isDrained(removal, machine, view) ? "Drained" : "Draining");
  return machine.node ? followDrain(removal, machine, circumstances) : moveTo("Drained");
}

/**
 * What was launched for it goes again, unless it is healthy and at work. The surplus method then chooses between them,
 * which it must not where the pods of the old machine would have no room, unless this drain could not finish.
 */
function withoutLaunched(removal: Removal, view: GroupView, noRoom = false): Progress {
  const { cloud, ledger, machines, now } = view;
  const isLast = ({ id }: Machine): boolean => id === removal.replacement;
  const going = launchedFor(removal, view)
    .filter((one) => !(removal.adopted && isLast(one)) && !interruptionOf(one, cloud))
    .filter(
      (one) =>
        !isBusy(one, view) || ledger.renewal?.halted || (noRoom && isLast(one) && !view.whyNotDrain(one, [])),
    );
  // A failed launch or a lower maximum may have taken their places back already.
  let places = ledger.target - (stayingUnder(ledger, machines).length - going.length);
  const commands = going.flatMap((machine) => {
    const lowersTarget = (!isLast(machine) && places-- > 0) || undefined;
    return rolledBack.compute({ machine, surge: removal.surge, lowersTarget }).commands;
  });
  return {
    ledger: enter(ledger, commands, { reason: rolledBack.reason, now }),
    events: commands.map((one) => ({ reason: `Machine${rolledBack.reason}`, message: describeCommand(one) })),
  };
}

function cancel(removal: Removal, { cancel: why, backOff, noRoom }: Cancellation, view: GroupView): Progress {
  const { group, now } = view;
  const undoing = { why, now, generation: group.metadata.generation };
  // Before its drain no pod has moved, so only this machine backs off.
  const unmoved = isWaitingToDrain(removal)
    ? changeRemovals(view.ledger, [removal.id], { workloads: undefined })
    : view.ledger;
  const ledger = backOff ? rollBack(unmoved, removal.id, undoing) : cancelRemoval(view.ledger, removal);
  const event =
    backOff && !isWaitingToDrain(removal)
      ? { reason: "DrainRolledBack", message: `Keeping ${removal.id}: ${why}`, warning: true }
      : cancelled(removal, why);
  const noted = noRoom ? withLackOfRoom(ledger, removal, view) : ledger;
  const undone = withoutLaunched(removal, { ...view, ledger: noted }, noRoom);
  return { ...undone, events: [event, ...undone.events] };
}

interface Circumstances {
  view: GroupView;
  budget: DisruptionBudget;
  drain?: DrainResult;
}

function advanceOne(removal: Removal, machine: Machine, circumstances: Circumstances): Progress {
  const { view } = circumstances;
  const next = transitionOf(removal, machine, circumstances);
  if ("cancel" in next) return cancel(removal, next, view);
  if ("halt" in next) return halt(view.ledger, next.halt, view);
  const sized = next.grows ? grow(view.ledger, 1, view.now, [machine.zone]) : view.ledger;
  const ledger = changeRemovals(sized, [removal.id], { whyNoRoom: undefined, ...next.change });
  const passed =
    removal.state === "Soaking" && next.change.state === "Drained" && removal.soakMs !== undefined;
  return {
    ledger: passed && removal.revision ? withProven(ledger, removal.revision) : ledger,
    events: next.event ? [next.event] : [],
  };
}

export function advance(
  start: GroupView,
  budget: DisruptionBudget,
  drains: readonly DrainResult[],
): Progress {
  const byId = new Map(start.machines.map((machine) => [machine.id, machine]));
  const events: Event[] = [];
  let { ledger } = start;
  for (const removal of start.ledger.removals) {
    const machine = byId.get(removal.id);
    const present = machine && (isMember(machine) || machine.state === "stopped");
    if (present && isUnsent(removal)) {
      const drain = drains.find(({ id, since }) => id === removal.id && since === removal.since);
      const progress = advanceOne(removal, machine, { view: { ...start, ledger }, budget, drain });
      ledger = progress.ledger;
      events.push(...progress.events);
    } else if (!present && (isUnsent(removal) || machine?.state !== "leaving")) {
      ledger = dropRemoval(ledger, removal.id);
    }
  }
  return { ledger, events };
}
