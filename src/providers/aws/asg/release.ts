// Takes our hooks and our protection off an Auto Scaling group, in an order that costs no machine. The controller
// and `nodetide release` both go this way. Each function acts on one reading, and returns what it waits for.

import { SetDesiredCapacityCommand } from "@aws-sdk/client-auto-scaling";
import type { Held } from "../../../api/held.ts";
import type { Ledger } from "../../../api/ledger.ts";
import { HOOKS } from "../../../api/marks.ts";
import type { CloudMachine } from "../../../api/node-group.ts";
import { unitsOf, weightOf } from "../../../ledger/units.ts";
import type { Aws } from "../client/clients.ts";
import { type AwsGroup, isSuspended } from "../client/group.ts";
import { deleteOurHooks, hooksIfAllowed, TERMINATING } from "../client/hooks.ts";
import { inService, protectedIn, protectNewInstances, setProtection } from "../client/protection.ts";
import { isMember } from "../../../inventory/inventory.ts";
import { TerminalError } from "../../../runtime/errors.ts";

export interface AwsRelease {
  aws: Aws;
  cloud: AwsGroup;
  dryRun: boolean;
  ledger?: Ledger;
  /** When the reading began, and how long it may lag behind a write. */
  readAt: number;
  settleMs: number;
  hasWorkloads(machine: CloudMachine): Promise<boolean>;
  /** Notes what we no longer hold. */
  record(change: Held): Promise<void>;
  say(line: string): void;
}

type Protection = NonNullable<Held["protection"]>;

export const AWAITS_REFRESH =
  "the instance refresh to end or be cancelled: with no termination hook, it would terminate machines undrained";
const AWAITS_SIZE = "the last change of size to show";
const AWAITS_PLACES = "the group to have no more machines than its desired capacity";

/** Whether the reading may have yet to show our last change of size. */
function isSettling({ ledger, readAt, settleMs }: AwsRelease): boolean {
  const { call, former } = ledger?.aws ?? {};
  return readAt < Math.max(former?.until ?? 0, call ? call.at + settleMs : 0);
}

/** A weighted group may stand above its maximum, by less than any one machine. AWS takes none for that. */
function fitsWithin(desired: number, { machines, size }: AwsGroup): boolean {
  const members = machines.filter(isMember);
  const units = unitsOf(members);
  return (
    units <= desired || (desired === size.max && members.every((one) => units - weightOf(one) < desired))
  );
}

const hasRoom = (cloud: AwsGroup): boolean => fitsWithin(cloud.size.desired, cloud);

/**
 * The one check before protection is lifted: what has to happen first, so that AWS takes no undrained machine.
 * `served` says that a controller goes on draining under our termination hook.
 */
async function awaitedBeforeLifting(release: AwsRelease, served: boolean): Promise<string | undefined> {
  const { aws, cloud } = release;
  // Its owner has asked for every machine to go, and protection would only stall that.
  if (cloud.deleting) return undefined;
  const places = hasRoom(cloud) ? undefined : AWAITS_PLACES;
  if (!cloud.rollout) return isSettling(release) ? AWAITS_SIZE : places;
  // EKS drains what it replaces, under a hook of its own.
  if (cloud.eks?.status === "UPDATING") return undefined;
  const hooks = (await hooksIfAllowed(aws, cloud.name)) ?? [];
  const names = hooks.flatMap((one) =>
    one.LifecycleTransition === TERMINATING ? one.LifecycleHookName : [],
  );
  if (served && names.includes(HOOKS.terminate)) return undefined;
  return cloud.eks || names.some((name) => name !== HOOKS.terminate) ? places : AWAITS_REFRESH;
}

/** Puts protection back as we found it. */
export async function liftProtection(
  release: AwsRelease,
  found: Protection,
  served: boolean,
): Promise<string | undefined> {
  const { aws, cloud, dryRun } = release;
  if (found.newInstances) return void (await release.record({ protection: undefined }));
  const awaited = await awaitedBeforeLifting(release, served);
  if (awaited) return awaited;
  const isOurs = (id: string): boolean => !found.others.includes(id);
  // A group that is being deleted may refuse a change to its settings.
  const shown =
    (cloud.asg.NewInstancesProtectedFromScaleIn && !cloud.deleting) || protectedIn(cloud.asg).some(isOurs);
  // It may have been launched protected, and can be freed only once it is in service.
  const starting = cloud.machines.find(({ state }) => state === "starting");
  if (starting && !shown) return `${starting.id} to enter service`;
  // Also where none is shown: the reading may be older than our last call.
  if (!cloud.deleting) await protectNewInstances(aws, cloud.name, false);
  await setProtection(
    aws,
    cloud.name,
    [...protectedIn(cloud.asg), ...inService(cloud.asg, false)].filter(isOurs),
    false,
  );
  // Forgotten while a reading still shows it, our protection would later be taken for the user's.
  if (shown && !dryRun) return "AWS to show that protection is lifted";
  await release.record({ protection: undefined });
  release.say("Removed scale-in protection.");
  return undefined;
}

/** Only protection keeps AWS from picking a victim while there are more machines than places. Gives a raised size. */
export async function makeRoomForAll(release: AwsRelease): Promise<number | undefined> {
  const { aws, cloud, say } = release;
  const { name, size, machines, rollout, deleting } = cloud;
  // A rollout launches ahead of its own accord.
  if (isSettling(release) || rollout || deleting || hasRoom(cloud)) return undefined;
  const units = unitsOf(machines.filter(isMember));
  const to = Math.min(units, size.max);
  if (!fitsWithin(to, cloud)) {
    throw new TerminalError(
      "AboveMaximum",
      `"${name}" has a capacity of ${units} and a maximum of ${size.max}, so without protection AWS would remove a machine that has not been drained. Raise its maximum.`,
    );
  }
  await aws.autoScalingOnce.send(
    new SetDesiredCapacityCommand({ AutoScalingGroupName: name, DesiredCapacity: to }),
  );
  say(`Raised the desired capacity from ${size.desired} to ${to}, so that AWS removes no machine.`);
  return to;
}

/** Deleting a hook decides for every machine that waits on it, or is about to. */
export async function removeHooks(release: AwsRelease): Promise<string | undefined> {
  const { aws, cloud } = release;
  const { asg, machines } = cloud;
  for (const machine of machines) {
    const { id, cloudState } = machine;
    // It could reach the launch hook between this reading and the deletion, which would terminate it.
    if (cloudState.endsWith("Pending")) return `${id} to start`;
    const isLeaving = /^(Warmed:Pending|(Warmed:)?Terminating)(:Wait)?$/.test(cloudState);
    if (isLeaving && (await release.hasWorkloads(machine)))
      return `${id} to be drained, or its hook to time out`;
  }
  const canScaleIn = inService(asg, false).length > 0 && !isSuspended(asg, "Terminate");
  if (canScaleIn && !cloud.deleting && !hasRoom(cloud)) return AWAITS_PLACES;
  await deleteOurHooks(aws, cloud);
  await release.record({ hooks: undefined });
  release.say(`Removed the hooks ${HOOKS.launch} and ${HOOKS.terminate}.`);
  return undefined;
}

export async function releaseAutoScalingGroup(release: AwsRelease, held: Held): Promise<string | undefined> {
  const { hooks, protection, pool } = held;
  const protects = protection?.newInstances === false;
  const desired = protects ? await makeRoomForAll(release) : undefined;
  if (desired !== undefined) {
    const cloud = { ...release.cloud, size: { ...release.cloud.size, desired } };
    return release.dryRun ? releaseAutoScalingGroup({ ...release, cloud }, held) : AWAITS_SIZE;
  }
  // Under a rollout, our hook is worth as much as protection is.
  const guarded = protects || (hooks && release.cloud.rollout);
  const awaited =
    (guarded && (await awaitedBeforeLifting(release, false))) ||
    // The hooks go first, because they hold up every machine that is starting.
    (hooks && (await removeHooks(release))) ||
    (protection && (await liftProtection(release, protection, false)));
  if (awaited) return awaited;
  if (!pool) return undefined;
  // Deleting it would terminate machines.
  await release.record({ pool: undefined });
  release.say("The warm pool stays.");
  return undefined;
}
