import type { LaunchFailure, Ledger, Removal } from "../api/ledger.ts";
import { type Event, isArriving, type NodeGroup } from "../api/node-group.ts";
import { isWorkload } from "../api/pods.ts";
import { isMember, isNodeReady, type Machine } from "../inventory/inventory.ts";
import { boundsOf } from "../ledger/bounds.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { canUndo, dropRemoval, stayingUnder, wantedSize } from "../ledger/ledger.ts";
import { ageBackoffs } from "../ledger/removal-backoff.ts";
import {
  underCeiling,
  withArrivals,
  withinBounds,
  withLaunchFailure,
  withoutFilledZones,
} from "../ledger/target.ts";
import { DisruptionBudget } from "./budget.ts";
import { advance, cancelled, type DrainResult, describeCommand, enter, type Progress } from "./executor.ts";
import type { DisruptionMethod, GroupFacts, GroupView } from "./method.ts";
import { interruptionOf } from "./methods/interrupted.ts";
import { GROUP_METHODS, methodOf } from "./methods.ts";

export interface Situation extends GroupFacts {
  /** As the cloud reported it. */
  failure?: LaunchFailure;
  drains?: readonly DrainResult[];
  backoffMs: number;
  workloadsOn(machine: Machine): Removal["workloads"];
}

export interface Decision extends Progress {
  /** By reason, why a machine that is due stays. */
  blocked: Record<string, string | undefined>;
}

function viewOf(ledger: Ledger, situation: Situation): GroupView {
  const { cloud, machines, now } = situation;
  const staying = stayingUnder(ledger, machines);
  const complete = staying.length >= ledger.target && !staying.some(isArriving);
  return {
    ...situation,
    ledger,
    staying,
    complete,
    canLaunch: !cloud.cannotGrow && !activeBackoff(ledger, now),
  };
}

/** What is left of a group's budget under this ledger. */
export function budgetOf(
  group: NodeGroup,
  { removals }: Ledger,
  isBusy: (id: string) => boolean,
  room = 0,
): DisruptionBudget {
  const draining = removals.filter(
    (one) => one.state === "Draining" && methodOf(one)?.voluntary && isBusy(one.id),
  );
  return new DisruptionBudget(group, draining.length, room);
}

function failLaunch(decision: Decision, failure: LaunchFailure | undefined, situation: Situation): Decision {
  if (!failure) return decision;
  const ledger = withLaunchFailure(decision.ledger, failure, situation);
  const begun = ledger.backoff === decision.ledger.backoff ? undefined : ledger.backoff;
  const events = begun ? [{ reason: begun.reason, message: describeBackoff(begun), warning: true }] : [];
  return { ...decision, ledger, events: [...decision.events, ...events] };
}

function runMethod(decision: Decision, method: DisruptionMethod, situation: Situation): Decision {
  const { group, cloud, machines, podsOn } = situation;
  const { reason } = method;
  const isBusy = (id: string): boolean =>
    machines.some((one) => one.id === id && podsOn(one).some(isWorkload));
  const room = boundsOf(group, cloud).ceiling - wantedSize(decision.ledger);
  const budget = budgetOf(group, decision.ledger, isBusy, room);
  const { commands, blocked, launchFailure } = method.compute(viewOf(decision.ledger, situation), budget);
  const events = commands.map(
    (one): Event => ({
      reason: `Machine${reason}`,
      message: describeCommand(one),
      warning: one.machine.failure !== undefined,
    }),
  );
  const workloadsOn = method.voluntary ? situation.workloadsOn : undefined;
  const next = {
    ledger: enter(decision.ledger, commands, { reason, now: situation.now, workloadsOn }),
    events: [...decision.events, ...events],
    blocked: { ...decision.blocked, [reason]: blocked },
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
  const taken = ledger.removals
    .filter(
      (one) => missing > 0 && one.reusable && methodOf(one)?.voluntary && canUndo(one) && isSound(one.id),
    )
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
  const { ledger, events } = advance(viewOf(ageBackoffs(known, group, now), situation), drains);
  if (group.spec.paused) return { ledger, events, blocked: {} };

  const sized = withArrivals(withinBounds(ledger, situation), situation);
  let decision = failLaunch({ ledger: sized, events, blocked: {} }, failure, situation);
  for (const method of GROUP_METHODS) {
    if (method.voluntary) decision = takeBackForGrowth(decision, situation);
    decision = runMethod(decision, method, situation);
  }
  return { ...decision, ledger: withoutFilledZones(underCeiling(decision.ledger, situation), situation) };
}
