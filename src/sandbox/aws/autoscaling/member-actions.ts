import { z } from "zod";
import { action, type Context, flag, list, optional, text } from "../action.ts";
import { requestBy } from "../ec2/instance.ts";
import { invalid } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { describeActivity } from "./activities.ts";
import { describeMember } from "./describe.ts";
import {
  findGroup,
  findMember,
  findMembers,
  type Group,
  isPooled,
  isRetained,
  isTerminating,
  type Member,
  membersOf,
} from "./group.ts";
import { terminateMember } from "./lifecycle.ts";
import { decrementFor } from "./resizing.ts";
import { named, paging } from "./schema.ts";

/** A repeated call decrements again: AWS does not say that it will not. */
function terminateByName(
  { account, caller }: Context,
  group: Group,
  members: Member[],
  decrement: boolean,
): object[] {
  for (const member of members) {
    const { id } = member.instance;
    if (isRetained(member) && decrement) {
      throw invalid(`The instance ${id} is retained, so the capacity cannot be decremented.`);
    }
    if (isPooled(member) && !isRetained(member)) {
      throw invalid(`The instance ${id} is in the warm pool, and cannot be terminated with this call.`);
    }
  }
  if (decrement) decrementFor(group, members, caller);
  account.notify.groupChanged(group);
  const removal = {
    ...requestBy(caller),
    reason: "an instance was taken out of service in response to a user request",
  };
  return members
    .map(
      (member) =>
        (isTerminating(member) && !isRetained(member) && member.activity) ||
        terminateMember(account, group, member, removal),
    )
    .map(describeActivity);
}

export const memberActions = {
  DescribeAutoScalingInstances: action(
    { InstanceIds: list(text, 50).optional(), ...paging(50) },
    ({ InstanceIds: ids = [], MaxRecords: size = 50, NextToken: token }, { account, view }) => {
      const all = [...view.groups.values()].flatMap((group) =>
        membersOf(group, ({ instance }) => ids.length === 0 || ids.includes(instance.id)),
      );
      const { items, NextToken } = pageOf(account, all, {
        token,
        size,
        keyOf: ({ instance }) => instance.id,
      });
      const AutoScalingInstances = items.map((member) => {
        const described = describeMember(member);
        return {
          ...described,
          AutoScalingGroupName: member.instance.groupName,
          HealthStatus: described.HealthStatus.toUpperCase(),
        };
      });
      return { AutoScalingInstances, NextToken };
    },
  ),

  TerminateInstanceInAutoScalingGroup: action(
    {
      ShouldDecrementDesiredCapacity: flag,
      ...optional({ ...named, InstanceId: text, InstanceIds: list(text, 100) }),
    },
    (
      { InstanceId, InstanceIds, AutoScalingGroupName, ShouldDecrementDesiredCapacity: decrement },
      context,
    ) => {
      if (InstanceId && !InstanceIds) {
        const { group, member } = findMember(context.account, InstanceId);
        return { Activity: terminateByName(context, group, [member], decrement)[0] };
      }
      if (InstanceId || !InstanceIds || !AutoScalingGroupName) {
        throw invalid("Give either InstanceId, or InstanceIds with AutoScalingGroupName.");
      }
      const group = findGroup(context.account, AutoScalingGroupName);
      return { Activities: terminateByName(context, group, findMembers(group, InstanceIds), decrement) };
    },
  ),

  SetInstanceProtection: action(
    { ...named, InstanceIds: list(text, 50), ProtectedFromScaleIn: flag },
    (params, { account }) => {
      const group = findGroup(account, params.AutoScalingGroupName);
      for (const member of findMembers(group, params.InstanceIds, [
        "InService",
        "EnteringStandby",
        "Standby",
      ])) {
        member.protected = params.ProtectedFromScaleIn;
      }
      account.notify.groupChanged(group);
    },
  ),

  SetInstanceHealth: action(
    {
      InstanceId: text,
      HealthStatus: z.enum(["Healthy", "Unhealthy"]),
      ShouldRespectGracePeriod: flag.default(true),
    },
    (params, { account, caller }) => {
      const { group, member } = findMember(account, params.InstanceId);
      member.condemned = params.HealthStatus === "Unhealthy" ? requestBy(caller) : undefined;
      member.inGrace = params.ShouldRespectGracePeriod;
      account.notify.groupChanged(group);
    },
  ),
};
