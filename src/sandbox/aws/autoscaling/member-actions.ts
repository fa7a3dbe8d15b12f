import { z } from "zod";
import { action, type Context, flag, list, optional, text } from "../action.ts";
import { findInstances, requestBy } from "../ec2/instance.ts";
import { invalid } from "../errors.ts";
import { pageOf } from "../listing.ts";
import { type Activity, describeActivity } from "./activities.ts";
import { describeMember } from "./describe.ts";
import {
  findGroup,
  findMember,
  type Group,
  isPooled,
  isRetained,
  isTerminating,
  type Member,
  membersOf,
} from "./group.ts";
import { addMember, GROUP_NAME_TAG, propagatedTags } from "./launches.ts";
import { beginMove, enterService, terminateMember } from "./lifecycle.ts";
import type { Move } from "./move.ts";
import { named, paging } from "./schema.ts";

function membersIn(group: Group, ids: string[], states?: string[]): Member[] {
  return [...new Set(ids)].map((id) => {
    const member = group.members.get(id);
    if (!member) throw invalid(`The instance ${id} is not part of Auto Scaling group ${group.name}.`);
    if (states && !states.includes(member.state))
      throw invalid(`The instance ${id} is not in ${states.join(" or ")}.`);
    return member;
  });
}

/** For members that come or go by name: no victim is chosen, so nobody is recorded as having lowered the size. */
function shiftSize({ config }: Group, by: number): void {
  const { MinSize, MaxSize, DesiredCapacity } = config;
  if (DesiredCapacity + by < MinSize) {
    throw invalid(
      `Currently, desiredSize equals minSize (${MinSize}). Terminating instance without replacement will violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.`,
    );
  }
  if (DesiredCapacity + by > MaxSize)
    throw invalid(`The desired capacity would be above the group's max size of ${MaxSize}.`);
  config.DesiredCapacity += by;
}

/** A repeated call decrements again: AWS does not say that it will not. */
function terminateByName(
  { account, caller }: Context,
  group: Group,
  members: Member[],
  decrement: boolean,
): object[] {
  for (const member of members) {
    const { id } = member.instance;
    if (isRetained(member) && decrement)
      throw invalid(`The instance ${id} is retained, so the capacity cannot be decremented.`);
    if (isPooled(member) && !isRetained(member))
      throw invalid(`The instance ${id} is in the warm pool, and cannot be terminated with this call.`);
  }
  if (decrement) shiftSize(group, -members.length);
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

function moveAll(
  { account }: Context,
  group: Group,
  members: Member[],
  how: { doing: string; go(move: Move): Promise<void> },
): object {
  const activities = members.map((member) => {
    void how.go(
      beginMove(account, group, member, {
        doing: how.doing,
        reason: "an instance was moved in response to a user request",
      }),
    );
    return describeActivity(member.activity as Activity);
  });
  return { Activities: activities };
}

async function standBy(move: Move): Promise<void> {
  move.enter("EnteringStandby", "Standby");
  await move.pause();
  move.finish("Standby");
}

async function detach(move: Move): Promise<void> {
  const { instance } = move.member;
  move.enter("Detaching", "Detached");
  await move.pause();
  move.group.members.delete(instance.id);
  instance.groupName = undefined;
  instance.tags.delete(GROUP_NAME_TAG);
  move.finish("Detached");
}

const batch = { ...named, InstanceIds: list(text, 20) };
const decrementing = { ShouldDecrementDesiredCapacity: flag };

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
    { ...decrementing, ...optional({ ...named, InstanceId: text, InstanceIds: list(text, 100) }) },
    (
      { InstanceId, InstanceIds, AutoScalingGroupName, ShouldDecrementDesiredCapacity: decrement },
      context,
    ) => {
      if (InstanceId && !InstanceIds) {
        const { group, member } = findMember(context.account, InstanceId);
        return { Activity: terminateByName(context, group, [member], decrement)[0] };
      }
      if (InstanceId || !InstanceIds || !AutoScalingGroupName)
        throw invalid("Give either InstanceId, or InstanceIds with AutoScalingGroupName.");
      const group = findGroup(context.account, AutoScalingGroupName);
      return { Activities: terminateByName(context, group, membersIn(group, InstanceIds), decrement) };
    },
  ),

  SetInstanceProtection: action(
    { ...named, InstanceIds: list(text, 50), ProtectedFromScaleIn: flag },
    (params, { account }) => {
      const group = findGroup(account, params.AutoScalingGroupName);
      for (const member of membersIn(group, params.InstanceIds, [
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

  EnterStandby: action({ ...batch, ...decrementing }, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = membersIn(group, params.InstanceIds, ["InService"]);
    if (params.ShouldDecrementDesiredCapacity) shiftSize(group, -members.length);
    return moveAll(context, group, members, { doing: "Moving EC2 instance to Standby", go: standBy });
  }),

  ExitStandby: action(batch, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = membersIn(group, params.InstanceIds, ["Standby"]);
    if (group.suspended.has("Launch"))
      throw invalid("Instances cannot leave Standby while the Launch process is suspended.");
    shiftSize(group, members.length);
    return moveAll(context, group, members, {
      doing: "Moving EC2 instance out of Standby",
      go: (move) => enterService(move, "AutoScalingGroup"),
    });
  }),

  DetachInstances: action({ ...batch, ...decrementing }, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = membersIn(group, params.InstanceIds, ["InService", "Standby"]);
    if (params.ShouldDecrementDesiredCapacity) shiftSize(group, -members.length);
    return moveAll(context, group, members, { doing: "Detaching EC2 instance", go: detach });
  }),

  AttachInstances: action(batch, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const instances = findInstances(context.account, params.InstanceIds);
    const unfit = instances.find(
      ({ state, groupName, zone }) =>
        state !== "running" || groupName || !group.config.AvailabilityZones.includes(zone),
    );
    if (unfit)
      throw invalid(
        `The instance ${unfit.id} must be running, in no group, and in one of the group's zones.`,
      );
    shiftSize(group, instances.length);
    for (const instance of instances) instance.tags = new Map([...instance.tags, ...propagatedTags(group)]);
    const members = instances.map((instance) => addMember(group, instance));
    moveAll(context, group, members, {
      doing: "Attaching an existing EC2 instance",
      go: (move) => enterService(move, "EC2"),
    });
  }),
};
