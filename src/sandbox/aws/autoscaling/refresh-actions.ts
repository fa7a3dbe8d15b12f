import { z } from "zod";
import { action, list, optional, text } from "../action.ts";
import { requestBy } from "../ec2/instance.ts";
import { templateSpecification } from "../ec2/templates.ts";
import { AwsError } from "../errors.ts";
import { newestFirst, pageOf } from "../listing.ts";
import { activeRefresh, findGroup, type Group } from "./group.ts";
import { checkLaunchSettings, checkPoolable } from "./launch-settings.ts";
import { type Refresh, refreshPreferences, remainingOf, startRefresh } from "./refresh.ts";
import { mixedInstancesPolicy, named, paging } from "./schema.ts";

const configuration = z.strictObject(
  optional({ LaunchTemplate: templateSpecification, MixedInstancesPolicy: mixedInstancesPolicy }),
);

function describeRefresh(group: Group, refresh: Refresh): object {
  const left = refresh.status === "Successful" ? 0 : remainingOf(group, refresh).length;
  return {
    InstanceRefreshId: refresh.id,
    AutoScalingGroupName: group.name,
    Status: refresh.status,
    StatusReason: refresh.reason,
    StartTime: refresh.startedAt,
    EndTime: refresh.endedAt,
    PercentageComplete: Math.floor(100 - (100 * left) / Math.max(1, refresh.targets.size)),
    InstancesToUpdate: left,
    Preferences: refresh.preferences,
    DesiredConfiguration: refresh.desired,
  };
}

export const refreshActions = {
  StartInstanceRefresh: action(
    {
      ...named,
      Preferences: refreshPreferences.prefault({}),
      ...optional({ Strategy: z.literal("Rolling"), DesiredConfiguration: configuration }),
    },
    (
      { AutoScalingGroupName, Preferences: preferences, DesiredConfiguration: given },
      { account, caller },
    ) => {
      const group = findGroup(account, AutoScalingGroupName);
      // Every key is there, so that one that is not given clears the group's.
      const desired = given && {
        LaunchConfigurationName: undefined,
        LaunchTemplate: undefined,
        MixedInstancesPolicy: undefined,
        ...given,
      };
      if (desired) checkLaunchSettings(account, { ...group.config, ...desired });
      if (desired && group.pool) checkPoolable(account, { ...group.config, ...desired });
      return {
        InstanceRefreshId: startRefresh(account, group, { preferences, desired, cause: requestBy(caller) })
          .id,
      };
    },
  ),

  CancelInstanceRefresh: action(named, ({ AutoScalingGroupName }, { account }) => {
    const group = findGroup(account, AutoScalingGroupName);
    const refresh = activeRefresh(group);
    if (!refresh) {
      throw new AwsError(
        "ActiveInstanceRefreshNotFound",
        `No in progress or pending Instance Refresh found for Auto Scaling group ${group.name}`,
      );
    }
    refresh.status = "Cancelling";
    account.notify.groupChanged(group);
    return { InstanceRefreshId: refresh.id };
  }),

  DescribeInstanceRefreshes: action(
    { ...named, InstanceRefreshIds: list(text).optional(), ...paging(100) },
    (
      { AutoScalingGroupName, InstanceRefreshIds: ids = [], MaxRecords: size = 50, NextToken: token },
      { account, view },
    ) => {
      const group = findGroup(view, AutoScalingGroupName);
      const all = group.refreshes.filter(({ id }) => ids.length === 0 || ids.includes(id));
      const { items, NextToken } = pageOf(account, all, {
        token,
        size,
        keyOf: (refresh) => newestFirst(all.indexOf(refresh)),
      });
      return { InstanceRefreshes: items.map((refresh) => describeRefresh(group, refresh)), NextToken };
    },
  ),
};
