import {
  CompleteLifecycleActionCommand,
  DeleteLifecycleHookCommand,
  DescribeLifecycleHooksCommand,
  type LifecycleHook,
  PutLifecycleHookCommand,
  RecordLifecycleActionHeartbeatCommand,
} from "@aws-sdk/client-auto-scaling";
import { HOOKS } from "../../api/marks.ts";
import type { Aws } from "./clients.ts";
import { isRefusal } from "./errors.ts";
import type { AwsGroup } from "./group.ts";

/** Short, and ending in CONTINUE, so that a dead controller delays a machine and never loses it. */
export const HOOK_SECONDS = 120;

const TRANSITIONS = {
  [HOOKS.launch]: "autoscaling:EC2_INSTANCE_LAUNCHING",
  [HOOKS.terminate]: "autoscaling:EC2_INSTANCE_TERMINATING",
};

export interface HookAction {
  AutoScalingGroupName: string;
  LifecycleHookName: string;
  InstanceId: string;
}

export async function describeHooks(aws: Aws, AutoScalingGroupName: string): Promise<LifecycleHook[]> {
  const command = new DescribeLifecycleHooksCommand({ AutoScalingGroupName });
  return (await aws.autoScaling.send(command)).LifecycleHooks ?? [];
}

/** Creates or mends our two hooks, and resolves to the names of those that it wrote. */
export async function putOurHooks(aws: Aws, AutoScalingGroupName: string): Promise<string[]> {
  const present = await describeHooks(aws, AutoScalingGroupName);
  const written: string[] = [];
  for (const [LifecycleHookName, LifecycleTransition] of Object.entries(TRANSITIONS)) {
    const wanted = {
      LifecycleHookName,
      LifecycleTransition,
      HeartbeatTimeout: HOOK_SECONDS,
      DefaultResult: "CONTINUE",
    };
    const matches = (hook: LifecycleHook): boolean =>
      Object.entries(wanted).every(([field, value]) => hook[field as keyof LifecycleHook] === value);
    if (present.some(matches)) continue;
    await aws.autoScaling.send(new PutLifecycleHookCommand({ AutoScalingGroupName, ...wanted }));
    written.push(LifecycleHookName);
  }
  return written;
}

/** False where the instance is not waiting on that hook. */
async function ifWaiting(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (isRefusal(error, /No active Lifecycle Action found|No Lifecycle Hook found/i)) return false;
    throw error;
  }
}

export function completeHook(aws: Aws, action: HookAction): Promise<boolean> {
  const command = new CompleteLifecycleActionCommand({ ...action, LifecycleActionResult: "CONTINUE" });
  return ifWaiting(aws.autoScaling.send(command));
}

export function extendHook(aws: Aws, action: HookAction): Promise<boolean> {
  return ifWaiting(aws.autoScaling.send(new RecordLifecycleActionHeartbeatCommand(action)));
}

export async function deleteOurHooks(
  aws: Aws,
  { name: AutoScalingGroupName, machines }: AwsGroup,
): Promise<void> {
  // Deleting a launch hook abandons, and so terminates, every instance that waits on it.
  for (const { id } of machines.filter(({ cloudState }) => cloudState.endsWith("Pending:Wait"))) {
    await completeHook(aws, { AutoScalingGroupName, LifecycleHookName: HOOKS.launch, InstanceId: id });
  }
  for (const { LifecycleHookName = "" } of await describeHooks(aws, AutoScalingGroupName)) {
    if (!Object.hasOwn(TRANSITIONS, LifecycleHookName)) continue;
    await aws.autoScaling.send(new DeleteLifecycleHookCommand({ AutoScalingGroupName, LifecycleHookName }));
  }
}
