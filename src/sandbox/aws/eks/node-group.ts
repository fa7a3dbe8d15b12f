// A managed node group is settings that EKS carries over to an Auto Scaling group of its own making.

import { randomUUID } from "node:crypto";
import type { Account } from "../account.ts";
import type { Context } from "../action.ts";
import { deletePool, newGroup, putPool } from "../autoscaling/configuration.ts";
import type { Group } from "../autoscaling/group.ts";
import type { GroupSettings } from "../autoscaling/schema.ts";
import { arnOf } from "../catalog.ts";
import { BOTTLEROCKET_DATA_DEVICE } from "../ec2/images.ts";
import type { LaunchData } from "../ec2/launch-data.ts";
import { addTemplate, findTemplate, findVersion, type LaunchTemplate } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import { addHooks } from "./hooks.ts";
import { EFFECTS, type NodeGroupSettings, POOL_STATES } from "./schema.ts";

export interface UpdateError {
  errorCode: string;
  errorMessage: string;
}

export interface Update {
  id: string;
  type: "ConfigUpdate" | "VersionUpdate";
  status: "InProgress" | "Successful" | "Failed";
  errors: UpdateError[];
  createdAt: Date;
}

export interface NodeGroup {
  settings: NodeGroupSettings;
  arn: string;
  createdAt: Date;
  status: "CREATING" | "ACTIVE" | "UPDATING" | "DELETING";
  group: Group;
  /** EKS's own copy of the user's launch template. */
  template: LaunchTemplate;
  updates: Update[];
}

export const keyOf = ({ clusterName, nodegroupName }: Record<string, unknown>): string =>
  `${clusterName}/${nodegroupName}`;

export function findNodeGroup(
  { nodeGroups }: Account,
  params: Pick<NodeGroupSettings, "clusterName" | "nodegroupName">,
): NodeGroup {
  const found = nodeGroups.get(keyOf(params));
  if (!found) {
    throw new AwsError(
      "ResourceNotFoundException",
      `No node group found for name: ${params.nodegroupName}.`,
      404,
    );
  }
  return found;
}

function badParameter(message: string): AwsError {
  return new AwsError("InvalidParameterException", message);
}

/** Gives a refusal by Auto Scaling or EC2 the code that EKS would. */
export function asEks<Result>(act: () => Result): Result {
  try {
    return act();
  } catch (error) {
    throw error instanceof AwsError ? badParameter(error.message) : error;
  }
}

/** Also pins the user's template to its id and version number, and settles the AMI type. */
export function launchDataOf(account: Account, settings: NodeGroupSettings): LaunchData {
  const { launchTemplate: given, diskSize, clusterName } = settings;
  let own: LaunchData = {};
  if (given) {
    const template = findTemplate(account, { LaunchTemplateId: given.id, LaunchTemplateName: given.name });
    const { number, data } = findVersion(template, given.version);
    settings.launchTemplate = { id: template.id, name: template.name, version: String(number) };
    own = data;
  }
  settings.amiType ??= own.ImageId ? "CUSTOM" : "AL2023_x86_64_STANDARD";
  const bottlerocket = `[settings.kubernetes]\ncluster-name = ${JSON.stringify(clusterName)}\n`;
  const isBottlerocket = settings.amiType.startsWith("BOTTLEROCKET");
  const family = isBottlerocket ? "bottlerocket" : "amazon-linux";
  const DeviceName = isBottlerocket ? BOTTLEROCKET_DATA_DEVICE : "/dev/xvda";
  return {
    ImageId: `ami-${family}-${settings.amiType.includes("ARM_64") ? "arm64" : "x86"}`,
    UserData: isBottlerocket ? Buffer.from(bottlerocket).toString("base64") : undefined,
    BlockDeviceMappings: diskSize ? [{ DeviceName, Ebs: { VolumeSize: diskSize } }] : undefined,
    ...own,
  };
}

export function launchSettingsOf(
  { instanceTypes, capacityType }: NodeGroupSettings,
  { id, versions }: LaunchTemplate,
): GroupSettings {
  const types = instanceTypes ?? [versions.at(-1)?.data.InstanceType ?? "t3.medium"];
  return {
    MixedInstancesPolicy: {
      LaunchTemplate: {
        LaunchTemplateSpecification: { LaunchTemplateId: id, Version: String(versions.length) },
        Overrides: types.map((InstanceType) => ({ InstanceType })),
      },
      InstancesDistribution: {
        OnDemandAllocationStrategy: "prioritized",
        SpotAllocationStrategy: "price-capacity-optimized",
        OnDemandBaseCapacity: 0,
        OnDemandPercentageAboveBaseCapacity: capacityType === "SPOT" ? 0 : 100,
      },
    },
  };
}

export function sizesOf({
  minSize,
  maxSize,
  desiredSize,
}: NodeGroupSettings["scalingConfig"] = {}): GroupSettings {
  const sizes = Object.entries({ MinSize: minSize, MaxSize: maxSize, DesiredCapacity: desiredSize });
  return Object.fromEntries(sizes.filter(([, size]) => size !== undefined));
}

export function checkPool({ warmPoolConfig: pool, amiType = "", capacityType }: NodeGroupSettings): void {
  if (!pool?.enabled) return;
  if (capacityType === "SPOT") {
    throw badParameter("Warm pools are not supported with the SPOT capacity type.");
  }
  if (amiType === "CUSTOM") throw badParameter("Warm pools are not supported with custom AMIs.");
  if (amiType.startsWith("BOTTLEROCKET") && (pool.reuseOnScaleIn || pool.poolState === "HIBERNATED")) {
    throw badParameter("Bottlerocket AMIs support neither reuseOnScaleIn nor the HIBERNATED pool state.");
  }
}

export function applyPool(context: Context, group: Group, { warmPoolConfig: pool }: NodeGroupSettings): void {
  if (pool?.enabled) {
    putPool(context, group, {
      MinSize: pool.minSize ?? 0,
      MaxGroupPreparedCapacity: pool.maxGroupPreparedCapacity,
      PoolState: POOL_STATES[pool.poolState ?? "STOPPED"],
      InstanceReusePolicy: { ReuseOnScaleIn: pool.reuseOnScaleIn ?? false },
    });
  } else if (group.pool) deletePool(context, group, true);
}

export function applyRegistration(
  group: Group,
  { nodegroupName, capacityType, labels, taints = [] }: NodeGroupSettings,
): void {
  group.registration = {
    managed: true,
    labels: {
      ...labels,
      "eks.amazonaws.com/nodegroup": nodegroupName,
      "eks.amazonaws.com/capacityType": capacityType,
    },
    taints: taints.map((taint) => ({ ...taint, effect: EFFECTS[taint.effect] })),
  };
}

export function createNodeGroup(context: Context, settings: NodeGroupSettings): NodeGroup {
  const { account } = context;
  const { clusterName, nodegroupName } = settings;
  const id = randomUUID();
  const data = launchDataOf(account, settings);
  checkPool(settings);
  const template = addTemplate(account, `eks-${id}`, data);
  const group = newGroup(account, `eks-${nodegroupName}-${id}`, {
    ...launchSettingsOf(settings, template),
    ...sizesOf({ minSize: 1, maxSize: 2, desiredSize: 2, ...settings.scalingConfig }),
    VPCZoneIdentifier: settings.subnets.join(","),
    CapacityRebalance: true,
    HealthCheckGracePeriod: 15,
    TerminationPolicies: ["AllocationStrategy", "OldestLaunchTemplate", "OldestInstance"],
  });
  const tags = {
    "eks:cluster-name": clusterName,
    "eks:nodegroup-name": nodegroupName,
    "k8s.io/cluster-autoscaler/enabled": "true",
    [`k8s.io/cluster-autoscaler/${clusterName}`]: "owned",
    [`kubernetes.io/cluster/${clusterName}`]: "owned",
  };
  for (const [key, value] of Object.entries(tags)) group.tags.set(key, { value, propagate: true });
  addHooks(account, group);
  applyRegistration(group, settings);
  applyPool(context, group, settings);
  account.groups.set(group.name, group);
  account.notify.groupChanged(group);
  const arn = arnOf("eks", `nodegroup/${clusterName}/${nodegroupName}/${id}`);
  return { settings, arn, createdAt: account.date(), status: "CREATING", group, template, updates: [] };
}

export function describeNodeGroup(
  { groups }: Account,
  { settings, arn, createdAt, status, group }: NodeGroup,
): object {
  const { MinSize, MaxSize, DesiredCapacity } = group.config;
  const lost = status !== "DELETING" && groups.get(group.name) !== group;
  const issue = {
    code: "AutoScalingGroupNotFound",
    message: `Couldn't find Auto Scaling group ${group.name}`,
    resourceIds: [group.name],
  };
  return {
    ...settings,
    nodegroupArn: arn,
    createdAt,
    status: lost ? "DEGRADED" : status,
    scalingConfig: { minSize: MinSize, maxSize: MaxSize, desiredSize: DesiredCapacity },
    resources: status === "CREATING" ? undefined : { autoScalingGroups: [{ name: group.name }] },
    health: { issues: lost ? [issue] : [] },
  };
}
