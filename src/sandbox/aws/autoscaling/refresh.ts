import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import { flag, int, optional } from "../action.ts";
import type { Cause } from "../ec2/instance.ts";
import { AwsError, invalid } from "../errors.ts";
import {
  activeRefresh,
  countsAsCapacity,
  countsInPool,
  type Group,
  isInService,
  isPooled,
  isWarm,
  type Member,
  membersOf,
  type Removal,
} from "./group.ts";
import { reweigh } from "./launch-settings.ts";
import { matcherFor } from "./launches.ts";
import { terminateMember } from "./lifecycle.ts";
import { hasWarmedUp, isAtRest, replaceWithin } from "./replacement.ts";
import type { Review } from "./review.ts";
import type { GroupSettings, HealthyRange } from "./schema.ts";
import { removable } from "./sizing.ts";

export const refreshPreferences = z.strictObject({
  ...optional({ MinHealthyPercentage: int(0, 100), MaxHealthyPercentage: int(100, 200) }),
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
}

export interface Refresh extends RefreshRequest {
  preferences: RefreshRequest["preferences"] & HealthyRange;
  id: string;
  status: "Pending" | "InProgress" | "Baking" | "Successful" | "Failed" | "Cancelling" | "Cancelled";
  reason?: string;
  startedAt: Date;
  endedAt?: Date;
  targets: Set<string>;
  /** The serial number of the last activity before its latest batch. */
  lastActivity: number;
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
  const { MinHealthyPercentage: min, MaxHealthyPercentage: max } = request.preferences;
  if (max !== undefined && (min === undefined || max - min > 100)) {
    throw invalid("MaxHealthyPercentage needs a MinHealthyPercentage that is at most 100 below it.");
  }
  const matches = matcherFor(account, { ...group.config, ...request.desired });
  const targets = membersOf(group, (member) => !request.preferences.SkipMatching || !matches(member));
  const refresh: Refresh = {
    ...request,
    preferences: {
      MinHealthyPercentage: 90,
      ...group.config.InstanceMaintenancePolicy,
      ...request.preferences,
    },
    lastActivity: group.activities.at(-1)?.serial ?? 0,
    id: randomUUID(),
    status: "Pending",
    startedAt: account.date(),
    targets: new Set(targets.map(({ instance }) => instance.id)),
    removal: {
      ...request.cause,
      reason: "an instance was taken out of service in response to an instance refresh",
      launchReason: "an instance was launched in response to an instance refresh",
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
  reweigh(group);
}

/** Whether the last batch has been replaced, and its replacements have warmed up. */
function isSettled(review: Review): boolean {
  const { group } = review;
  return isAtRest(group) && membersOf(group, countsAsCapacity).every((member) => hasWarmedUp(review, member));
}

/** Whether a launch has failed, or been abandoned at a hook, since the last batch began. */
function hasSetback({ activities }: Group, { lastActivity }: Refresh): boolean {
  return activities.some(
    ({ serial, StatusCode, Description }) =>
      serial > lastActivity && /^(Failed|Cancelled)$/.test(StatusCode) && Description.startsWith("Launching"),
  );
}

function replaceBatch(review: Review, refresh: Refresh, members: Member[]): void {
  const { group } = review;
  const size = members.every(isPooled) ? membersOf(group, countsInPool).length : group.config.DesiredCapacity;
  refresh.lastActivity = group.activities.at(-1)?.serial ?? 0;
  replaceWithin(review, members, { range: refresh.preferences, size, removalOf: () => refresh.removal });
}

/** Gives up the launches ahead that have not come into service, which leaves the old members untouched. */
function dropUnready({ account, group }: Review, { removal }: Refresh): void {
  for (const member of membersOf(group, (one) => countsAsCapacity(one) && !isInService(one))) {
    if (removable(group, membersOf(group, countsAsCapacity)).includes(member)) {
      terminateMember(account, group, member, removal);
    }
  }
}

/** A refresh that something holds up for too long fails. Returns whether it is held up, or has failed. */
function holdUp(review: Review, refresh: Refresh, obstacle: string | undefined): boolean {
  refresh.reason = obstacle && `Waiting for remaining instances to be available. ${obstacle}`;
  if (review.hasLasted("refreshHeld", obstacle !== undefined, review.account.settings.refreshWaitSeconds)) {
    end(review, refresh, "Failed", `The instance refresh timed out. ${obstacle}`);
    dropUnready(review, refresh);
  }
  return obstacle !== undefined;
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
  refresh.status = "InProgress";
  if (!isSettled(review)) {
    holdUp(review, refresh, hasSetback(group, refresh) ? "New instances are failing to launch." : undefined);
    return;
  }
  const remaining = remainingOf(group, refresh);
  const serving = remaining.filter((member) => !isPooled(member));
  const replaceable = (serving.length > 0 ? serving : remaining).filter((member) =>
    canReplace(refresh, member),
  );
  const held = serving.length > 0 && replaceable.length === 0;
  if (holdUp(review, refresh, held ? "Some are protected from scale in, or in Standby." : undefined)) return;
  if (remaining.length > 0) replaceBatch(review, refresh, replaceable);
  else if (
    review.hasLasted("refreshBaking", true, (refresh.preferences.BakeTime ?? 0) * account.settings.timeScale)
  ) {
    end(review, refresh, "Successful");
  } else refresh.status = "Baking";
}
