// Where instance metadata shows tags, one propagated key with a "/" or a space makes every launch fail.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { GetInstanceMetadataDefaultsCommand } from "@aws-sdk/client-ec2";
import { SECOND } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";
import { describeInstances, MAX_FILTER_VALUES } from "./describe-instances.ts";
import type { LaunchSettingsCache } from "./launch-settings.ts";

const FRESH_MS = 15 * SECOND;

/** The group itself, and as it looks to each override that names a launch template of its own. */
function launchVariants(asg: AutoScalingGroup): AutoScalingGroup[] {
  const overrides = asg.MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  const variants = overrides.flatMap(({ LaunchTemplateSpecification: LaunchTemplate }) =>
    LaunchTemplate ? { ...asg, AutoScalingGroupName: JSON.stringify(LaunchTemplate), LaunchTemplate } : [],
  );
  return [asg, ...variants];
}

function accountDefault(aws: Aws): Promise<boolean | undefined> {
  return aws.cache.optional("ec2:GetInstanceMetadataDefaults", FRESH_MS, async () => {
    const { AccountLevel } = await aws.ec2.send(new GetInstanceMetadataDefaultsCommand({}));
    return AccountLevel?.InstanceMetadataTags === "enabled";
  });
}

/** Each instance took the default as it stood at its launch. */
function asOnInstances(aws: Aws, { Instances = [] }: AutoScalingGroup): Promise<boolean | undefined> {
  const ids = Instances.slice(0, MAX_FILTER_VALUES).flatMap(({ InstanceId }) => InstanceId ?? []);
  return aws.cache.get(`ec2:DescribeInstances ${ids.sort().join()}`, FRESH_MS, async () => {
    const found = [...(await describeInstances(aws, ids)).values()];
    if (found.length === 0) return undefined;
    return found.some(({ MetadataOptions }) => MetadataOptions?.InstanceMetadataTags === "enabled");
  });
}

/** Undefined where it is left to the account's default, which may not be read, and no instance tells. */
export async function showsTagsInMetadata(
  aws: Aws,
  launchSettings: LaunchSettingsCache,
  asg: AutoScalingGroup,
): Promise<boolean | undefined> {
  const all = await Promise.all(launchVariants(asg).map((variant) => launchSettings.of(variant)));
  const stated = all.map(({ tagsInMetadata }) => tagsInMetadata);
  if (stated.includes(true) || !stated.includes(undefined)) return stated.includes(true);
  return (await accountDefault(aws)) ?? (await asOnInstances(aws, asg));
}
