// Brings the group and its warm pool to their sizes.

import type { Account } from "../account.ts";
import { BY_CLOUD, type Cause, requestBy } from "../ec2/instance.ts";
import { checkCapacity, SOLD_OUT } from "../ec2/launch.ts";
import { boot } from "../ec2/power.ts";
import { AwsError } from "../errors.ts";
import { endActivity, recordFailure, startActivity } from "./activities.ts";
import {
  countsAsCapacity,
  countsInPool,
  type Group,
  isInService,
  isWarm,
  type Member,
  membersOf,
  type Setbacks,
  unitsOf,
  zoneUnits,
} from "./group.ts";
import { emptiestZones, launchIn, offersAt } from "./launches.ts";
import { beginMove, enterService, returnToPool, terminateMember, warmUp } from "./lifecycle.ts";
import type { Review } from "./review.ts";
import { chooseVictim } from "./victims.ts";

export const NEW_INSTANCE = "Launching a new EC2 instance";

interface Why {
  doing: string;
  reason: string;
}

/** Runs a launch, and records its failure as AWS does. */
export function attempt(
  { account, group }: Review,
  { doing, reason, zone }: Why & { zone: string },
  act: () => Member | undefined,
  onFailure?: (error: AwsError) => void,
): Member | undefined {
  try {
    return act();
  } catch (error) {
    if (!(error instanceof AwsError)) throw error;
    const message = `${error.message} Launching EC2 instance failed.`;
    recordFailure(
      account,
      group,
      { description: `${doing}.  Status Reason: ${message}`, reason, zone },
      message,
    );
    onFailure?.(error);
    return undefined;
  }
}

function mayLaunch(review: Review, { failedAt, soldOut }: Setbacks): boolean {
  const { launchRetrySeconds, nextZoneSeconds } = review.account.settings;
  const seconds = soldOut.length > 0 ? Math.min(nextZoneSeconds, launchRetrySeconds) : launchRetrySeconds;
  return review.hasWaited(failedAt, seconds);
}

/** Tries one zone. If that is out of stock, the next attempt goes to another. */
function launchNext(review: Review, setbacks: Setbacks, peers: Member[], why: Why): Member | undefined {
  const { account, group } = review;
  const zones = emptiestZones(group, peers);
  const [zone = zones[0] ?? "", ...others] = zones.filter((one) => !setbacks.soldOut.includes(one));
  return attempt(
    review,
    { ...why, zone },
    () => launchIn(account, group, { zone, offers: offersAt(account, group, { peers, zone }) }),
    ({ code }) => {
      const goesOn = code === SOLD_OUT && others.length > 0;
      setbacks.failedAt = account.now();
      setbacks.soldOut = goesOn ? [...setbacks.soldOut, zone] : [];
      group.rezoned ||= goesOn;
    },
  );
}

function drawFromPool(review: Review, peers: Member[], reason: string): Member | undefined {
  const { account, group } = review;
  const counts = new Map(zoneUnits(group, peers));
  const crowding = ({ instance }: Member): number => counts.get(instance.zone) ?? 0;
  const why = { doing: `${NEW_INSTANCE} from warm pool`, reason };
  for (const member of membersOf(group, isWarm).sort((a, b) => crowding(a) - crowding(b))) {
    const started = attempt(review, { ...why, zone: member.instance.zone }, () => {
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
  const setbacks = group.setbacks.service;
  const reason =
    membersOf(group).find(({ outgoing }) => outgoing)?.outgoing?.launchReason ??
    `an instance was started in response to a difference between desired and actual capacity, increasing the capacity from ${unitsOf(peers)} to ${desired}`;
  const why = { doing: NEW_INSTANCE, reason };
  // The last launch may overshoot by all but one unit of its weight.
  while (unitsOf(peers) < desired) {
    if (!mayLaunch(review, setbacks)) return;
    const warm = drawFromPool(review, peers, reason);
    const member = warm ?? launchNext(review, setbacks, peers, why);
    if (member) peers.push(member);
    if (member && !warm) void enterService(beginMove(account, group, member, why), "EC2");
  }
  group.setbacks.service = { soldOut: [] };
}

const reuses = ({ pool }: Group): boolean =>
  Boolean(pool?.config.InstanceReusePolicy?.ReuseOnScaleIn && !pool.deleting);

/** Those of `peers` without which the group would still have its desired capacity. */
export function removable({ config }: Group, peers: Member[]): Member[] {
  const surplus = unitsOf(peers) - config.DesiredCapacity;
  return peers.filter(({ weight = 1 }) => weight <= surplus);
}

/** Strikes the oldest `units` off the record of who lowered the size, and returns the first of those callers. */
function strikeLowered({ loweredBy }: Group, units: number): Cause {
  const cause = loweredBy[0] ? requestBy(loweredBy[0].caller) : BY_CLOUD;
  for (let left = units; left > 0 && loweredBy[0]; ) {
    const struck = Math.min(left, loweredBy[0].units);
    left -= struck;
    loweredBy[0].units -= struck;
    if (loweredBy[0].units === 0) loweredBy.shift();
  }
  return cause;
}

export function scaleIn(review: Review): void {
  const { account, group } = review;
  let peers = membersOf(group, (member) => countsAsCapacity(member) && !member.balancing);
  const desired = group.config.DesiredCapacity;
  const surplus = Math.max(0, unitsOf(peers) - desired);
  strikeLowered(group, group.loweredBy.reduce((sum, { units }) => sum + units, 0) - surplus);
  let candidates = removable(group, peers);
  if (candidates.length === 0) group.blockedSurplus = undefined;
  if (!review.hasLasted("surplus", candidates.length > 0, account.settings.scaleInSeconds)) return;
  const reason = `an instance was taken out of service in response to a difference between desired and actual capacity, shrinking the capacity from ${unitsOf(peers)} to ${desired}`;
  while (candidates.length > 0) {
    const victim = chooseVictim(account, group, { peers, candidates });
    if (!victim) {
      reportBlocked(account, group, unitsOf(peers) - desired, reason);
      return;
    }
    const removal = { ...strikeLowered(group, unitsOf([victim])), reason };
    if (reuses(group) && isInService(victim)) void returnToPool(account, group, victim, removal);
    else terminateMember(account, group, victim, removal);
    peers = peers.filter((peer) => peer !== victim);
    candidates = removable(group, peers);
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
  while (peers.length < target) {
    if (!mayLaunch(review, group.setbacks.pool)) return;
    const member = launchNext(review, group.setbacks.pool, peers, why);
    if (!member) continue;
    peers.push(member);
    void warmUp(beginMove(account, group, member, why));
  }
  group.setbacks.pool = { soldOut: [] };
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
    const victim = chooseVictim(account, group, { peers, candidates: peers }, ["Default"]);
    if (!victim) return;
    terminateMember(account, group, victim, { ...requestBy(pool.caller), reason });
  }
}
