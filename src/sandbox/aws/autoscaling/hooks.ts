import { randomUUID } from "node:crypto";
import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { ACCOUNT_ID } from "../catalog.ts";
import { BY_CLOUD, type Cause } from "../ec2/instance.ts";
import { AwsError, invalid } from "../errors.ts";
import type { Group, HookResult, HookWait, Member } from "./group.ts";
import { type Hook, type HookSettings, LAUNCHING } from "./schema.ts";

const MAX_HOOKS = 50;
const MAX_WAIT_SECONDS = 172_800;

type Place = "EC2" | "AutoScalingGroup" | "WarmPool";

export interface Route {
  LifecycleTransition: Hook["LifecycleTransition"];
  Origin: Place;
  Destination: Place;
}

/** Returns false if the hook's target does not exist. */
function sendToTarget(account: Account, { NotificationTargetARN: arn }: Hook, fields: object): boolean {
  const message = {
    Service: "AWS Auto Scaling",
    Time: account.date(),
    RequestId: randomUUID(),
    AccountId: ACCOUNT_ID,
    ...fields,
  };
  return !arn || account.notify.message(arn, JSON.stringify(message));
}

export function putHook(account: Account, group: Group, settings: HookSettings): void {
  const earlier = group.hooks.get(settings.LifecycleHookName);
  const {
    LifecycleTransition,
    HeartbeatTimeout = 3600,
    DefaultResult = "ABANDON",
    ...rest
  } = { ...earlier, ...settings };
  if (!LifecycleTransition) throw invalid("'LifecycleTransition' is required for a new lifecycle hook");
  if (!earlier && group.hooks.size >= MAX_HOOKS) {
    throw new AwsError("LimitExceeded", `A group can have at most ${MAX_HOOKS} lifecycle hooks.`);
  }
  if (rest.NotificationTargetARN && !rest.RoleARN) {
    throw invalid("'RoleARN' parameter required when 'NotificationTargetARN' parameter is specified");
  }
  const GlobalTimeout = Math.min(MAX_WAIT_SECONDS, 100 * HeartbeatTimeout);
  const hook = { ...rest, LifecycleTransition, HeartbeatTimeout, DefaultResult, GlobalTimeout };
  const test = {
    Event: "autoscaling:TEST_NOTIFICATION",
    AutoScalingGroupName: group.name,
    AutoScalingGroupARN: group.arn,
  };
  if (settings.NotificationTargetARN && !sendToTarget(account, hook, test)) {
    throw invalid(
      `Unable to publish test message to notification target ${hook.NotificationTargetARN} using IAM role ${hook.RoleARN}.`,
    );
  }
  group.hooks.set(hook.LifecycleHookName, hook);
}

export function hooksOn(group: Group, { LifecycleTransition }: Route): Hook[] {
  return [...group.hooks.values()].filter((hook) => hook.LifecycleTransition === LifecycleTransition);
}

/** `ABANDON` ends the member's other waits too. */
export function settle(
  account: Account,
  member: Member,
  wait: HookWait,
  { result, by = BY_CLOUD }: { result: HookResult; by?: Cause },
): void {
  if (!member.waits.includes(wait)) return;
  member.abandoned = result === "ABANDON" ? by : undefined;
  member.waits = member.abandoned ? [] : member.waits.filter((other) => other !== wait);
  account.notify.instanceChanged(member.instance);
}

/** Starts the wait's time-out afresh. */
export function renew(account: Account, member: Member, wait: HookWait): void {
  const timeoutMs = wait.hook.HeartbeatTimeout * account.settings.timeScale * SECOND;
  const expiresAt = Math.min(account.now() + timeoutMs, wait.globalDeadline);
  wait.expiresAt = expiresAt;
  account.after((expiresAt - account.now()) / SECOND, () => {
    if (wait.expiresAt === expiresAt) settle(account, member, wait, { result: wait.hook.DefaultResult });
  });
}

/** Has the member wait on each hook of this route, and tells their listeners. */
export function openHooks(account: Account, group: Group, member: Member, route: Route): void {
  member.abandoned = undefined;
  member.waits = hooksOn(group, route).map((hook) => {
    const globalDeadline = account.now() + hook.GlobalTimeout * account.settings.timeScale * SECOND;
    return { hook, token: randomUUID(), expiresAt: 0, globalDeadline };
  });
  for (const wait of member.waits) {
    const detail = {
      LifecycleActionToken: wait.token,
      AutoScalingGroupName: group.name,
      LifecycleHookName: wait.hook.LifecycleHookName,
      EC2InstanceId: member.instance.id,
      NotificationMetadata: wait.hook.NotificationMetadata,
      ...route,
    };
    const type = `EC2 Instance-${route.LifecycleTransition === LAUNCHING ? "launch" : "terminate"} Lifecycle Action`;
    account.notify.event({ source: "aws.autoscaling", type, resources: [group.arn], detail });
    renew(account, member, wait);
    account.notify.hookOpened(group, member, wait);
    if (!sendToTarget(account, wait.hook, detail))
      settle(account, member, wait, { result: wait.hook.DefaultResult });
  }
}
