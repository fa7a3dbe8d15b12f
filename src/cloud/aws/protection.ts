import { SetInstanceProtectionCommand, UpdateAutoScalingGroupCommand } from "@aws-sdk/client-auto-scaling";
import type { Held } from "../../api/held.ts";
import { chunks } from "../../runtime/collections.ts";
import type { Aws } from "./clients.ts";
import type { AwsGroup } from "./group.ts";

export async function setProtection(
  aws: Aws,
  group: string,
  ids: readonly string[],
  on: boolean,
): Promise<void> {
  for (const InstanceIds of chunks(ids, 50)) {
    const input = { AutoScalingGroupName: group, InstanceIds, ProtectedFromScaleIn: on };
    await aws.autoScaling.send(new SetInstanceProtectionCommand(input));
  }
}

export async function protectNewInstances(aws: Aws, group: string, on: boolean): Promise<void> {
  const input = { AutoScalingGroupName: group, NewInstancesProtectedFromScaleIn: on };
  await aws.autoScaling.send(new UpdateAutoScalingGroupCommand(input));
}

/** The instances in service: all of them, or those whose protection is as given. */
export function inService({ Instances = [] }: AwsGroup["asg"], isProtected?: boolean): string[] {
  return Instances.filter(
    ({ LifecycleState, ProtectedFromScaleIn = false }) =>
      LifecycleState === "InService" && (isProtected ?? ProtectedFromScaleIn) === ProtectedFromScaleIn,
  ).map(({ InstanceId = "" }) => InstanceId);
}

/** Puts protection back as we found it. An instance that is still pending needs another call later. */
export async function restoreProtection(
  aws: Aws,
  { name, asg }: AwsGroup,
  found: NonNullable<Held["protection"]>,
): Promise<void> {
  if (found.newInstances) return;
  await protectNewInstances(aws, name, false);
  const ours = inService(asg).filter((id) => !found.others.includes(id));
  await setProtection(aws, name, ours, false);
}
