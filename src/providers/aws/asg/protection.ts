// Scale-in protection is the only way to choose which machine a lowered size takes.

import { CONDITIONS } from "../../../api/conditions.ts";
import { HOOKS } from "../../../api/marks.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import { isParking, withoutEmptyPlaces } from "./moves.ts";
import { hasPlaceForAll, hasUnequalWeights } from "../../../ledger/units.ts";
import { isDenied } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import { protectionOf } from "../client/held-tags.ts";
import { putOurHooks } from "../client/hooks.ts";
import { inService, protectedIn, protectNewInstances, setProtection } from "../client/protection.ts";
import { poolOf } from "../client/warm-pool.ts";
import { SECOND } from "../../../runtime/time.ts";
import { type Condition, conditionTrue, conditionFalse } from "../../../controller/nodegroup/conditions.ts";
import type { Step } from "../../provider.ts";
import { AWAITS_REFRESH, liftProtection, makeRoomForAll } from "./release.ts";
import { hold } from "./held.ts";
import { releaseOf } from "./release-pass.ts";
import { type AwsPass, stateOf } from "./size-calls.ts";

/** Bottlerocket's gate holds only once, so a machine of it would rejoin while it sits in the pool. */
export const isBottlerocket = ({ launch, eks }: AwsGroup): boolean =>
  eks?.amiType?.startsWith("BOTTLEROCKET") || inspectUserData(launch?.userData ?? "").bottlerocket;

/** A rollout cannot replace a protected machine, so there is no parking while one lasts. */
export const parksMachines = ({ cloud, status }: AwsPass): boolean =>
  status.ledger !== undefined &&
  poolOf(cloud)?.reuseOnScaleIn === true &&
  !cloud.rollout &&
  !isBottlerocket(cloud);

function isNeeded(pass: AwsPass): boolean {
  const { cloud, status, machines, group } = pass;
  if (!status.ledger || cloud.deleting || (group.spec.paused && !status.held?.protection)) return false;
  if (isParking(machines) || parksMachines(pass)) return true;
  if (cloud.rollout) return false;
  // A large launch can overshoot the desired capacity, and AWS would then take a small machine.
  if (hasUnequalWeights(cloud.size) || withoutEmptyPlaces(stateOf(pass)) !== undefined) return true;
  // Letting go while there may be more machines than places would let AWS pick a victim.
  return (
    status.held?.protection !== undefined &&
    (status.ledger.aws?.former !== undefined || !hasPlaceForAll(cloud))
  );
}

async function protect(pass: AwsPass): Promise<void> {
  const { cloud, term, machines, group } = pass;
  const newInstances = cloud.asg.NewInstancesProtectedFromScaleIn ?? false;
  const exposed = inService(cloud.asg, false);
  const found = protectionOf(cloud.asg, group) ?? {
    newInstances,
    others: newInstances ? [] : protectedIn(cloud.asg),
    since: pass.now,
  };
  if (!pass.status.held?.protection) pass.againIn(0);
  // Where its owner has lifted an instance's protection, what we now put in its place is ours.
  const settled = pass.readAt > found.since + pass.timings.settleMs;
  const others = found.others.filter((id) => !(settled && exposed.includes(id)));
  await hold(pass, { protection: { ...found, others } });
  if (!newInstances) await protectNewInstances(term.aws, cloud.name, true);
  const going = new Set(
    machines.flatMap(({ id, removal }) => (removal && removal.step !== "draining" ? id : [])),
  );
  await setProtection(
    term.aws,
    cloud.name,
    exposed.filter((id) => !going.has(id)),
    true,
  );
}

/** A refresh terminates whatever is not protected, so a group without our hooks gets them while it lasts. */
async function hookRefresh(pass: AwsPass): Promise<Error | undefined> {
  const { cloud, term, status } = pass;
  if (!cloud.rollout || cloud.eks || cloud.deleting || status.held?.hooks) return undefined;
  try {
    // They are recorded afterwards: hooks that we were not allowed to set, we could not remove either.
    await putOurHooks(term.aws, cloud.name);
  } catch (error) {
    if (isDenied(error)) return error as Error;
    throw error;
  }
  await hold(pass, { hooks: true });
  pass.tell("HooksSet", `Set ${HOOKS.launch} and ${HOOKS.terminate} until the instance refresh ends.`);
  return undefined;
}

async function unprotect(pass: AwsPass): Promise<Condition | undefined> {
  const found = pass.status.held?.protection;
  if (!found) return undefined;
  const denial = found.newInstances ? undefined : await hookRefresh(pass);
  const release = releaseOf(pass);
  // In a group that we size, the surplus is drained and removed instead.
  if (!pass.status.ledger && !found.newInstances) await makeRoomForAll(release);
  const awaited = await liftProtection(release, found, true);
  if (awaited) pass.againIn(2 * SECOND);
  if (awaited !== AWAITS_REFRESH || !denial) return undefined;
  const message = `Machines stay protected, which holds up the instance refresh: with no termination hook it would terminate them undrained. ${denial.message}`;
  return conditionFalse("NoTerminationHook", message);
}

export const protectionStep: Step<AwsGroup> = {
  condition: CONDITIONS.protection,
  async run(pass) {
    if (!isNeeded(pass)) return unprotect(pass);
    await protect(pass);
    return conditionTrue(
      "Protected",
      "Machines in service are protected from scale-in, so nodetide chooses which one goes.",
    );
  },
};
