// Members that the group replaces of its own accord.

import { BY_CLOUD, isGone } from "../ec2/instance.ts";
import {
  countsAsCapacity,
  isHealthy,
  isInService,
  isRetained,
  isTerminating,
  isWarm,
  type Member,
  membersOf,
  zoneCounts,
} from "./group.ts";
import { terminateMember } from "./lifecycle.ts";
import type { Review } from "./review.ts";
import { chooseVictim } from "./victims.ts";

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

export function replaceUnhealthy(review: Review): void {
  const { account, group } = review;
  const reason =
    "an instance was taken out of service in response to an EC2 health check indicating it has been terminated or stopped";
  for (const member of membersOf(group, (one) => needsReplacing(review, one))) {
    terminateMember(account, group, member, { ...(member.condemned ?? BY_CLOUD), reason });
  }
}

export function rebalanceCapacity({ group }: Review): void {
  if (!group.config.CapacityRebalance) return;
  const reason =
    "an instance was taken out of service in response to an EC2 instance rebalance recommendation";
  for (const member of membersOf(group, isInService)) {
    if (member.instance.rebalanceAdvisedAt || member.instance.reclaimAt) {
      member.outgoing ??= { ...BY_CLOUD, reason };
    }
  }
}

export function rebalanceZones(review: Review): void {
  const { account, group } = review;
  const { zoneRebalanceSeconds, stockOuts } = account.settings;
  if (zoneRebalanceSeconds === undefined) return;
  const peers = membersOf(group, countsAsCapacity);
  const settled =
    peers.length === group.config.DesiredCapacity &&
    peers.every(isInService) &&
    !membersOf(group).some(({ outgoing }) => outgoing);
  const counts = zoneCounts(group, peers);
  const [, fewest] =
    counts.find(
      ([zone]) =>
        group.config.AvailabilityZones.includes(zone) &&
        !stockOuts.some((out) => (out.zone ?? zone) === zone),
    ) ?? [];
  const victim = settled && fewest !== undefined ? chooseVictim(account, group, peers) : undefined;
  const crowd = counts.find(([zone]) => zone === victim?.instance.zone)?.[1] ?? 0;
  if (!review.hasLasted("unevenZones", crowd > (fewest ?? 0) + 1, zoneRebalanceSeconds) || !victim) return;
  victim.outgoing = {
    ...BY_CLOUD,
    reason: "an instance was taken out of service to rebalance the group's zones",
  };
}

/** Terminates each outgoing member whose replacement is in service. */
export function dropReplaced({ account, group }: Review): void {
  const serving = membersOf(group, isInService);
  const spare = Math.max(0, serving.length - group.config.DesiredCapacity);
  for (const member of serving.filter(({ outgoing }) => outgoing).slice(0, spare)) {
    if (member.outgoing) terminateMember(account, group, member, member.outgoing);
  }
}
