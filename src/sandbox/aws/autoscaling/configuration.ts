// Changes to a group's settings, checked as AWS checks them.

import { randomUUID } from "node:crypto";
import type { Account } from "../account.ts";
import type { Context } from "../action.ts";
import { arnOf, zonesOfSubnets } from "../catalog.ts";
import { requestBy } from "../ec2/instance.ts";
import { AwsError, invalid } from "../errors.ts";
import { type Group, isPooled, isTerminating, membersOf } from "./group.ts";
import { checkLaunchSettings, checkPoolable, checkWeights, reweigh } from "./launch-settings.ts";
import { terminateMember } from "./lifecycle.ts";
import { specificationOf } from "./offers.ts";
import type { GroupConfig, GroupSettings, PoolSettings } from "./schema.ts";

const MAX_GROUPS = 500;

const DEFAULTS: GroupConfig = {
  MinSize: 0,
  MaxSize: 0,
  DesiredCapacity: 0,
  AvailabilityZones: [],
  DefaultCooldown: 300,
  HealthCheckType: "EC2",
  HealthCheckGracePeriod: 0,
  TerminationPolicies: ["Default"],
  NewInstancesProtectedFromScaleIn: false,
};

const sourceOf = (settings: GroupSettings): unknown =>
  specificationOf(settings) ?? settings.LaunchConfigurationName;

const changesLaunches = (changes: GroupSettings): boolean =>
  Boolean(sourceOf(changes) ?? changes.DesiredCapacityType);

function merged(account: Account, current: GroupConfig, changes: GroupSettings): GroupConfig {
  const config = { ...current, ...changes };
  if (sourceOf(changes)) {
    Object.assign(config, {
      LaunchConfigurationName: changes.LaunchConfigurationName,
      LaunchTemplate: changes.LaunchTemplate,
      MixedInstancesPolicy: changes.MixedInstancesPolicy,
    });
  }
  if (changesLaunches(changes) || !sourceOf(config)) checkLaunchSettings(account, config);
  if (config.InstanceMaintenancePolicy?.MinHealthyPercentage === -1)
    config.InstanceMaintenancePolicy = undefined;
  if (config.DefaultInstanceWarmup === -1) config.DefaultInstanceWarmup = undefined;
  config.MaxInstanceLifetime ||= undefined;
  if (changes.VPCZoneIdentifier && !changes.AvailabilityZones?.length) {
    config.AvailabilityZones = zonesOfSubnets(changes.VPCZoneIdentifier.split(",").map((id) => id.trim()));
  }
  if (config.AvailabilityZones.length === 0) {
    throw invalid("At least one Availability Zone or VPC Subnet is required.");
  }
  const { MinSize: min, MaxSize: max } = config;
  if (min > max) throw invalid(`Max bound, ${max}, must be greater than or equal to min bound, ${min}`);
  const desired = changes.DesiredCapacity ?? Math.min(max, Math.max(min, current.DesiredCapacity));
  if (desired < min || desired > max) {
    throw invalid(
      `Desired capacity:${desired} must be between the specified min size:${min} and max size:${max}`,
    );
  }
  return { ...config, DesiredCapacity: desired };
}

/** The group exists once the caller has put it in the account. */
export function newGroup(account: Account, name: string, settings: GroupSettings): Group {
  if (account.groups.has(name)) {
    throw new AwsError(
      "AlreadyExists",
      `AutoScalingGroup by this name already exists - A group with the name ${name} already exists`,
    );
  }
  if (account.groups.size >= MAX_GROUPS) {
    throw new AwsError("LimitExceeded", `A region holds at most ${MAX_GROUPS} groups.`);
  }
  return {
    name,
    arn: arnOf("autoscaling", `autoScalingGroup:${randomUUID()}:autoScalingGroupName/${name}`),
    createdAt: account.date(),
    config: merged(account, DEFAULTS, settings),
    tags: new Map(),
    hooks: new Map(),
    suspended: new Set(),
    members: new Map(),
    activities: [],
    refreshes: [],
    schedules: new Map(),
    loweredBy: [],
    setbacks: { service: { soldOut: [] }, pool: { soldOut: [] } },
    since: {},
  };
}

export function updateGroup({ account, caller }: Context, group: Group, changes: GroupSettings): void {
  if (group.deletedBy !== undefined) throw invalid(`AutoScalingGroup ${group.name} is pending delete.`);
  const config = merged(account, group.config, changes);
  if (group.pool && changesLaunches(changes)) checkPoolable(account, config);
  checkWeights(group, config);
  const lowered = group.config.DesiredCapacity - config.DesiredCapacity;
  if (lowered > 0) group.loweredBy.push({ caller, units: lowered });
  if (lowered < 0) group.setbacks.service.failedAt = undefined;
  group.rezoned ||= String(config.AvailabilityZones) !== String(group.config.AvailabilityZones);
  group.config = config;
  if (changesLaunches(changes)) reweigh(group);
  account.notify.groupChanged(group);
}

export function deleteGroup({ account, caller }: Context, group: Group): void {
  group.deletedBy = caller;
  Object.assign(group.config, { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 });
  if (group.pool) group.pool.deleting = true;
  const removal = { ...requestBy(caller), reason: "a user request force deleted the group" };
  for (const member of membersOf(group)) {
    const earlier = isTerminating(member) ? member.removal : undefined;
    terminateMember(account, group, member, { ...(earlier ?? removal), force: true });
  }
  if (group.members.size === 0) account.groups.delete(group.name);
}

/** A setting that is left out stays as it is. */
export function putPool({ account, caller }: Context, group: Group, settings: PoolSettings): void {
  if (group.pool?.deleting) throw new AwsError("ResourceInUse", "The warm pool is being deleted.");
  checkPoolable(account, group.config);
  const config = { MinSize: 0, PoolState: "Stopped" as const, ...group.pool?.config, ...settings };
  if (config.MaxGroupPreparedCapacity === -1) config.MaxGroupPreparedCapacity = undefined;
  group.pool = { config, caller };
  account.notify.groupChanged(group);
}

export function deletePool({ account, caller }: Context, group: Group, force: boolean): void {
  if (!group.pool) throw invalid(`No warm pool found for the group ${group.name}.`);
  if (!force && membersOf(group, isPooled).length > 0) {
    throw new AwsError(
      "ResourceInUse",
      "You cannot delete a warm pool while there are instances still in it.",
    );
  }
  Object.assign(group.pool, { deleting: true, caller });
  const removal = { ...requestBy(caller), reason: "a user request deleted the warm pool", force };
  for (const member of membersOf(group, isPooled)) terminateMember(account, group, member, removal);
  account.notify.groupChanged(group);
}
