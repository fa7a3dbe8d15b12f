import type { LaunchFailure, Ledger } from "../api/ledger.ts";
import { type DueMachine, type Event, isArriving, type NodeGroup } from "../api/node-group.ts";
import { isWorkload } from "../api/pods.ts";
import { isMember, isNodeReady } from "../inventory/inventory.ts";
import { boundsOf } from "../ledger/bounds.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { canUndo, dropRemoval, isUnsent, stayingUnder, wantedSize } from "../ledger/ledger.ts";
import { ageBackoffs, describeRemovalBackoff, inForce } from "../ledger/removal-backoff.ts";
import {
  underCeiling,
  withArrivals,
  withinBounds,
  withLaunchFailure,
  withoutFilledZones,
} from "../ledger/target.ts";
import { DisruptionBudget, maxSurgeOf } from "./budget.ts";
import { advance, cancelled, type DrainResult, describeCommand, enter, type Progress } from "./executor.ts";
import { pairNewcomers } from "./launch-first.ts";
import type { DisruptionMethod, GroupFacts, GroupView } from "./method.ts";
import { interruptionOf } from "./methods/interrupted.ts";
import { rolledBack } from "./methods/rolled-back.ts";
import { GROUP_METHODS, methodOf, REPLACEMENT_METHODS } from "./methods.ts";
import { watchRoll } from "./roll.ts";
import { forgetLackOfRoom } from "./room.ts";

export interface Situation extends GroupFacts {
  /** As the cloud reported it. */
  failure?: LaunchFailure;
  drains?: readonly DrainResult[];
  backoffMs: number;
  /** How long the pod that a roll is watching may need to start. */
  startupMs?: number;
}

export interface Decision extends Progress {
  /** By reason, why a machine that is due stays. */
  blocked: Record<string, string | undefined>;
  /** The machines that wait to be replaced, each under its most urgent reason. */
  due: DueMachine[];
}

function viewOf(ledger: Ledger, situation: Situation): GroupView {
  const { cloud, machines, now } = situation;
  const staying = stayingUnder(ledger, machines);
  const complete = staying.length >= ledger.target && !staying.some(isArriving);
  // A back-off that this very decision has begun is not in the stored ledger yet.
  const backoffs = new Map(inForce(ledger.spared, now).map(([id, one]) => [id, describeRemovalBackoff(one)]));
  return {
    ...situation,
    whyNotDrain: (machine, alongside) =>
      backoffs.get(machine.id) ?? situation.whyNotDrain(machine, alongside),
    whyNotEvict: (machine) => backoffs.get(machine.id) ?? situation.whyNotEvict(machine),
    ledger,
    staying,
    complete,
    canLaunch: !cloud.cannotGrow && !activeBackoff(ledger, now),
  };
}

/** What is left of a group's budget under this ledger. */
export function budgetOf(
  group: NodeGroup,
  ledger: Ledger,
  now: number,
  { isBusy, room }: { isBusy(id: string): boolean; room?: number },
): DisruptionBudget {
  const { removals, target } = ledger;
  const draining = removals.filter(
    (one) => one.state === "Draining" && methodOf(one)?.voluntary && isBusy(one.id),
  ).length;
  const replacing = removals.filter(
    (one) => (one.launchFirst || one.reason === rolledBack.reason) && isUnsent(one),
  ).length;
  return new DisruptionBudget(group, now, {
    draining,
    room,
    replacements: maxSurgeOf(group, target) - replacing,
  });
}

function budgetIn(ledger: Ledger, { group, cloud, machines, podsOn, now }: Situation): DisruptionBudget {
  const isBusy = (id: string): boolean =>
    machines.some((one) => one.id === id && podsOn(one).some(isWorkload));
  return budgetOf(group, ledger, now, {
    isBusy,
    room: boundsOf(group, cloud, now).ceiling - wantedSize(ledger),
  });
}

function failLaunch(decision: Decision, failure: LaunchFailure | undefined, situation: Situation): Decision {
  if (!failure) return decision;
  const ledger = withLaunchFailure(decision.ledger, failure, situation);
  const begun = ledger.backoff === decision.ledger.backoff ? undefined : ledger.backoff;
  const events = begun ? [{ reason: begun.reason, message: describeBackoff(begun), warning: true }] : [];
  return { ...decision, ledger, events: [...decision.events, ...events] };
}

function runMethod(decision: Decision, method: DisruptionMethod, situation: Situation): Decision {
  const { reason } = method;
  const budget = budgetIn(decision.ledger, situation);
  const {
    commands,
    blocked,
    due = [],
    launchFailure,
  } = method.compute(viewOf(decision.ledger, situation), budget);
  const events = commands.map(
    (one): Event => ({
      reason: `Machine${reason}`,
      message: describeCommand(one),
      warning: one.machine.failure !== undefined,
    }),
  );
  const workloadsOn = method.voluntary ? situation.workloadsOn : undefined;
  const listed = new Set(decision.due.map(({ id }) => id));
  const next = {
    ledger: enter(decision.ledger, commands, { reason, now: situation.now, workloadsOn }),
    events: [...decision.events, ...events],
    blocked: { ...decision.blocked, [reason]: blocked },
    due: [
      ...decision.due.filter(({ id }) => !commands.some(({ machine }) => machine.id === id)),
      ...due.filter(({ id }) => !listed.has(id)),
    ],
  };
  return failLaunch(next, launchFailure, situation);
}

/** A machine that is still there is quicker than any launch. */
function takeBackForGrowth(decision: Decision, { machines, cloud }: Situation): Decision {
  const { ledger } = decision;
  const missing = Math.max(0, ledger.target - stayingUnder(ledger, machines).length);
  const isSound = (id: string): boolean =>
    machines.some(
      (one) => one.id === id && isMember(one) && isNodeReady(one.node) && !interruptionOf(one, cloud),
    );
  // An outdated machine cannot be a replacement. In the place of one, it would cancel it at every reconcile.
  const awaited = ledger.removals.filter(({ state }) => state === "Launching").length;
  const isOutdated = (id: string): boolean => machines.some((one) => one.id === id && one.outdated);
  const taken = ledger.removals
    .filter(
      (one) => missing > 0 && one.reusable && methodOf(one)?.voluntary && canUndo(one) && isSound(one.id),
    )
    .filter(({ id }) => missing > awaited || !isOutdated(id))
    .slice(0, missing);
  return {
    ...decision,
    ledger: taken.reduce((rest, { id }) => dropRemoval(rest, id), ledger),
    events: [...decision.events, ...taken.map((one) => cancelled(one, "the group needs it again"))],
  };
}

/** What the ledger should say, given one reading of the cloud and the cluster. */
export function decide(known: Ledger, situation: Situation): Decision {
  const { group, drains = [], failure, now } = situation;
  const aged = forgetLackOfRoom(viewOf(ageBackoffs(known, group, now), situation));
  const roll = watchRoll(viewOf(aged, situation), situation.startupMs);
  const paired = pairNewcomers(viewOf(roll.ledger, situation));
  const { ledger, events: progress } = advance(
    viewOf(paired, situation),
    budgetIn(paired, situation),
    drains,
  );
  const events = [...roll.events, ...progress];
  const undecided = { ledger, events, blocked: {}, due: [] };
  // The budget of a paused group admits nothing, so these only say what is due.
  if (group.spec.paused)
    return REPLACEMENT_METHODS.reduce(
      (decision: Decision, method) => runMethod(decision, method, situation),
      undecided,
    );

  const sized = withArrivals(withinBounds(ledger, situation), situation);
  let decision = failLaunch({ ...undecided, ledger: sized }, failure, situation);
  for (const method of GROUP_METHODS) {
    if (method.voluntary) decision = takeBackForGrowth(decision, situation);
    decision = runMethod(decision, method, situation);
  }
  return { ...decision, ledger: withoutFilledZones(underCeiling(decision.ledger, situation), situation) };
}
