// Takes our hooks and our protection off an Auto Scaling group, in an order that costs no machine. The controller
// and `nodetide release` both go this way. Each action works from one reading, and the caller records its result.

import type { Held } from "../../../api/held.ts";
import type { Ledger } from "../../../api/ledger.ts";
import { HOOKS } from "../../../api/marks.ts";
import type { CloudMachine } from "../../../api/node-group.ts";
import { isMember } from "../../../inventory/inventory.ts";
import { unitsOf, weightOf } from "../../../ledger/units.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { setDesiredCapacity } from "../client/capacity.ts";
import type { Aws } from "../client/clients.ts";
import { type AwsGroup, isSuspended } from "../client/group.ts";
import { deleteOurHooks, hooksIfAllowed, TERMINATING } from "../client/hooks.ts";
import { inService, protectedIn, protectNewInstances, setProtection } from "../client/protection.ts";

export interface AwsRelease {
  aws: Aws;
  cloud: AwsGroup;
  dryRun: boolean;
  ledger?: Ledger;
  /** When the reading began, and how long it may lag behind a write. */
  readAt: number;
  settleMs: number;
  hasWorkloads(machine: CloudMachine): Promise<boolean>;
}

export interface ReleaseResult {
  /** What has to happen before the release can go on. */
  awaited?: string;
  /** The change to `status.held`. */
  change?: Held;
  message?: string;
}

export type ReleaseAction = () => Promise<ReleaseResult>;

export type Protection = NonNullable<Held["protection"]>;

export const AWAITS_REFRESH =
  "the instance refresh to end or be cancelled: with no termination hook, it would terminate machines undrained";
const AWAITS_SIZE = "the last change of size to show";
const AWAITS_ROOM = "the group to have no more machines than its desired capacity";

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
  const places = hasRoom(cloud) ? undefined : AWAITS_ROOM;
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
): Promise<ReleaseResult> {
  const { aws, cloud, dryRun } = release;
  if (found.newInstances) return { change: { protection: undefined } };
  const awaited = await awaitedBeforeLifting(release, served);
  if (awaited) return { awaited };
  const isOurs = (id: string): boolean => !found.others.includes(id);
  // A group that is being deleted may refuse a change to its settings.
  const shown =
    (cloud.asg.NewInstancesProtectedFromScaleIn && !cloud.deleting) || protectedIn(cloud.asg).some(isOurs);
  // It may have been launched protected, and can be freed only once it is in service.
  const starting = cloud.machines.find(({ state }) => state === "starting");
  if (starting && !shown) return { awaited: `${starting.id} to enter service` };
  // Also where none is shown: the reading may be older than our last call.
  if (!cloud.deleting) await protectNewInstances(aws, cloud.name, false);
  await setProtection(
    aws,
    cloud.name,
    [...protectedIn(cloud.asg), ...inService(cloud.asg, false)].filter(isOurs),
    false,
  );
  // Forgotten while a reading still shows it, our protection would later be taken for the user's.
  if (shown && !dryRun) return { awaited: "AWS to show that protection is lifted" };
  return { change: { protection: undefined }, message: "Removed scale-in protection." };
}

/** Only protection keeps AWS from picking a victim while there are more machines than the desired capacity. */
export function capacityForAll(release: AwsRelease): number | undefined {
  const { cloud } = release;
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
  return to;
}

export async function raiseCapacity({ aws, cloud, dryRun }: AwsRelease, to: number): Promise<ReleaseResult> {
  await setDesiredCapacity(aws, cloud.name, to);
  const message = `Raised the desired capacity from ${cloud.size.desired} to ${to}, so that AWS removes no machine.`;
  return { message, awaited: dryRun ? undefined : AWAITS_SIZE };
}

/** Deleting a hook decides for every machine that waits on it, or is about to. */
export async function removeHooks(release: AwsRelease): Promise<ReleaseResult> {
  const { aws, cloud } = release;
  const { asg, machines } = cloud;
  for (const machine of machines) {
    const { id, cloudState } = machine;
    // It could reach the launch hook between this reading and the deletion, which would terminate it.
    if (cloudState.endsWith("Pending")) return { awaited: `${id} to start` };
    const isLeaving = /^(Warmed:Pending|(Warmed:)?Terminating)(:Wait)?$/.test(cloudState);
    if (isLeaving && (await release.hasWorkloads(machine)))
      return { awaited: `${id} to be drained, or its hook to time out` };
  }
  const canScaleIn = inService(asg, false).length > 0 && !isSuspended(asg, "Terminate");
  if (canScaleIn && !cloud.deleting && !hasRoom(cloud)) return { awaited: AWAITS_ROOM };
  await deleteOurHooks(aws, cloud);
  return {
    change: { hooks: undefined },
    message: `Removed the hooks ${HOOKS.launch} and ${HOOKS.terminate}.`,
  };
}

/** To be run in order, until one has to wait. */
export function releaseActions(release: AwsRelease, held: Held): ReleaseAction[] {
  const { cloud } = release;
  const { hooks, protection, pool } = held;
  const protects = protection?.newInstances === false;
  const desired = protects ? capacityForAll(release) : undefined;
  if (desired !== undefined) {
    // Only a dry run gets past the raise.
    const raised = { ...release, cloud: { ...cloud, size: { ...cloud.size, desired } } };
    return [() => raiseCapacity(release, desired), ...releaseActions(raised, held)];
  }
  const actions: ReleaseAction[] = [];
  // Under a rollout, our hook is worth as much as protection is.
  if (protects || (hooks && cloud.rollout))
    actions.push(async () => ({ awaited: await awaitedBeforeLifting(release, false) }));
  // The hooks go first, because they block every machine that is starting.
  if (hooks) actions.push(() => removeHooks(release));
  if (protection) actions.push(() => liftProtection(release, protection, false));
  // Deleting the pool would terminate machines.
  if (pool) actions.push(async () => ({ change: { pool: undefined }, message: "The warm pool stays." }));
  return actions;
}
