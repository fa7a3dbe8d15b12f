// Sets AWS up as a user would, through the SDK.

import {
  AutoScaling,
  type CreateAutoScalingGroupType,
  type InstancesDistribution,
} from "@aws-sdk/client-auto-scaling";
import {
  type _InstanceType,
  CreateLaunchTemplateCommand,
  EC2Client,
  type RequestLaunchTemplateData,
} from "@aws-sdk/client-ec2";
import type { Env } from "./environment.ts";

/** The termination hook of a group made with `hookSeconds`. */
export const DRAIN_HOOK = "drain";

export interface GroupOptions {
  size?: number;
  min?: number;
  max?: number;
  instanceType?: string;
  spot?: boolean;
  zones?: string[];
  /** What its kubelets register with. Written as user data, so `userData` replaces it. */
  labels?: Record<string, string>;
  userData?: string;
  tags?: Record<string, string>;
  /** Adds a termination hook with this time-out. */
  hookSeconds?: number;
  /** Makes it a mixed instances group of these types, with these weights. Its sizes are then in units. */
  weights?: Record<string, number>;
  /** Makes it a mixed instances group, with this `InstancesDistribution`. */
  distribution?: InstancesDistribution;
  /** Any other data of the launch template. */
  template?: RequestLaunchTemplateData;
  /** Any other parameters of CreateAutoScalingGroup. */
  extra?: Partial<CreateAutoScalingGroupType>;
}

/** Spells everything out, so that a client never consults this process's own environment or files. */
export function awsClientConfig(env: Env) {
  return {
    endpoint: env.AWS_ENDPOINT_URL,
    region: env.AWS_REGION,
    credentials: {
      accessKeyId: env.AWS_ACCESS_KEY_ID ?? "",
      secretAccessKey: env.AWS_SECRET_ACCESS_KEY ?? "",
    },
    defaultsMode: "standard" as const,
    useFipsEndpoint: false,
    useDualstackEndpoint: false,
  };
}

export function userDataFor(labels: Record<string, string> = {}): string | undefined {
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  if (pairs.length === 0) return undefined;
  return `#!/bin/bash\n/etc/eks/bootstrap.sh sandbox --kubelet-extra-args '--node-labels=${pairs.join(",")}'\n`;
}

function launchSettingsOf(
  name: string,
  { weights, distribution }: GroupOptions,
): Partial<CreateAutoScalingGroupType> {
  const template = { LaunchTemplateName: name, Version: "$Latest" };
  if (!weights && !distribution) return { LaunchTemplate: template };
  const Overrides =
    weights &&
    Object.entries(weights).map(([InstanceType, weight]) => ({
      InstanceType,
      WeightedCapacity: String(weight),
    }));
  return {
    MixedInstancesPolicy: {
      LaunchTemplate: { LaunchTemplateSpecification: template, Overrides },
      InstancesDistribution: distribution,
    },
  };
}

/** Creates a launch template and an Auto Scaling group, both called `name`. */
export async function createAutoScalingGroup(
  env: Env,
  name: string,
  options: GroupOptions = {},
): Promise<void> {
  const { size = 1, min = 0, max = Math.max(size, 10), instanceType = "m5.large", hookSeconds } = options;
  const { userData = userDataFor(options.labels), zones = ["us-east-1a", "us-east-1b", "us-east-1c"] } =
    options;
  const hook = {
    LifecycleHookName: DRAIN_HOOK,
    LifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING",
    HeartbeatTimeout: hookSeconds,
    DefaultResult: "CONTINUE",
  };
  await new EC2Client(awsClientConfig(env)).send(
    new CreateLaunchTemplateCommand({
      LaunchTemplateName: name,
      LaunchTemplateData: {
        ImageId: "ami-12c6146b",
        InstanceType: instanceType as _InstanceType,
        UserData: userData && Buffer.from(userData).toString("base64"),
        InstanceMarketOptions: options.spot ? { MarketType: "spot" } : undefined,
        ...options.template,
      },
    }),
  );
  await new AutoScaling(awsClientConfig(env)).createAutoScalingGroup({
    AutoScalingGroupName: name,
    ...launchSettingsOf(name, options),
    AvailabilityZones: zones,
    MinSize: min,
    MaxSize: max,
    DesiredCapacity: size,
    Tags:
      options.tags &&
      Object.entries(options.tags).map(([Key, Value]) => ({ Key, Value, PropagateAtLaunch: true })),
    LifecycleHookSpecificationList: hookSeconds ? [hook] : undefined,
    ...options.extra,
  });
}
