// Brings the group and its warm pool to their sizes.

import type { Account } from "../account.ts";
import { BY_CLOUD, requestBy } from "../ec2/instance.ts";
import { checkCapacity } from "../ec2/launch.ts";
import { boot } from "../ec2/power.ts";
import { AwsError } from "../errors.ts";
import { endActivity, startActivity } from "./activities.ts";
import {
  countsAsCapacity,
  countsInPool,
  type Group,
  isInService,
  isWarm,
  type Member,
  membersOf,
  zoneCounts,
} from "./group.ts";
import { launchMember } from "./launches.ts";
import { beginMove, enterService, returnToPool, terminateMember, warmUp } from "./lifecycle.ts";
import type { Review } from "./review.ts";
import { chooseVictim } from "./victims.ts";

const NEW_INSTANCE = "Launching a new EC2 instance";

/** Runs a launch, and records its failure as AWS does. */
function attempt(
  { account, group }: Review,
  why: { doing: string; reason: string },
  act: () => Member,
): Member | undefined {
  try {
    return act();
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    const message = `${error.message} Launching EC2 instance failed.`;
    endActivity(
      account,
      startActivity(account, group, {
        description: `${why.doing}.  Status Reason: ${message}`,
        reason: why.reason,
      }),
      "Failed",
      message,
    );
    return undefined;
  }
}

function drawFromPool(review: Review, peers: Member[], reason: string): Member | undefined {
  const { account, group } = review;
  const counts = new Map(zoneCounts(group, peers));
  const crowding = ({ instance }: Member): number => counts.get(instance.zone) ?? 0;
  const why = { doing: `${NEW_INSTANCE} from warm pool`, reason };
  for (const member of membersOf(group, isWarm).sort((a, b) => crowding(a) - crowding(b))) {
    const started = attempt(review, why, () => {
      if (member.instance.state === "running") return member;
      checkCapacity(account, member.instance);
      boot(account, member.instance, account.options.resumeSeconds);
      return member;
    });
    if (started) {
      void enterService(beginMove(account, group, member, why), "WarmPool");
      return member;
    }
    terminateMember(account, group, member, {
      ...BY_CLOUD,
      reason: "an instance in the warm pool failed to start",
    });
  }
  return undefined;
}

export function scaleOut(review: Review): void {
  const { account, group } = review;
  const peers = membersOf(group, countsAsCapacity);
  const desired = group.config.DesiredCapacity;
  const reason = `an instance was started in response to a difference between desired and actual capacity, increasing the capacity from ${peers.length} to ${desired}`;
  const why = { doing: NEW_INSTANCE, reason };
  while (
    peers.length < desired &&
    review.hasWaited(group.launchFailedAt, account.settings.launchRetrySeconds)
  ) {
    const warm = drawFromPool(review, peers, reason);
    const member = warm ?? attempt(review, why, () => launchMember(account, group, peers));
    if (!member) group.launchFailedAt = account.now();
    else peers.push(member);
    if (member && !warm) void enterService(beginMove(account, group, member, why), "EC2");
  }
}

const reuses = ({ pool }: Group): boolean =>
  Boolean(pool?.config.InstanceReusePolicy?.ReuseOnScaleIn && !pool.deleting);

export function scaleIn(review: Review): void {
  const { account, group } = review;
  let peers = membersOf(group, countsAsCapacity);
  const desired = group.config.DesiredCapacity;
  const surplus = Math.max(0, peers.length - desired);
  group.loweredBy.splice(0, group.loweredBy.length - surplus);
  if (surplus === 0) group.blockedSurplus = undefined;
  if (!review.hasLasted("surplus", surplus > 0, account.settings.scaleInSeconds)) return;
  const reason = `an instance was taken out of service in response to a difference between desired and actual capacity, shrinking the capacity from ${peers.length} to ${desired}`;
  while (peers.length > desired) {
    const victim = chooseVictim(account, group, peers);
    if (!victim) {
      reportBlocked(account, group, peers.length - desired, reason);
      return;
    }
    const caller = group.loweredBy.shift();
    const removal = { ...(caller === undefined ? BY_CLOUD : requestBy(caller)), reason };
    if (reuses(group) && isInService(victim)) void returnToPool(account, group, victim, removal);
    else terminateMember(account, group, victim, removal);
    peers = peers.filter((peer) => peer !== victim);
  }
  group.since.surplus = undefined;
}

function reportBlocked(account: Account, group: Group, surplus: number, reason: string): void {
  if (group.blockedSurplus === surplus) return;
  group.blockedSurplus = surplus;
  const message =
    "Could not scale to desired capacity because all remaining instances are protected from scale-in.";
  endActivity(account, startActivity(account, group, { description: message, reason }), "Cancelled", message);
}

function poolTarget({ pool, config }: Group): number {
  if (!pool || pool.deleting) return 0;
  const { MinSize, MaxGroupPreparedCapacity = config.MaxSize } = pool.config;
  return Math.max(MinSize, MaxGroupPreparedCapacity - config.DesiredCapacity);
}

export function fillPool(review: Review): void {
  const { account, group } = review;
  const peers = membersOf(group, countsInPool);
  // Room is kept for the members that a scale-in is about to return.
  const returning = reuses(group)
    ? membersOf(group, countsAsCapacity).length - group.config.DesiredCapacity
    : 0;
  const target = poolTarget(group) - Math.max(0, returning);
  const why = {
    doing: `${NEW_INSTANCE} into warm pool`,
    reason: `an instance was launched in response to a difference between desired and actual warm pool size, increasing it from ${peers.length} to ${target}`,
  };
  while (
    peers.length < target &&
    review.hasWaited(group.poolLaunchFailedAt, account.settings.launchRetrySeconds)
  ) {
    const member = attempt(review, why, () => launchMember(account, group, peers));
    if (!member) group.poolLaunchFailedAt = account.now();
    else {
      peers.push(member);
      void warmUp(beginMove(account, group, member, why));
    }
  }
}

/** Waits until every member has come to rest, so that the one that has just returned may be the one to go. */
export function trimPool({ account, group }: Review): void {
  const { pool } = group;
  if (!pool) return;
  const reason =
    "an instance was taken out of the warm pool in response to a difference between its desired and actual size";
  for (;;) {
    const peers = membersOf(group, countsInPool);
    if (peers.length <= poolTarget(group) || !peers.every(isWarm)) return;
    const victim = chooseVictim(account, group, peers, ["Default"]);
    if (!victim) return;
    terminateMember(account, group, victim, { ...requestBy(pool.caller), reason });
  }
}
