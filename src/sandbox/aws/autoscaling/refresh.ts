import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { flag, int, optional } from "../action.ts";
import type { Cause } from "../ec2/instance.ts";
import { AwsError } from "../errors.ts";
import {
  activeRefresh,
  countsAsCapacity,
  countsInPool,
  type Group,
  isInService,
  isPooled,
  isTerminating,
  isWarm,
  type Member,
  membersOf,
  type Removal,
} from "./group.ts";
import { isOutdated } from "./launches.ts";
import { terminateMember } from "./lifecycle.ts";
import type { Review } from "./review.ts";
import type { GroupSettings } from "./schema.ts";

export const refreshPreferences = z.strictObject({
  MinHealthyPercentage: int(0, 100).default(90),
  MaxHealthyPercentage: int(100, 200).default(100),
  SkipMatching: flag.default(false),
  ScaleInProtectedInstances: z.enum(["Refresh", "Ignore", "Wait"]).default("Wait"),
  StandbyInstances: z.enum(["Terminate", "Ignore", "Wait"]).default("Wait"),
  ...optional({ InstanceWarmup: int(), BakeTime: int(0, 172_800) }),
});

interface RefreshRequest {
  preferences: z.infer<typeof refreshPreferences>;
  /** What replacements are launched from, and what the group takes on once the refresh succeeds. */
  desired?: Pick<GroupSettings, "LaunchTemplate" | "MixedInstancesPolicy">;
  cause: Cause;
  /** Stands in for an EKS upgrade, which Auto Scaling does not list. */
  unlisted?: boolean;
}

export interface Refresh extends RefreshRequest {
  id: string;
  status: "Pending" | "InProgress" | "Baking" | "Successful" | "Failed" | "Cancelling" | "Cancelled";
  reason?: string;
  startedAt: Date;
  endedAt?: Date;
  targets: Set<string>;
  /** Shared by the members that it marks as outgoing, so that a cancellation can tell them from others. */
  removal: Removal;
}

export function startRefresh(account: Account, group: Group, request: RefreshRequest): Refresh {
  if (activeRefresh(group)) {
    throw new AwsError(
      "InstanceRefreshInProgress",
      "An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.",
    );
  }
  const wanted = request.desired ?? group.config;
  const targets = membersOf(
    group,
    (member) => !request.preferences.SkipMatching || isOutdated(account, wanted, member),
  );
  const refresh: Refresh = {
    ...request,
    id: randomUUID(),
    status: "Pending",
    startedAt: account.date(),
    targets: new Set(targets.map(({ instance }) => instance.id)),
    removal: {
      ...request.cause,
      reason: "an instance was taken out of service in response to an instance refresh",
    },
  };
  group.refreshes.push(refresh);
  account.notify.groupChanged(group);
  return refresh;
}

export function remainingOf(group: Group, { targets, preferences }: Refresh): Member[] {
  const ignored = (member: Member): boolean =>
    (member.protected && preferences.ScaleInProtectedInstances === "Ignore") ||
    (member.state === "Standby" && preferences.StandbyInstances === "Ignore");
  return membersOf(group, (member) => targets.has(member.instance.id) && !ignored(member));
}

function end({ account, group }: Review, refresh: Refresh, status: Refresh["status"], reason?: string): void {
  Object.assign(refresh, { status, reason, endedAt: account.date() });
  Object.assign(group.since, { refreshHeld: undefined, refreshBaking: undefined });
  for (const member of membersOf(group, ({ outgoing }) => outgoing === refresh.removal)) {
    member.outgoing = undefined;
  }
  if (status === "Successful") Object.assign(group.config, refresh.desired);
}

/** Whether the last batch has been replaced, and its replacements have warmed up. */
function isSettled(review: Review, { preferences, targets }: Refresh): boolean {
  const { account, group } = review;
  const { DesiredCapacity, DefaultInstanceWarmup, HealthCheckGracePeriod } = group.config;
  const warmup =
    (preferences.InstanceWarmup ?? DefaultInstanceWarmup ?? HealthCheckGracePeriod) *
    account.settings.timeScale;
  const isReady = (member: Member): boolean =>
    isInService(member) && (targets.has(member.instance.id) || review.hasWaited(member.inServiceAt, warmup));
  const peers = membersOf(group, countsAsCapacity);
  const leaving = membersOf(group).some((member) => member.outgoing || isTerminating(member));
  return !leaving && peers.length >= DesiredCapacity && peers.every(isReady);
}

function replaceBatch(
  { account, group }: Review,
  { preferences, removal }: Refresh,
  members: Member[],
): void {
  const size = members.every(isPooled) ? membersOf(group, countsInPool).length : group.config.DesiredCapacity;
  const below = size - Math.ceil((size * preferences.MinHealthyPercentage) / 100);
  const above = Math.floor((size * preferences.MaxHealthyPercentage) / 100) - size;
  const launchesFirst = above > 0 || preferences.MinHealthyPercentage === 100;
  for (const [index, member] of members.slice(0, Math.max(1, below + above)).entries()) {
    if (index >= below && launchesFirst && isInService(member)) member.outgoing = removal;
    else terminateMember(account, group, member, removal);
  }
}

function canReplace({ preferences }: Refresh, member: Member): boolean {
  if (member.state === "Standby") return preferences.StandbyInstances === "Terminate";
  return (
    isWarm(member) ||
    (isInService(member) && (!member.protected || preferences.ScaleInProtectedInstances === "Refresh"))
  );
}

/** Members in service go first, and then the pool. */
export function advanceRefresh(review: Review): void {
  const { account, group } = review;
  const refresh = activeRefresh(group);
  if (refresh?.status === "Cancelling") end(review, refresh, "Cancelled", "Cancelled due to user request.");
  if (!refresh || refresh.endedAt) return;
  Object.assign(refresh, { status: "InProgress", reason: undefined });
  if (!isSettled(review, refresh)) return;
  const remaining = remainingOf(group, refresh);
  const serving = remaining.filter((member) => !isPooled(member));
  const replaceable = (serving.length > 0 ? serving : remaining).filter((member) =>
    canReplace(refresh, member),
  );
  const held = serving.length > 0 && replaceable.length === 0;
  if (held) {
    refresh.reason =
      "Waiting for remaining instances to be available. They are protected from scale in, or in Standby.";
  }
  if (review.hasLasted("refreshHeld", held, account.settings.refreshWaitSeconds)) {
    end(
      review,
      refresh,
      "Failed",
      "The instance refresh timed out waiting for instances that are protected from scale in, or in Standby.",
    );
  } else if (remaining.length > 0) replaceBatch(review, refresh, replaceable);
  else if (
    review.hasLasted("refreshBaking", true, (refresh.preferences.BakeTime ?? 0) * account.settings.timeScale)
  ) {
    end(review, refresh, "Successful");
  } else refresh.status = "Baking";
}
