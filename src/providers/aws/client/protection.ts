import {
  type AutoScalingGroup,
  SetInstanceProtectionCommand,
  UpdateAutoScalingGroupCommand,
} from "@aws-sdk/client-auto-scaling";
import { chunks } from "../../../runtime/collections.ts";
import type { Aws } from "./clients.ts";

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
export function inService({ Instances = [] }: AutoScalingGroup, isProtected?: boolean): string[] {
  return Instances.filter(
    ({ LifecycleState, ProtectedFromScaleIn = false }) =>
      LifecycleState === "InService" && (isProtected ?? ProtectedFromScaleIn) === ProtectedFromScaleIn,
  ).map(({ InstanceId = "" }) => InstanceId);
}

/** The protected instances, those on standby too. */
export function protectedIn({ Instances = [] }: AutoScalingGroup): string[] {
  return Instances.filter(
    ({ LifecycleState = "", ProtectedFromScaleIn }) =>
      ProtectedFromScaleIn && /^(InService|(Entering)?Standby)$/.test(LifecycleState),
  ).map(({ InstanceId = "" }) => InstanceId);
}

/** Whether the group looks as it does under our protection. Terraform may have reset the group's own setting. */
export const showsProtection = (asg: AutoScalingGroup): boolean =>
  asg.NewInstancesProtectedFromScaleIn === true ||
  (inService(asg, true).length > 0 && inService(asg, false).length === 0);
