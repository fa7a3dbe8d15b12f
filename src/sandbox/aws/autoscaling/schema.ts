import { z } from "zod";
import { flag, int, list, optional, type Params, text } from "../action.ts";
import { ZONES } from "../catalog.ts";
import { instanceRequirements } from "../ec2/requirements.ts";
import { templateSpecification } from "../ec2/templates.ts";

export const named = { AutoScalingGroupName: text.min(1).max(255) };

export function paging(max: number) {
  return optional({ MaxRecords: int(1, max), NextToken: text });
}

export const processName = z.enum([
  "Launch",
  "Terminate",
  "AddToLoadBalancer",
  "AlarmNotification",
  "AZRebalance",
  "HealthCheck",
  "InstanceRefresh",
  "ReplaceUnhealthy",
  "ScheduledActions",
]);
export type Process = z.infer<typeof processName>;

const terminationPolicy = z.enum([
  "Default",
  "AllocationStrategy",
  "ClosestToNextInstanceHour",
  "NewestInstance",
  "OldestInstance",
  "OldestLaunchConfiguration",
  "OldestLaunchTemplate",
]);
export type TerminationPolicy = z.infer<typeof terminationPolicy>;

const override = z.strictObject(
  optional({
    InstanceType: text,
    WeightedCapacity: int(1, 999),
    InstanceRequirements: instanceRequirements,
    LaunchTemplateSpecification: templateSpecification,
  }),
);
export type Override = z.infer<typeof override>;

/** How far capacity may fall below and rise above the desired, in percent, while members are replaced. */
export interface HealthyRange {
  MinHealthyPercentage: number;
  MaxHealthyPercentage?: number;
}

/** Both at -1 clear it. */
const maintenancePolicy = z
  .strictObject({ MinHealthyPercentage: int(-1, 100), MaxHealthyPercentage: int(-1, 200) })
  .refine(
    ({ MinHealthyPercentage: min, MaxHealthyPercentage: max }) =>
      min === -1 ? max === -1 : max >= 100 && max - min <= 100,
    "MaxHealthyPercentage must be at least 100, and at most 100 above MinHealthyPercentage",
  );

export const mixedInstancesPolicy = z.strictObject({
  LaunchTemplate: z.strictObject({
    LaunchTemplateSpecification: templateSpecification,
    Overrides: list(override, 40).optional(),
  }),
  InstancesDistribution: z
    .strictObject(
      optional({
        OnDemandAllocationStrategy: z.enum(["prioritized", "lowest-price"]),
        OnDemandBaseCapacity: int(),
        OnDemandPercentageAboveBaseCapacity: int(0, 100),
        SpotInstancePools: int(1, 20),
        SpotAllocationStrategy: z.enum([
          "lowest-price",
          "capacity-optimized",
          "capacity-optimized-prioritized",
          "price-capacity-optimized",
        ]),
      }),
    )
    .optional(),
});

/** What creating and updating a group have in common. */
export const groupSettings = optional({
  MinSize: int(),
  MaxSize: int(),
  DesiredCapacity: int(),
  DesiredCapacityType: z.enum(["units", "vcpu", "memory-mib"]),
  LaunchConfigurationName: text,
  LaunchTemplate: templateSpecification,
  MixedInstancesPolicy: mixedInstancesPolicy,
  AvailabilityZones: list(z.enum(ZONES) as z.ZodType<string>),
  VPCZoneIdentifier: text,
  DefaultCooldown: int(),
  DefaultInstanceWarmup: int(-1),
  HealthCheckType: z.literal("EC2"),
  HealthCheckGracePeriod: int(),
  TerminationPolicies: list(terminationPolicy),
  NewInstancesProtectedFromScaleIn: flag,
  CapacityRebalance: flag,
  InstanceMaintenancePolicy: maintenancePolicy,
  MaxInstanceLifetime: int().refine(
    (seconds) => seconds === 0 || seconds >= 86_400,
    "Must be 0, or at least 86400",
  ),
  InstanceLifecyclePolicy: z.strictObject({
    RetentionTriggers: z.strictObject({ TerminateHookAbandon: z.enum(["retain", "terminate"]) }),
  }),
});
export type GroupSettings = Params<typeof groupSettings>;

type Always =
  | "MinSize"
  | "MaxSize"
  | "DesiredCapacity"
  | "AvailabilityZones"
  | "TerminationPolicies"
  | "DefaultCooldown"
  | "HealthCheckGracePeriod";
export type GroupConfig = GroupSettings & Required<Pick<GroupSettings, Always>>;

export const LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING";
export const TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING";
export const hookResult = z.enum(["CONTINUE", "ABANDON"]);

export const hookSettings = {
  LifecycleHookName: text.regex(/^[\w/-]{1,255}$/),
  ...optional({
    LifecycleTransition: z.enum([LAUNCHING, TERMINATING]),
    HeartbeatTimeout: int(30, 7200),
    DefaultResult: hookResult,
    NotificationMetadata: text.max(4000),
    NotificationTargetARN: text,
    RoleARN: text,
  }),
};
export type HookSettings = Params<typeof hookSettings>;
export type Hook = HookSettings &
  Required<Pick<HookSettings, "LifecycleTransition" | "HeartbeatTimeout" | "DefaultResult">> & {
    GlobalTimeout: number;
  };

export const poolSettings = optional({
  MinSize: int(),
  MaxGroupPreparedCapacity: int(-1),
  PoolState: z.enum(["Stopped", "Running", "Hibernated"]),
  InstanceReusePolicy: z.strictObject({ ReuseOnScaleIn: flag.default(false) }),
});
export type PoolSettings = Params<typeof poolSettings>;
export type PoolConfig = PoolSettings & Required<Pick<PoolSettings, "MinSize" | "PoolState">>;

export const groupTag = z.strictObject({
  Key: text,
  ...optional({
    Value: text,
    PropagateAtLaunch: flag,
    ResourceId: text,
    ResourceType: z.literal("auto-scaling-group"),
  }),
});
export type GroupTag = z.infer<typeof groupTag>;
