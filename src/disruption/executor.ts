// Carries every removal from state to state, whatever its reason. The provider takes it on from `Drained`.

import type { Ledger, Removal, RemovalState } from "../api/ledger.ts";
import type { Event } from "../api/node-group.ts";
import { hasLiveWorkload } from "../api/pods.ts";
import { isMember, isNodeReady, type Machine } from "../inventory/inventory.ts";
import {
  addRemoval,
  cancelRemoval,
  canUndo,
  changeRemovals,
  dropRemoval,
  isUnsent,
} from "../ledger/ledger.ts";
import { rollBack } from "../ledger/removal-backoff.ts";
import { type Command, type GroupView, isImminent } from "./method.ts";
import { methodOf } from "./methods.ts";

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
    return { ...addRemoval(ledger, removal), grewAt: replaced ? now : ledger.grewAt };
  }, known);
}

export const describeCommand = ({ machine: { id, node }, why }: Command): string =>
  `Removing ${id}${node ? ` (${node.metadata.name})` : ""}: ${why}.`;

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
  if (removal.deadline !== undefined || machine.state === "stopped" || !canUndo(removal)) return undefined;
  if (removal.state === "Launching" && !view.canLaunch) return "no replacement can be launched";
  if (machine.doubt && !method?.isDrained) return `it has no Node, and ${machine.doubt}`;
  return method?.whyCancel?.(machine, view);
}

function nextState(removal: Removal, machine: Machine, view: GroupView, drainEnded: boolean): RemovalState {
  const { state, deadline } = removal;
  const isDrained = methodOf(removal)?.isDrained;
  if (state === "Unconfirmed") return state;
  if (machine.state === "stopped") return "Drained";
  if (isDrained) return isDrained(removal, machine, view) ? "Drained" : "Draining";
  if (!machine.node) return "Drained";
  if (state === "Launching") {
    return (view.complete && view.canLaunch) || isImminent(deadline, view.now) ? "Draining" : state;
  }
  if (state === "Draining") return drainEnded ? "Drained" : state;
  return isOpenAgain(machine, view) ? "Draining" : state;
}

function advanceOne(
  ledger: Ledger,
  machine: Machine & { removal: Removal },
  view: GroupView,
  drain?: DrainResult,
): Progress {
  const { id, removal } = machine;
  const { now, group } = view;
  if (drain?.rolledBack && removal.state === "Draining") {
    const undoing = { why: drain.rolledBack, now, generation: group.metadata.generation };
    const event = { reason: "DrainRolledBack", message: `Keeping ${id}: ${drain.rolledBack}`, warning: true };
    return { ledger: rollBack(ledger, id, undoing), events: [event] };
  }
  const why = whyCancel(removal, machine, view);
  if (why) return { ledger: cancelRemoval(ledger, removal), events: [cancelled(removal, why)] };
  const state = nextState(removal, machine, view, drain !== undefined);
  const since = removal.state === "Launching" ? now : removal.since;
  return {
    ledger: state === removal.state ? ledger : changeRemovals(ledger, [id], { state, since }),
    events: [],
  };
}

export function advance(view: GroupView, drains: readonly DrainResult[]): Progress {
  const byId = new Map(view.machines.map((machine) => [machine.id, machine]));
  const events: Event[] = [];
  let { ledger } = view;
  for (const removal of view.ledger.removals) {
    const machine = byId.get(removal.id);
    const present = machine && (isMember(machine) || machine.state === "stopped");
    if (present && isUnsent(removal)) {
      const drain = drains.find(({ id, since }) => id === removal.id && since === removal.since);
      const progress = advanceOne(ledger, { ...machine, removal }, view, drain);
      ledger = progress.ledger;
      events.push(...progress.events);
    } else if (!present && (isUnsent(removal) || machine?.state !== "leaving")) {
      ledger = dropRemoval(ledger, removal.id);
    }
  }
  return { ledger, events };
}
