// The states that a removal has only if its replacement is launched first: Launching, Verifying and Soaking.

import type { Ledger, Removal } from "../api/ledger.ts";
import type { Event } from "../api/node-group.ts";
import { isReadyPod } from "../api/pods.ts";
import { describeMachine, type Machine, nameOf } from "../inventory/inventory.ts";
import { changeRemovals, isWaitingToDrain, launchedIds } from "../ledger/ledger.ts";
import { workloadOf } from "../ledger/removal-backoff.ts";
import { compareText } from "../planner/order.ts";
import { SETTLING_MS } from "../planner/template.ts";
import { formatDuration, MINUTE, SECOND } from "../runtime/time.ts";
import { count } from "../runtime/words.ts";
import type { DisruptionBudget } from "./budget.ts";
import { type GroupView, isBusy, isImminent, spareIn } from "./method.ts";
import { interruptionOf } from "./methods/interrupted.ts";
import { methodOf } from "./methods.ts";
import { victimsFor } from "./roll-zones.ts";
import { withOneMore, withRemedy } from "./room.ts";

/** Where one removal goes next. */
export type Transition =
  /** With `grows`, the group's target rises by one. */
  { change: Partial<Removal>; event?: Event; grows?: boolean } | Cancellation | { halt: string };

export interface Cancellation {
  cancel: string;
  /** The same would happen again if it were tried at once. */
  backOff?: boolean;
  /** Its replacement has no room for its pods. */
  noRoom?: boolean;
}

/** Until the last drain's pods are seen on their nodes, they may seem to take other pods' room. */
const PLACING_MS = 3 * SECOND;

/** The cloud launches one after another for as long as its own health checks end them, and none is ever overdue. */
const MOST_LOST = 2;

export const STAY: Transition = { change: {} };

export const replacementOf = ({ replacement }: Removal, { staying }: GroupView): Machine | undefined =>
  staying.find(({ id }) => id === replacement);

/** With those that were not enough. */
export const launchedFor = (removal: Removal, { staying }: GroupView): Machine[] =>
  staying.filter(({ id }) => launchedIds(removal).includes(id));

/** Where fewer machines are missing than removals wait for, some are here already: taken back, or no longer surplus. */
function unpaired(view: GroupView): Machine[] {
  const { ledger, staying, newcomers } = view;
  const { removals, target } = ledger;
  const fresh = staying.filter(({ id }) => newcomers.includes(id));
  const waiting = removals.filter(({ state }) => state === "Launching").length;
  const present = waiting - fresh.length - Math.max(0, target - staying.length);
  if (present <= 0) return fresh;
  const joinedAt = ({ node }: Machine): string => node?.metadata.creationTimestamp ?? "~";
  const others = spareIn(view)
    .filter((one) => !fresh.includes(one))
    .sort((a, b) => compareText(joinedAt(b), joinedAt(a)));
  return [...fresh, ...others.slice(0, present)];
}

/** Gives each new machine to a removal that waits for one: in its own zone if there is one, so the zones stay even. */
export function pairNewcomers(view: GroupView): Ledger {
  let { ledger } = view;
  const zoneOf = (id: string): string | undefined => view.machines.find((one) => one.id === id)?.zone;
  for (const { id, zone, phase } of unpaired(view)) {
    const waiting = ledger.removals.filter(({ state }) => state === "Launching");
    const removal = waiting.find((one) => zoneOf(one.id) === zone) ?? waiting[0];
    if (!removal) break;
    ledger = changeRemovals(ledger, [removal.id], {
      state: "Verifying",
      since: view.now,
      replacement: id,
      adopted: (phase === "Ready" && !view.newcomers.includes(id)) || undefined,
      usable: undefined,
    });
  }
  return ledger;
}

function whyNotWait(
  removal: Removal,
  machine: Machine,
  view: GroupView,
  budget: DisruptionBudget,
): string | undefined {
  if (!removal.surge) return "the group's maximum leaves no room for a replacement";
  if (removal.state === "Launching" && !view.canLaunch) return "no replacement can be launched";
  if (removal.state === "Launching" && view.complete) return "the group needs no other machine";
  const closure = budget.closureFor({
    busy: isBusy(machine, view),
    skipsWindows: methodOf(removal)?.skipsWindows,
  });
  return closure?.why ?? view.cloud.cannotShrink;
}

function startDrain(machine: Machine, view: GroupView): { change: Partial<Removal> } {
  const serving = view
    .podsOn(machine)
    .filter(isReadyPod)
    .flatMap((pod) => workloadOf(pod) ?? []);
  return {
    change: {
      state: "Draining",
      since: view.now,
      healthySince: undefined,
      serving: serving.length > 0 ? [...new Set(serving)] : undefined,
    },
  };
}

/** The time starts again where the replacement was usable, and has got a pod while the drain waited for its turn. */
function awaitUsable({ usable, since, lost = 0 }: Removal, { id }: Machine, view: GroupView): Transition {
  const { now, joinMs } = view;
  if (usable) return { change: { usable: undefined, since: now } };
  if (lost >= MOST_LOST)
    return { cancel: `${lost} replacements in a row went before they could be used`, backOff: true };
  return now - since > joinMs + MINUTE
    ? { cancel: `its replacement ${id} did not become usable`, backOff: true }
    : STAY;
}

/** No pod is evicted until the replacement is usable. */
function verify(removal: Removal, machine: Machine, view: GroupView, budget: DisruptionBudget): Transition {
  const { consolidation, lost = 0 } = removal;
  if (consolidation?.abandoned)
    return { cancel: consolidation.abandoned.why, backOff: consolidation.abandoned.backOff };
  if (consolidation) return consolidation.turn ? planDrain(removal, machine, view, budget) : STAY;
  if (removal.state === "Launching") return STAY;
  const replacement = replacementOf(removal, view);
  if (!replacement) return { change: { state: "Launching", replacement: undefined, lost: lost + 1 } };
  if (removal.revision && replacement.outdated)
    return { cancel: `its replacement ${replacement.id} is outdated too`, backOff: true };
  if (replacement.phase !== "Ready" || replacement.cordoned || view.unreadyOn(replacement).length > 0)
    return awaitUsable(removal, replacement, view);
  if (removal.deadline !== undefined) return startDrain(machine, view);
  const next = planDrain(removal, machine, view, budget);
  return "change" in next ? { ...next, change: { ...next.change, usable: true, lost: undefined } } : next;
}

function withoutRoom(removal: Removal, machine: Machine, view: GroupView, why: string): Transition {
  const { ledger, complete, now } = view;
  const { healthySince = now, consolidation } = removal;
  // A command that has moved pods already gives up this node alone, which may leave room for the rest.
  const isMidway = consolidation !== undefined && consolidation.nodes[0] !== nameOf(machine);
  const whyNoRoom = consolidation ? undefined : withRemedy(why, removal, machine, view);
  const wait = { change: { healthySince, whyNoRoom } };
  // Other machines, the end of other drains, or a label that the pods select may yet make room.
  if (ledger.removals.some(({ state }) => state === "Draining") || !(isMidway || complete)) return wait;
  const change = withOneMore(removal, machine, view);
  if (change) {
    const message = `Growing from ${ledger.target} to ${count(ledger.target + 1, "machine")}, to replace ${describeMachine(machine)}: ${why}.`;
    return { change, grows: true, event: { reason: "ScaleUp", message } };
  }
  return now - healthySince >= (isMidway ? PLACING_MS : SETTLING_MS)
    ? { cancel: whyNoRoom ?? why, backOff: !isMidway, noRoom: !consolidation }
    : wait;
}

/** A fresh plan must have room for every pod. Another node goes first only as its drain starts, so that choice is final. */
function planDrain(removal: Removal, own: Machine, view: GroupView, budget: DisruptionBudget): Transition {
  const { ledger, machines } = view;
  const hasTurn = (one: Machine): boolean => budget.replacedDrains > 0 || !isBusy(one, view);
  if (!hasTurn(own)) return STAY;
  const draining = new Set(ledger.removals.flatMap(({ id, state }) => (state === "Draining" ? id : [])));
  const alongside = machines.filter(({ id }) => draining.has(id));
  const noRoom = view.whyNoRoom(own, alongside);
  const canGoFirst = (other: Machine): boolean =>
    !budget.closureFor({ busy: isBusy(other, view) }) &&
    !view.whyNoRoom({ ...other, removal: own.removal }, alongside);
  const victim =
    victimsFor(removal, own, view).find((one) => (one === own ? !noRoom : canGoFirst(one))) ?? own;
  if (victim === own && noRoom) return withoutRoom(removal, own, view, noRoom);
  if (!hasTurn(victim)) return STAY;
  const refusal = view.whyNotEvict(victim);
  if (refusal) return { cancel: refusal };
  budget.replacedDrains -= Number(isBusy(victim, view));
  const { change } = startDrain(victim, view);
  if (victim === own) return { change };
  const message = `Replacing ${describeMachine(victim)} first, to keep the zones even. ${describeMachine(own)} stays until its turn.`;
  return {
    change: { ...change, id: victim.id, workloads: view.workloadsOn(victim) },
    event: { reason: `Machine${removal.reason}`, message },
  };
}

/** The old node opens again at once, so the canary's pods have a place, and the canary needs no replacement. */
export function whyCanaryIsLost(removal: Removal, view: GroupView): string | undefined {
  const { soakMs, state } = removal;
  if (soakMs === undefined || (state !== "Draining" && state !== "Soaking")) return undefined;
  const canary = replacementOf(removal, view);
  if (!canary) return "the canary went before its soak ended";
  const notice = interruptionOf(canary, view.cloud);
  return notice && `the canary ${nameOf(canary)} is interrupted before its soak has ended`;
}

/** A canary must be healthy for its whole soak. After that, each replacement only has to get its pods Ready. */
function soak(removal: Removal, view: GroupView): Transition {
  const { soakMs, healthySince, drainedAt = removal.since } = removal;
  const { now, joinMs } = view;
  const replacement = replacementOf(removal, view);
  if (!replacement) return { change: { state: "Drained" } };
  const sick = launchedFor(removal, view).find(
    (one) => one.phase !== "Ready" || view.unreadyOn(one).length > 0,
  );
  if (sick) {
    const limit = 3 * (soakMs ?? 0) + joinMs;
    return now - drainedAt > limit
      ? { halt: `the new node ${nameOf(sick)} did not stay healthy within ${formatDuration(limit)}` }
      : { change: { healthySince: undefined } };
  }
  if (now - (healthySince ?? now) < (soakMs ?? 0)) return { change: { healthySince: healthySince ?? now } };
  const message = `The canary ${nameOf(replacement)} has been healthy for ${formatDuration(soakMs ?? 0)}, so the roll goes on.`;
  return {
    change: { state: "Drained" },
    event: soakMs === undefined ? undefined : { reason: "CanaryPassed", message },
  };
}

/** For a removal in `Launching`, `Verifying` or `Soaking`. */
export function followReplacement(
  removal: Removal,
  machine: Machine,
  view: GroupView,
  budget: DisruptionBudget,
): Transition {
  if (!isWaitingToDrain(removal)) return soak(removal, view);
  if (isImminent(removal.deadline, view.now)) return startDrain(machine, view);
  const why = removal.deadline === undefined && whyNotWait(removal, machine, view, budget);
  return why ? { cancel: why } : verify(removal, machine, view, budget);
}
