import {
  SetDesiredCapacityCommand,
  TerminateInstanceInAutoScalingGroupCommand,
} from "@aws-sdk/client-auto-scaling";
import { TerminateInstancesCommand } from "@aws-sdk/client-ec2";
import type { Aws } from "./clients.ts";

export async function setDesiredCapacity(aws: Aws, group: string, to: number): Promise<void> {
  const input = { AutoScalingGroupName: group, DesiredCapacity: to };
  await aws.autoScalingOnce.send(new SetDesiredCapacityCommand(input));
}

export async function terminateInGroup(aws: Aws, id: string | undefined, decrement: boolean): Promise<void> {
  const input = { InstanceId: id, ShouldDecrementDesiredCapacity: decrement };
  await aws.autoScalingOnce.send(new TerminateInstanceInAutoScalingGroupCommand(input));
}

export async function terminateInstances(aws: Aws, InstanceIds: string[]): Promise<void> {
  await aws.ec2.send(new TerminateInstancesCommand({ InstanceIds }));
}
