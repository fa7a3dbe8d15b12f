// What every launch-first replacement has in common, whatever makes a node due for it.

import type { DueMachine, NodeGroup } from "../api/node-group.ts";
import { keyOf } from "../api/objects.ts";
import { controllerOf, isWorkload } from "../api/pods.ts";
import { isPooled, type Machine } from "../inventory/inventory.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { isUnsent, wantedSize } from "../ledger/ledger.ts";
import { sizeInMachines } from "../ledger/units.ts";
import { DO_NOT_DISRUPT, SAFE_TO_EVICT } from "../planner/annotations.ts";
import { whyDrainCannotFinish } from "../planner/blockers.ts";
import { parseDuration } from "../runtime/time.ts";
import type { DisruptionBudget } from "./budget.ts";
import {
  type Command,
  type DisruptionMethod,
  type GroupView,
  isBusy,
  type Proposal,
  spareIn,
} from "./method.ts";
import { needsCanary } from "./roll.ts";
import { whyLaunchIsVain } from "./room.ts";

export interface ReplacementRule {
  reason: string;
  whyDue(machine: Machine, group: NodeGroup, now: number): string | undefined;
  /** Why none of the due machines may be replaced now. */
  whyNone?(view: GroupView): Wait | undefined;
  /** A person or a fault calls for it: it keeps to no window, and the old node is not kept for a soak. */
  urgent?: boolean;
  /** A person asked for this very node, so no annotation, protection or halt keeps it. */
  overrides?: boolean;
}

export type Wait = Pick<DueMachine, "state" | "waitsFor">;
export type ReplacementMethod = DisruptionMethod & Pick<ReplacementRule, "whyDue">;

export const blocked = (waitsFor: string): Wait => ({ state: "Blocked", waitsFor });
const inTurn = (waitsFor: string): Wait => ({ state: "Renewing", waitsFor });
const AFTER_ROLL_BACK = inTurn("a replacement that was rolled back has yet to be removed");

/** It gets a replacement, so what only forbids a scale-down does not hold. */
export function whyNotReplace({ pinned, unread, node }: Machine): string | undefined {
  if (pinned) return "it is protected from scale-in";
  if (unread) return "its zone cannot be read";
  return node?.metadata.annotations?.[DO_NOT_DISRUPT] === "true"
    ? `it is annotated ${DO_NOT_DISRUPT}=true`
    : undefined;
}

function whyNotByChoice(machine: Machine, view: GroupView): string | undefined {
  const bare = view
    .podsOn(machine)
    .find(
      (pod) => isWorkload(pod) && !controllerOf(pod) && pod.metadata.annotations?.[SAFE_TO_EVICT] !== "true",
    );
  const lost =
    bare &&
    `pod ${keyOf(bare)} has no controller to recreate it; annotate it ${SAFE_TO_EVICT}=true to let it go`;
  return whyNotReplace(machine) ?? view.whyNotDrain(machine) ?? lost;
}

function whyKept(machine: Machine, view: GroupView, rule: ReplacementRule): Wait | undefined {
  const why = rule.overrides ? view.whyNotEvict(machine) : whyNotByChoice(machine, view);
  // A back-off says only that a drain failed, and a stall says which pod to mend.
  const stall = why && !view.ledger.spared?.[machine.id] ? undefined : view.stallOf(machine);
  // The pod that it waits for may only lack room, which has another remedy.
  if (stall && !stall.passing) return whyNoRoom(machine, view) ?? blocked(stall.why);
  if (why) return blocked(why);
  return stall && !rule.urgent ? inTurn(stall.why) : undefined;
}

function whyNotThis(
  machine: Machine,
  view: GroupView,
  budget: DisruptionBudget,
  rule: ReplacementRule,
): Wait | undefined {
  const kept = whyKept(machine, view, rule);
  if (kept) return kept;
  const closure = budget.closureFor({ busy: isBusy(machine, view), skipsWindows: rule.urgent });
  return (
    closure && {
      state: closure.reason === "OutsideWindow" ? closure.reason : "Blocked",
      waitsFor: closure.why,
    }
  );
}

function whyNoLaunch(view: GroupView, { overrides }: ReplacementRule): Wait | undefined {
  const { cloud, ledger, massFailure, now } = view;
  const { halted } = ledger.renewal ?? {};
  const held = activeBackoff(ledger, now);
  if (halted && !overrides)
    return { state: "Halted", waitsFor: "the roll is halted until the template changes" };
  if (massFailure) return blocked("a large share of the group's machines has failed at once");
  const why = cloud.cannotShrink ?? cloud.cannotGrow ?? (held && describeBackoff(held).replace(/\.$/, ""));
  return why ? blocked(why) : undefined;
}

/** What one more replacement waits for, with `starting` entered already. */
function whyNotNext(
  view: GroupView,
  budget: DisruptionBudget,
  starting: readonly Command[],
  urgent = false,
): Wait | undefined {
  const { ledger, cloud, machines } = view;
  const underWay = ledger.removals.filter((one) => one.launchFirst && isUnsent(one));
  if (!urgent && [...underWay, ...starting].some(({ soakMs }) => soakMs !== undefined))
    return inTurn("the canary has yet to prove healthy");
  const isReplacing = underWay.length + starting.length > 0;
  if (starting.length >= budget.replacements)
    return isReplacing ? inTurn("other nodes are being replaced (maxSurge)") : AFTER_ROLL_BACK;
  const { max } = sizeInMachines(cloud);
  if (wantedSize(ledger) + starting.length >= max) {
    if (isReplacing) return inTurn("other nodes are being replaced");
    return blocked(
      `the cloud group is at its maximum of ${max} machines, so no replacement can launch; raise that maximum, or lower the group's size`,
    );
  }
  // Last, as the pool is renewed only for a roll that nothing else holds up.
  const renewsPool = view.group.spec.renewal?.outdated && !cloud.versionOwner;
  return !urgent && renewsPool && machines.some((one) => isPooled(one) && one.outdated)
    ? inTurn("the warm pool's outdated members are replaced first")
    : undefined;
}

/** A group that is above its target launches nothing, so one of its machines must serve. */
function whyNoneComes(machine: Machine, view: GroupView, starting: readonly Command[]): Wait | undefined {
  const { staying, ledger } = view;
  if (staying.length <= ledger.target) return undefined;
  const going = new Set([machine, ...starting.map((one) => one.machine)]);
  if (spareIn(view).filter((one) => !going.has(one)).length > starting.length) return undefined;
  const why = `the group must first shrink to its target of ${ledger.target}`;
  return starting.length + ledger.removals.length > 0 ? inTurn(why) : blocked(why);
}

/** It takes a plan of the whole cluster, so only the machine that is next is asked. */
function whyNoRoom(machine: Machine, view: GroupView): Wait | undefined {
  const why = whyLaunchIsVain(machine, view);
  return why ? blocked(why) : undefined;
}

/** A lack of room outlasts the roll-back that it has caused, so that is the thing to say. */
const orLackOfRoom = (turn: Wait | undefined, machine: Machine, view: GroupView): Wait | undefined =>
  turn && turn !== AFTER_ROLL_BACK ? turn : (whyNoRoom(machine, view) ?? turn);

/** Machines of a bad revision go first. A canary takes on pods that have siblings, as these can fail at no cost. */
function inOrder(due: Machine[], view: GroupView): Machine[] {
  const bad = new Set(view.ledger.renewal?.bad);
  const wantsProbe = needsCanary(view);
  const rankOf = (machine: Machine): number => {
    if (bad.has(machine.id)) return 0;
    if (!wantsProbe) return 1;
    const sizes = Object.values(view.workloadsOn(machine) ?? {});
    return sizes.length === 0 ? 4 : 1 + Number(sizes.includes(1)) + Number(sizes.every((size) => size === 1));
  };
  const ranks = new Map(due.map((machine) => [machine, rankOf(machine)]));
  const ageOf = ({ node }: Machine): string => node?.metadata.creationTimestamp ?? "";
  return due.sort(
    (a, b) =>
      (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0) ||
      ageOf(a).localeCompare(ageOf(b)) ||
      a.id.localeCompare(b.id),
  );
}

/** An outdated machine is kept until the new revision has proved healthy, unless it is no better itself. */
function commandFor(machine: Machine, why: string, view: GroupView, { urgent }: ReplacementRule): Command {
  const { group, cloud, ledger } = view;
  const command: Command = { machine, why, surge: true, state: "Launching" };
  if (urgent || !machine.outdated || ledger.renewal?.bad?.includes(machine.id)) return command;
  const soakMs = needsCanary(view) ? parseDuration(group.spec.renewal?.soak ?? "") : undefined;
  return { ...command, revision: cloud.revision, soakMs };
}

export function replacementMethod(rule: ReplacementRule): ReplacementMethod {
  const { reason, whyDue, urgent, overrides } = rule;
  const dueIn = (view: GroupView): Machine[] =>
    inOrder(
      view.staying.filter((one) => one.phase === "Ready" && one.node && whyDue(one, view.group, view.now)),
      view,
    );

  function compute(view: GroupView, budget: DisruptionBudget): Proposal {
    const machines = dueIn(view);
    const forAll = machines.length > 0 ? (rule.whyNone?.(view) ?? whyNoLaunch(view, rule)) : undefined;
    const commands: Command[] = [];
    const due: DueMachine[] = [];
    for (const machine of machines) {
      const why = whyDue(machine, view.group, view.now) ?? "";
      const wait =
        forAll ??
        whyNotThis(machine, view, budget, rule) ??
        whyNoneComes(machine, view, commands) ??
        orLackOfRoom(whyNotNext(view, budget, commands, urgent), machine, view);
      if (wait) due.push({ id: machine.id, reason, why, ...wait });
      else commands.push(commandFor(machine, why, view, rule));
    }
    return { commands, due };
  }

  return {
    reason,
    whyDue,
    compute,
    voluntary: true,
    skipsWindows: urgent,
    veto: overrides ? undefined : (pods, _, now) => whyDrainCannotFinish(pods, [], now),
    alternativeIn: (zone, view) =>
      urgent ? undefined : dueIn(view).find((one) => one.zone === zone && !whyKept(one, view, rule)),
    whyCancel(machine, view) {
      const { group, cloud, ledger, now } = view;
      if (!overrides && ledger.renewal?.halted) return "the roll is halted";
      // A look-up that fails for a moment changes nothing.
      const isUnknown = machine.removal?.revision !== undefined && cloud.revision === undefined;
      if (machine.node && !isUnknown && !whyDue(machine, group, now))
        return "it is no longer due to be replaced";
      return overrides ? undefined : whyNotReplace({ ...machine, unread: false });
    },
  };
}
