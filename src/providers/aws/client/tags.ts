import {
  type AutoScalingGroup,
  CreateOrUpdateTagsCommand,
  DeleteTagsCommand,
  type Tag,
} from "@aws-sdk/client-auto-scaling";
import { CreateTagsCommand, DeleteTagsCommand as DeleteInstanceTagsCommand } from "@aws-sdk/client-ec2";
import type { Aws } from "./clients.ts";

export interface GroupTag {
  value: string;
  /** New instances get it at launch. */
  propagate: boolean;
}

export type GroupTags = ReadonlyMap<string, GroupTag>;

export const MAX_GROUP_TAGS_PER_CALL = 25;
/** EC2 takes 1,000, and advises fewer. */
export const MAX_INSTANCES_PER_CALL = 200;

export function groupTagsOf({ Tags = [] }: AutoScalingGroup): GroupTags {
  return new Map(
    Tags.map(({ Key = "", Value = "", PropagateAtLaunch = false }) => [
      Key,
      { value: Value, propagate: PropagateAtLaunch },
    ]),
  );
}

/** EKS owns such a group's version, drains its nodes itself, and holds back the kubelets of its pool. */
export const isEksManaged = (asg: AutoScalingGroup): boolean => groupTagsOf(asg).has("eks:nodegroup-name");

const onGroup = (name: string, Key: string): Tag => ({
  ResourceId: name,
  ResourceType: "auto-scaling-group",
  Key,
});

export async function setGroupTags(aws: Aws, name: string, tags: [string, GroupTag][]): Promise<void> {
  const Tags = tags.map(([key, { value, propagate }]) => ({
    ...onGroup(name, key),
    Value: value,
    PropagateAtLaunch: propagate,
  }));
  await aws.autoScaling.send(new CreateOrUpdateTagsCommand({ Tags }));
}

export async function removeGroupTags(aws: Aws, name: string, keys: string[]): Promise<void> {
  await aws.autoScaling.send(new DeleteTagsCommand({ Tags: keys.map((key) => onGroup(name, key)) }));
}

export async function setInstanceTags(aws: Aws, ids: string[], tags: [string, string][]): Promise<void> {
  const Tags = tags.map(([Key, Value]) => ({ Key, Value }));
  await aws.ec2.send(new CreateTagsCommand({ Resources: ids, Tags }));
}

export async function removeInstanceTags(aws: Aws, ids: string[], keys: string[]): Promise<void> {
  // Given no keys, EC2 deletes every tag.
  if (keys.length === 0) return;
  await aws.ec2.send(new DeleteInstanceTagsCommand({ Resources: ids, Tags: keys.map((Key) => ({ Key })) }));
}
