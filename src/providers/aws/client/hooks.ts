import {
  CompleteLifecycleActionCommand,
  DeleteLifecycleHookCommand,
  DescribeLifecycleHooksCommand,
  type LifecycleHook,
  PutLifecycleHookCommand,
  RecordLifecycleActionHeartbeatCommand,
} from "@aws-sdk/client-auto-scaling";
import { HOOKS } from "../../../api/marks.ts";
import type { Aws } from "./clients.ts";
import { isDenied, isRefusal } from "./errors.ts";
import type { AwsGroup } from "./group.ts";

/** Short, and ending in CONTINUE, so that a dead controller delays a machine and never loses it. */
export const HOOK_SECONDS = 120;

/** No heartbeat keeps an instance waiting longer than this. */
export const LONGEST_HOOK_SECONDS = 100 * HOOK_SECONDS;

export const TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING";

const TRANSITIONS = {
  [HOOKS.launch]: "autoscaling:EC2_INSTANCE_LAUNCHING",
  [HOOKS.terminate]: TERMINATING,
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

/** Undefined where we may not look. */
export const hooksIfAllowed = (aws: Aws, group: string): Promise<LifecycleHook[] | undefined> =>
  describeHooks(aws, group).catch((error) => (isDenied(error) ? undefined : Promise.reject(error)));

export const isOurHook = ({ LifecycleHookName = "" }: LifecycleHook): boolean =>
  Object.hasOwn(TRANSITIONS, LifecycleHookName);

/** Creates or corrects our two hooks, and resolves to the names of those that it wrote. */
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

/** False where there is no such hook, or the instance is not waiting on it. */
async function ifThere(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (isRefusal(error, /No active Lifecycle Action found|No Lifecycle Hook found/i)) return false;
    throw error;
  }
}

/** `ABANDON` on a launch hook terminates the instance. */
export function completeHook(
  aws: Aws,
  action: HookAction,
  LifecycleActionResult: "CONTINUE" | "ABANDON" = "CONTINUE",
): Promise<boolean> {
  const command = new CompleteLifecycleActionCommand({ ...action, LifecycleActionResult });
  return ifThere(aws.autoScaling.send(command));
}

export function extendHook(aws: Aws, action: HookAction): Promise<boolean> {
  return ifThere(aws.autoScaling.send(new RecordLifecycleActionHeartbeatCommand(action)));
}

export async function deleteOurHooks(
  aws: Aws,
  { name: AutoScalingGroupName, machines }: AwsGroup,
): Promise<void> {
  // Deleting a launch hook abandons, and so terminates, every instance that waits on it.
  for (const { id } of machines.filter(({ cloudState }) => cloudState.endsWith("Pending:Wait"))) {
    await completeHook(aws, { AutoScalingGroupName, LifecycleHookName: HOOKS.launch, InstanceId: id });
  }
  for (const { LifecycleHookName } of (await describeHooks(aws, AutoScalingGroupName)).filter(isOurHook)) {
    const command = new DeleteLifecycleHookCommand({ AutoScalingGroupName, LifecycleHookName });
    await ifThere(aws.autoScaling.send(command));
  }
}
