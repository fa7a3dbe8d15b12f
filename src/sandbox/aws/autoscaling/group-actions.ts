import { z } from "zod";
import { SECOND } from "../../../runtime/time.ts";
import { action, filters, flag, int, list, optional, text } from "../action.ts";
import { AwsError, invalid } from "../errors.ts";
import { filtered, newestFirst, pageOf } from "../listing.ts";
import { describeActivity } from "./activities.ts";
import { deleteGroup, deletePool, newGroup, putPool, updateGroup } from "./configuration.ts";
import { describeGroup, describeMember, describePool } from "./describe.ts";
import { findGroup, isPooled, membersOf, tagValues } from "./group.ts";
import { putHook } from "./hooks.ts";
import { groupSettings, groupTag, hookSettings, named, paging, poolSettings, processName } from "./schema.ts";
import { setTags } from "./tag-actions.ts";

const processes = { ...named, ScalingProcesses: list(processName).optional() };

export const groupActions = {
  CreateAutoScalingGroup: action(
    {
      ...named,
      ...groupSettings,
      MinSize: int(),
      MaxSize: int(),
      ...optional({
        Tags: list(groupTag),
        LifecycleHookSpecificationList: list(z.strictObject(hookSettings)),
      }),
    },
    ({ AutoScalingGroupName, Tags = [], LifecycleHookSpecificationList = [], ...settings }, { account }) => {
      const group = newGroup(account, AutoScalingGroupName, settings);
      setTags(group, Tags);
      for (const hook of LifecycleHookSpecificationList) putHook(account, group, hook);
      account.groups.set(group.name, group);
      account.notify.groupChanged(group);
    },
  ),

  UpdateAutoScalingGroup: action(
    { ...named, ...groupSettings },
    ({ AutoScalingGroupName, ...changes }, context) =>
      updateGroup(context, findGroup(context.account, AutoScalingGroupName), changes),
  ),

  DeleteAutoScalingGroup: action({ ...named, ForceDelete: flag.optional() }, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    if (!params.ForceDelete && (group.members.size > 0 || group.pool)) {
      throw new AwsError(
        "ResourceInUse",
        "You cannot delete an AutoScalingGroup while there are instances or a warm pool still in the group.",
      );
    }
    deleteGroup(context, group);
  }),

  DescribeAutoScalingGroups: action(
    {
      ...optional({ AutoScalingGroupNames: list(text), Filters: filters, IncludeInstances: flag }),
      ...paging(100),
    },
    (params, { account, view }) => {
      const { AutoScalingGroupNames: names = [], MaxRecords: size = 50, NextToken: token } = params;
      if (names.length > size) {
        throw invalid(`The number of group names that may be passed in is limited to ${size}`);
      }
      const groups = [...view.groups.values()].filter(
        ({ name }) => names.length === 0 || names.includes(name),
      );
      const all = filtered(groups, params.Filters, { tagsOf: tagValues });
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ name }) => name });
      return {
        AutoScalingGroups: items.map((group) => describeGroup(group, params.IncludeInstances ?? true)),
        NextToken,
      };
    },
  ),

  SetDesiredCapacity: action(
    { ...named, DesiredCapacity: int(), HonorCooldown: flag.optional() },
    (params, context) => {
      const { DesiredCapacity } = params;
      const group = findGroup(context.account, params.AutoScalingGroupName);
      const { MinSize, MaxSize, DefaultCooldown } = group.config;
      const subject = `New SetDesiredCapacity value ${DesiredCapacity}`;
      if (DesiredCapacity > MaxSize) {
        throw invalid(`${subject} is above max value ${MaxSize} for the AutoScalingGroup.`);
      }
      if (DesiredCapacity < MinSize) {
        throw invalid(`${subject} is below min value ${MinSize} for the AutoScalingGroup.`);
      }
      const cooledAt = context.account.now() - DefaultCooldown * context.account.settings.timeScale * SECOND;
      if (
        params.HonorCooldown &&
        group.activities.some(({ EndTime }) => !EndTime || EndTime.getTime() > cooledAt)
      ) {
        throw new AwsError("ScalingActivityInProgress", "The group is in its cooldown period.");
      }
      updateGroup(context, group, { DesiredCapacity });
    },
  ),

  SuspendProcesses: action(processes, ({ AutoScalingGroupName, ScalingProcesses }, { account }) => {
    const { suspended } = findGroup(account, AutoScalingGroupName);
    for (const process of ScalingProcesses?.length ? ScalingProcesses : processName.options) {
      suspended.add(process);
    }
  }),

  ResumeProcesses: action(processes, ({ AutoScalingGroupName, ScalingProcesses }, { account }) => {
    const group = findGroup(account, AutoScalingGroupName);
    for (const process of ScalingProcesses?.length ? ScalingProcesses : processName.options) {
      group.suspended.delete(process);
    }
    account.notify.groupChanged(group);
  }),

  DescribeScalingActivities: action(
    { ...optional({ ...named, ActivityIds: list(text, 50) }), ...paging(100) },
    (
      { AutoScalingGroupName: name, ActivityIds: ids = [], MaxRecords: size = 100, NextToken: token },
      { account, view },
    ) => {
      const all = (name ? [findGroup(view, name)] : [...view.groups.values()])
        .flatMap(({ activities }) => activities)
        .filter(({ ActivityId }) => ids.length === 0 || ids.includes(ActivityId));
      const { items, NextToken } = pageOf(account, all, {
        token,
        size,
        keyOf: ({ StartTime, serial, ActivityId }) =>
          `${newestFirst(StartTime.getTime())} ${newestFirst(serial)} ${ActivityId}`,
      });
      return { Activities: items.map(describeActivity), NextToken };
    },
  ),

  PutWarmPool: action({ ...named, ...poolSettings }, ({ AutoScalingGroupName, ...settings }, context) =>
    putPool(context, findGroup(context.account, AutoScalingGroupName), settings),
  ),

  DeleteWarmPool: action({ ...named, ForceDelete: flag.default(false) }, (params, context) =>
    deletePool(context, findGroup(context.account, params.AutoScalingGroupName), params.ForceDelete),
  ),

  DescribeWarmPool: action({ ...named, ...paging(50) }, (params, { account, view }) => {
    const { MaxRecords: size = 50, NextToken: token } = params;
    const group = findGroup(view, params.AutoScalingGroupName);
    const { items, NextToken } = pageOf(account, membersOf(group, isPooled), {
      token,
      size,
      keyOf: ({ instance }) => instance.id,
    });
    return { WarmPoolConfiguration: describePool(group), Instances: items.map(describeMember), NextToken };
  }),
};
