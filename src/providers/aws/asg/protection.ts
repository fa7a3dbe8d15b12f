// Scale-in protection is the only way to choose which machine a lowered size takes.

import { conditionFalse, conditionTrue } from "../../../api/conditions.ts";
import { HOOKS } from "../../../api/marks.ts";
import { isDrained, isParking, isUnsent } from "../../../ledger/ledger.ts";
import { hasPlaceForAll, hasUnequalWeights } from "../../../ledger/units.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { SECOND } from "../../../runtime/time.ts";
import { changeLedger } from "../../provider.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import { isDenied } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { protectionOf } from "../client/held-tags.ts";
import { putOurHooks } from "../client/hooks.ts";
import { inService, protectedIn, protectNewInstances, setProtection } from "../client/protection.ts";
import { poolOf } from "../client/warm-pool.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { recordHeld } from "./held.ts";
import { AWAITS_REFRESH, capacityForAll, liftProtection, type Protection, raiseCapacity } from "./release.ts";
import { releaseOf, runRelease } from "./release-plan.ts";
import { sizingOf } from "./size-calls.ts";
import { withoutUnfilledCapacity } from "./size-changes.ts";
import { guardsZones } from "./zone-guard.ts";

/** Bottlerocket's gate works only on the first boot, so a machine of it would rejoin while it sits in the pool. */
export const isBottlerocket = ({ launch, eks }: AwsGroup): boolean =>
  eks?.amiType?.startsWith("BOTTLEROCKET") || inspectUserData(launch?.userData ?? "").bottlerocket;

/** A rollout cannot replace a protected machine, so there is no parking while one lasts. */
export const parksMachines = ({ cloud, status }: AwsState): boolean =>
  status.ledger !== undefined &&
  poolOf(cloud)?.reuseOnScaleIn === true &&
  !cloud.rollout &&
  !isBottlerocket(cloud);

function isNeeded(state: AwsState): boolean {
  const { cloud, status, machines, group } = state;
  if (!status.ledger || cloud.deleting || (group.spec.paused && !status.held?.protection)) return false;
  if (isParking(machines) || parksMachines(state)) return true;
  if (cloud.rollout) return false;
  if (guardsZones(state)) return true;
  // A large launch can overshoot the desired capacity, and AWS would then take a small machine.
  if (hasUnequalWeights(cloud.size) || withoutUnfilledCapacity(sizingOf(state)) !== undefined) return true;
  // Lifting it while there may be more machines than the desired capacity would let AWS pick a victim.
  return (
    status.held?.protection !== undefined &&
    (status.ledger.aws?.former !== undefined || !hasPlaceForAll(cloud))
  );
}

function protect(
  context: AwsContext,
  { cloud, machines, group, status, readAt, timings, now }: AwsState,
): AwsPlan {
  const newInstances = cloud.asg.NewInstancesProtectedFromScaleIn ?? false;
  const exposed = inService(cloud.asg, false);
  const found = protectionOf(cloud.asg, group) ?? {
    newInstances,
    others: newInstances ? [] : protectedIn(cloud.asg),
    since: now,
  };
  // Where its owner has lifted an instance's protection, what we now put in its place is ours.
  const settled = readAt > found.since + timings.settleMs;
  const others = found.others.filter((id) => !(settled && exposed.includes(id)));
  // A machine stays protected unless it is drained or AWS has been asked to remove it.
  const going = new Set(
    machines.flatMap(({ id, removal }) => (removal && (isDrained(removal) || !isUnsent(removal)) ? id : [])),
  );
  const send: AwsCall = async () => {
    if (!newInstances) await protectNewInstances(context.aws, cloud.name, true);
    await setProtection(
      context.aws,
      cloud.name,
      exposed.filter((id) => !going.has(id)),
      true,
    );
  };
  return {
    condition: conditionTrue(
      "Protected",
      "Machines in service are protected from scale-in, so nodetide chooses which one goes.",
    ),
    requeueAfterMs: status.held?.protection ? undefined : 0,
    calls: [recordHeld(context, { protection: { ...found, others } }), send],
  };
}

/** `denial` says why our hooks could not be set. */
const lift =
  (context: AwsContext, found: Protection, denial?: string): AwsCall =>
  async (state) => {
    const release = releaseOf(context, state);
    // In a group that we size, the surplus is drained and removed instead.
    const to = state.status.ledger || found.newInstances ? undefined : capacityForAll(release);
    const raise = to === undefined ? [] : [() => raiseCapacity(release, to)];
    const finish = (awaited: string | undefined): AwsPlan => {
      const message = `Machines stay protected, which blocks the instance refresh: with no termination hook it would terminate them undrained. ${denial}`;
      return {
        requeueAfterMs: awaited ? 2 * SECOND : undefined,
        condition:
          denial && awaited === AWAITS_REFRESH ? conditionFalse("NoTerminationHook", message) : undefined,
      };
    };
    return {
      calls: [
        runRelease(context, raise),
        runRelease(context, [() => liftProtection(release, found, true)], finish),
      ],
    };
  };

/** A refresh terminates whatever is not protected, so a group without our hooks gets them while it lasts. */
const hookAndLift =
  (context: AwsContext, found: Protection): AwsCall =>
  async ({ cloud }) => {
    try {
      await putOurHooks(context.aws, cloud.name);
    } catch (error) {
      if (!isDenied(error)) throw error;
      return { calls: [lift(context, found, messageOf(error))] };
    }
    const message = `Set ${HOOKS.launch} and ${HOOKS.terminate} until the instance refresh ends.`;
    // They are recorded afterwards: hooks that we were not allowed to set, we could not remove either.
    return {
      events: [{ reason: "HooksSet", message }],
      calls: [recordHeld(context, { hooks: true }), lift(context, found)],
    };
  };

function protectOrLift(context: AwsContext, state: AwsState): AwsPlan {
  if (isNeeded(state)) return protect(context, state);
  const { rollout, eks, deleting } = state.cloud;
  const { protection, hooks } = state.status.held ?? {};
  if (!protection) return {};
  const needsHooks = rollout && !eks && !deleting && !hooks && !protection.newInstances;
  return { calls: [needsHooks ? hookAndLift(context, protection) : lift(context, protection)] };
}

export function planProtection(context: AwsContext, state: AwsState): AwsPlan {
  const plan = protectOrLift(context, state);
  const guards = guardsZones(state) || undefined;
  if (guards === state.status.ledger?.aws?.guardsZones) return plan;
  const record = changeLedger(({ aws, ...ledger }) => ({
    ...ledger,
    aws: aws && { ...aws, guardsZones: guards },
  }));
  return { ...plan, record };
}
