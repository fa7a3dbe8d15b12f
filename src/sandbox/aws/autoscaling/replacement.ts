// Members that the group replaces of its own accord.

import { BY_CLOUD, isGone } from "../ec2/instance.ts";
import {
  activeRefresh,
  countsAsCapacity,
  type Group,
  isHealthy,
  isInService,
  isRetained,
  isTerminating,
  isWarm,
  type Member,
  membersOf,
  type Removal,
  unitsOf,
} from "./group.ts";
import { terminateMember } from "./lifecycle.ts";
import type { Review } from "./review.ts";
import type { HealthyRange } from "./schema.ts";

const FOR_HEALTH = "an instance was launched in response to an unhealthy instance needing to be replaced";

/**
 * Replaces as many of `members` as the range allows at once, and at least one. Those that the minimum cannot
 * spare stay until their replacements are in service, unless the range has no maximum and its minimum is below 100.
 */
export function replaceWithin(
  { account, group }: Review,
  members: Member[],
  { range, size, removalOf }: { range: HealthyRange; size: number; removalOf(member: Member): Removal },
): void {
  const { MinHealthyPercentage: min, MaxHealthyPercentage: max } = range;
  const below = size - Math.ceil((size * min) / 100);
  const above = Math.ceil((size * (max ?? 100)) / 100) - size;
  let taken = unitsOf(membersOf(group, ({ outgoing }) => Boolean(outgoing)));
  for (const member of members) {
    const isFirst = taken === 0;
    taken += unitsOf([member]);
    if (!isFirst && taken > below + above) return;
    if (taken > below && (max !== undefined || min === 100) && isInService(member))
      member.outgoing = removalOf(member);
    else terminateMember(account, group, member, removalOf(member));
  }
}

function needsReplacing(review: Review, member: Member): boolean {
  const { instance, state } = member;
  if (isTerminating(member) && !isRetained(member)) return false;
  if (isGone(instance)) return true;
  if (state === "Warmed:Running" || isInService(member)) {
    const { account, group } = review;
    // The grace period does not cover an instance that has left `running`.
    const graceSeconds = member.inGrace
      ? group.config.HealthCheckGracePeriod * account.settings.timeScale
      : 0;
    return (
      !isHealthy(member) &&
      (instance.state !== "running" || review.hasWaited(member.inServiceAt, graceSeconds))
    );
  }
  return isWarm(member)
    ? Boolean(member.condemned)
    : state.startsWith("Pending") && instance.state === "stopped";
}

function healthRemoval({ condemned }: Member): Removal {
  const check = condemned
    ? "a user health-check"
    : "an EC2 health check indicating it has been terminated or stopped";
  const reason = `an instance was taken out of service in response to ${check}`;
  return { ...(condemned ?? BY_CLOUD), reason, launchReason: FOR_HEALTH };
}

/** Protection does not hold it back. A maintenance policy does, for an instance that still runs. */
export function replaceUnhealthy(review: Review): void {
  const { account, group } = review;
  const { InstanceMaintenancePolicy: range, DesiredCapacity: size } = group.config;
  for (const member of membersOf(group, isHealthy)) {
    if (member.outgoing?.launchReason === FOR_HEALTH) member.outgoing = undefined;
  }
  const waiting: Member[] = [];
  for (const member of membersOf(group, (one) => needsReplacing(review, one))) {
    if (!range || !isInService(member) || member.instance.state !== "running") {
      terminateMember(account, group, member, healthRemoval(member));
    } else if (!member.outgoing) waiting.push(member);
  }
  if (range) replaceWithin(review, waiting, { range, size, removalOf: healthRemoval });
}

export function rebalanceCapacity({ group }: Review): void {
  if (!group.config.CapacityRebalance) return;
  const why = "in response to an EC2 instance rebalance recommendation";
  for (const member of membersOf(group, isInService)) {
    if (member.instance.rebalanceAdvisedAt || member.instance.reclaimAt) {
      member.outgoing ??= {
        ...BY_CLOUD,
        reason: `an instance was taken out of service ${why}`,
        launchReason: `an instance was launched ${why}`,
      };
    }
  }
}

/** Whether the group has its capacity in service, and no member is on its way in or out. */
export function isAtRest(group: Group): boolean {
  const peers = membersOf(group, countsAsCapacity);
  return (
    unitsOf(peers) >= group.config.DesiredCapacity &&
    peers.every(isInService) &&
    !membersOf(group).some((member) => member.outgoing || (isTerminating(member) && !isRetained(member)))
  );
}

/** One at a time, the oldest first. Protection puts it off for as long as it lasts. */
export function replaceExpired(review: Review): void {
  const { account, group } = review;
  const { MaxInstanceLifetime, InstanceMaintenancePolicy, DesiredCapacity: size } = group.config;
  if (!MaxInstanceLifetime || !isAtRest(group)) return;
  const [oldest] = membersOf(group, (member) => isInService(member) && !member.protected).sort(
    (a, b) => (a.inServiceAt ?? 0) - (b.inServiceAt ?? 0),
  );
  if (!oldest || !review.hasWaited(oldest.inServiceAt, MaxInstanceLifetime * account.settings.timeScale))
    return;
  const why = "in response to an instance reaching its maximum lifetime";
  replaceWithin(review, [oldest], {
    range: InstanceMaintenancePolicy ?? { MinHealthyPercentage: 0 },
    size,
    removalOf: () => ({
      ...BY_CLOUD,
      reason: `an instance was taken out of service ${why}`,
      launchReason: `an instance was launched ${why}`,
    }),
  });
}

export function hasWarmedUp(review: Review, member: Member): boolean {
  const { account, group } = review;
  const { DefaultInstanceWarmup, HealthCheckGracePeriod } = group.config;
  const refresh = activeRefresh(group);
  if (refresh?.targets.has(member.instance.id)) return true;
  const seconds =
    refresh?.preferences.InstanceWarmup ?? DefaultInstanceWarmup ?? (refresh ? HealthCheckGracePeriod : 0);
  return review.hasWaited(member.inServiceAt, seconds * account.settings.timeScale);
}

/** Terminates each outgoing member whose replacement is in service and has warmed up. */
export function dropReplaced(review: Review): void {
  const { account, group } = review;
  const leaving = membersOf(group, ({ outgoing }) => Boolean(outgoing));
  if (leaving.length === 0) return;
  const serving = membersOf(group, (one) => isInService(one) && !one.outgoing && hasWarmedUp(review, one));
  let spare = unitsOf([...serving, ...leaving]) - group.config.DesiredCapacity;
  for (const member of leaving) {
    if (!member.outgoing || unitsOf([member]) > spare) continue;
    spare -= unitsOf([member]);
    terminateMember(account, group, member, member.outgoing);
  }
}
