// Launch configurations, as in an account that is old enough to create them.

import type { Account } from "../account.ts";
import { action, flag, list, optional, type Params, text } from "../action.ts";
import { arnOf, INSTANCE_TYPES } from "../catalog.ts";
import { type LaunchData, launchData } from "../ec2/launch-data.ts";
import { AwsError, invalid } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { paging } from "./schema.ts";

const { UserData, KeyName, BlockDeviceMappings, MetadataOptions } = launchData;
const named = { LaunchConfigurationName: text.min(1).max(255) };
const settings = {
  ...named,
  ImageId: text,
  InstanceType: text,
  UserData,
  KeyName,
  BlockDeviceMappings,
  MetadataOptions,
  ...optional({
    SecurityGroups: list(text),
    IamInstanceProfile: text,
    SpotPrice: text,
    EbsOptimized: flag,
    AssociatePublicIpAddress: flag,
  }),
};

export type LaunchConfiguration = Params<typeof settings> & { CreatedTime: Date };

function find({ launchConfigurations }: Account, name: string): LaunchConfiguration {
  const found = launchConfigurations.get(name);
  if (!found) throw invalid(`Launch configuration name not found - ${name}`);
  return found;
}

export function launchDataOf(account: Account, name: string): LaunchData {
  const { ImageId, InstanceType, UserData, KeyName, BlockDeviceMappings, MetadataOptions, SpotPrice } = find(
    account,
    name,
  );
  const InstanceMarketOptions = SpotPrice ? { MarketType: "spot" as const } : undefined;
  return {
    ImageId,
    InstanceType,
    UserData,
    KeyName,
    BlockDeviceMappings,
    MetadataOptions,
    InstanceMarketOptions,
  };
}

export const launchConfigurationActions = {
  CreateLaunchConfiguration: action(settings, (params, { account }) => {
    const { LaunchConfigurationName: name, InstanceType, ImageId } = params;
    if (account.launchConfigurations.has(name))
      throw new AwsError("AlreadyExists", `A launch configuration already exists with the name ${name}`);
    if (!INSTANCE_TYPES.has(InstanceType)) throw invalid(`The instance type '${InstanceType}' is not valid.`);
    if (!ImageId.startsWith("ami-")) throw invalid(`AMI ${ImageId} is invalid.`);
    account.launchConfigurations.set(name, { ...params, CreatedTime: account.date() });
  }),

  DeleteLaunchConfiguration: action(named, ({ LaunchConfigurationName: name }, { account }) => {
    find(account, name);
    const groups = [...account.groups.values()];
    const user = groups.find(({ config }) => config.LaunchConfigurationName === name);
    if (user)
      throw new AwsError(
        "ResourceInUse",
        `Cannot delete launch configuration ${name} because it is attached to AutoScalingGroup ${user.name}`,
      );
    account.launchConfigurations.delete(name);
    // Its instances then name none.
    for (const member of groups.flatMap(({ members }) => [...members.values()]))
      if (member.configuration === name) member.configuration = undefined;
  }),

  DescribeLaunchConfigurations: action(
    { LaunchConfigurationNames: list(text).optional(), ...paging(100) },
    ({ LaunchConfigurationNames: names = [], MaxRecords: size = 50, NextToken: token }, { account }) => {
      const keyOf = (one: LaunchConfiguration): string => one.LaunchConfigurationName;
      const all = [...account.launchConfigurations.values()].filter(
        (one) => names.length === 0 || names.includes(keyOf(one)),
      );
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf });
      const LaunchConfigurations = items.map((one) => ({
        ...one,
        LaunchConfigurationARN: arnOf(
          "autoscaling",
          `launchConfiguration:${one.CreatedTime.getTime()}:launchConfigurationName/${keyOf(one)}`,
        ),
      }));
      return { LaunchConfigurations, NextToken };
    },
  ),
};
