import { zoneIdOf } from "../catalog.ts";
import { type Group, isHealthy, isInService, isPooled, type Member, membersOf } from "./group.ts";

export function describeMember(member: Member): { HealthStatus: string } & Record<string, unknown> {
  const { instance } = member;
  const unhealthy = member.condemned || (isInService(member) && !isHealthy(member));
  return {
    InstanceId: instance.id,
    InstanceType: instance.type.name,
    ImageId: instance.data.ImageId,
    AvailabilityZone: instance.zone,
    AvailabilityZoneId: zoneIdOf(instance.zone),
    LifecycleState: member.state,
    HealthStatus: unhealthy ? "Unhealthy" : "Healthy",
    LaunchConfigurationName: member.configuration,
    LaunchTemplate: member.template,
    ProtectedFromScaleIn: member.protected,
    WeightedCapacity: member.weight?.toString(),
  };
}

export function describePool({ pool }: Group): object | undefined {
  return pool && { ...pool.config, Status: pool.deleting ? "PendingDelete" : undefined };
}

export function describeTags({ name, tags }: Group) {
  return [...tags].map(([Key, { value, propagate }]) => ({
    ResourceId: name,
    ResourceType: "auto-scaling-group",
    Key,
    Value: value,
    PropagateAtLaunch: propagate,
  }));
}

/** Pool members are not among its instances. */
export function describeGroup(group: Group, withInstances: boolean): object {
  return {
    AutoScalingGroupName: group.name,
    AutoScalingGroupARN: group.arn,
    CreatedTime: group.createdAt,
    VPCZoneIdentifier: "",
    ...group.config,
    Instances: withInstances
      ? membersOf(group, (member) => !isPooled(member)).map(describeMember)
      : undefined,
    SuspendedProcesses: [...group.suspended].map((ProcessName) => ({
      ProcessName,
      SuspensionReason: "User suspended",
    })),
    Tags: describeTags(group),
    LoadBalancerNames: [],
    TargetGroupARNs: [],
    EnabledMetrics: [],
    WarmPoolConfiguration: describePool(group),
    WarmPoolSize: group.pool && membersOf(group, isPooled).length,
    Status: group.deletedBy === undefined ? undefined : "Delete in progress",
  };
}
