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
import { methodOf } from "./methods.ts";
import { withOneMore } from "./room.ts";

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
export function pairNewcomers(view: GroupView): { ledger: Ledger; events: Event[] } {
  const events: Event[] = [];
  let { ledger, staying } = view;
  const zoneOf = (id: string): string | undefined => view.machines.find((one) => one.id === id)?.zone;
  for (const { id, zone, phase } of unpaired(view)) {
    const waiting = ledger.removals.filter(({ state }) => state === "Launching");
    const sameZone = waiting.find((one) => zoneOf(one.id) === zone);
    const removal = sameZone ?? waiting[0];
    if (!removal) break;
    const other =
      sameZone || view.cloud.choosesZone || removal.earlier
        ? undefined
        : methodOf(removal)?.alternativeIn?.(zone, { ...view, ledger, staying });
    const swap =
      other &&
      !ledger.renewal?.bad?.includes(removal.id) &&
      other.outdated === view.machines.find((one) => one.id === removal.id)?.outdated
        ? other
        : undefined;
    const victim = swap && { id: swap.id, workloads: view.workloadsOn(swap) };
    ledger = changeRemovals(ledger, [removal.id], {
      state: "Verifying",
      since: view.now,
      replacement: id,
      adopted: (phase === "Ready" && !view.newcomers.includes(id)) || undefined,
      usable: undefined,
      ...victim,
    });
    staying = staying.filter((one) => one !== swap);
    if (swap) {
      const message = `Replacing ${describeMachine(swap)} ahead of ${removal.id}: the new machine is in ${zone}.`;
      events.push({ reason: `Machine${removal.reason}`, message });
    }
  }
  return { ledger, events };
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

function startDrain(machine: Machine, view: GroupView): Transition {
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
  // Other machines, the end of other drains, or a label that the pods select may yet make room.
  if (ledger.removals.some(({ state }) => state === "Draining") || !(isMidway || complete))
    return { change: { healthySince } };
  const change = withOneMore(removal, machine, view);
  if (change) {
    const message = `Growing from ${ledger.target} to ${count(ledger.target + 1, "machine")}, to replace ${describeMachine(machine)}: ${why}.`;
    return { change, grows: true, event: { reason: "ScaleUp", message } };
  }
  return now - healthySince >= (isMidway ? PLACING_MS : SETTLING_MS)
    ? { cancel: why, backOff: !isMidway, noRoom: !consolidation }
    : { change: { healthySince } };
}

/** A fresh plan must have room for every pod. */
function planDrain(
  removal: Removal,
  machine: Machine,
  view: GroupView,
  budget: DisruptionBudget,
): Transition {
  const { ledger, machines } = view;
  const busy = isBusy(machine, view);
  if (busy && budget.replacedDrains <= 0) return STAY;
  const draining = new Set(ledger.removals.flatMap(({ id, state }) => (state === "Draining" ? id : [])));
  const noRoom = view.whyNoRoom(
    machine,
    machines.filter(({ id }) => draining.has(id)),
  );
  if (noRoom) return withoutRoom(removal, machine, view, noRoom);
  const refusal = view.whyNotEvict(machine);
  if (refusal) return { cancel: refusal };
  budget.replacedDrains -= Number(busy);
  return startDrain(machine, view);
}

/** A canary must be healthy for its whole soak. After that, each replacement only has to get its pods Ready. */
function soak(removal: Removal, view: GroupView): Transition {
  const { soakMs, healthySince, drainedAt = removal.since } = removal;
  const { now, joinMs } = view;
  const replacement = replacementOf(removal, view);
  if (!replacement)
    return soakMs === undefined
      ? { change: { state: "Drained" } }
      : { cancel: "the canary went before its soak ended", backOff: true };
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
