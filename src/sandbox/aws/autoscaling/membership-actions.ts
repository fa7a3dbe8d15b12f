// Standby, detach and attach: an instance leaves or joins the group and keeps running.

import { action, type Context, flag, list, text } from "../action.ts";
import { findInstances } from "../ec2/instance.ts";
import { invalid } from "../errors.ts";
import { type Activity, describeActivity } from "./activities.ts";
import { findGroup, findMembers, type Group, type Member, unitsOf } from "./group.ts";
import { addMember, GROUP_NAME_TAG, propagatedTags } from "./launches.ts";
import { beginMove, enterService } from "./lifecycle.ts";
import type { Move } from "./move.ts";
import { weightOf } from "./offers.ts";
import { decrementFor, incrementBy } from "./resizing.ts";
import { named } from "./schema.ts";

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

export const membershipActions = {
  EnterStandby: action({ ...batch, ShouldDecrementDesiredCapacity: flag }, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = findMembers(group, params.InstanceIds, ["InService"]);
    if (params.ShouldDecrementDesiredCapacity) decrementFor(group, members, context.caller);
    return moveAll(context, group, members, { doing: "Moving EC2 instance to Standby", go: standBy });
  }),

  ExitStandby: action(batch, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = findMembers(group, params.InstanceIds, ["Standby"]);
    if (group.suspended.has("Launch")) {
      throw invalid("Instances cannot leave Standby while the Launch process is suspended.");
    }
    incrementBy(group, unitsOf(members));
    return moveAll(context, group, members, {
      doing: "Moving EC2 instance out of Standby",
      go: (move) => enterService(move, "AutoScalingGroup"),
    });
  }),

  DetachInstances: action({ ...batch, ShouldDecrementDesiredCapacity: flag }, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const members = findMembers(group, params.InstanceIds, ["InService", "Standby"]);
    if (params.ShouldDecrementDesiredCapacity) decrementFor(group, members, context.caller);
    return moveAll(context, group, members, { doing: "Detaching EC2 instance", go: detach });
  }),

  AttachInstances: action(batch, (params, context) => {
    const group = findGroup(context.account, params.AutoScalingGroupName);
    const instances = findInstances(context.account, params.InstanceIds);
    const unfit = instances.find(
      ({ state, groupName, zone }) =>
        state !== "running" || groupName || !group.config.AvailabilityZones.includes(zone),
    );
    if (unfit) {
      throw invalid(
        `The instance ${unfit.id} must be running, in no group, and in one of the group's zones.`,
      );
    }
    incrementBy(
      group,
      instances.reduce((sum, { type }) => sum + (weightOf(group.config, type) ?? 1), 0),
    );
    for (const instance of instances) instance.tags = new Map([...instance.tags, ...propagatedTags(group)]);
    const members = instances.map((instance) => addMember(group, instance));
    moveAll(context, group, members, {
      doing: "Attaching an existing EC2 instance",
      go: (move) => enterService(move, "EC2"),
    });
  }),
};
