// EKS's own lifecycle hooks. AWS documents the drain and its limits; the names and time-outs are as users report.

import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import type { Group, HookWait, Member } from "../autoscaling/group.ts";
import { putHook, settle } from "../autoscaling/hooks.ts";
import { LAUNCHING, TERMINATING } from "../autoscaling/schema.ts";

const LAUNCH_HOOK = "Launch-LC-Hook";
const TERMINATE_HOOK = "Terminate-LC-Hook";
export const DRAIN_SECONDS = 900;
const DELETION_DRAIN_SECONDS = 300;

/** Asks until `isDone`, and returns false if the time is up first. Never resolves once the account is closed. */
export async function poll(
  account: Account,
  seconds: number,
  isDone: () => boolean | Promise<boolean>,
): Promise<boolean> {
  const deadline = account.now() + seconds * account.settings.timeScale * SECOND;
  while (!(await isDone())) {
    if (account.now() >= deadline) return false;
    await new Promise<void>((resolve) => account.after(account.settings.eksPollSeconds, resolve));
  }
  return true;
}

export function addHooks(account: Account, group: Group): void {
  const settings = { HeartbeatTimeout: 1800, DefaultResult: "CONTINUE" } as const;
  putHook(account, group, { ...settings, LifecycleHookName: LAUNCH_HOOK, LifecycleTransition: LAUNCHING });
  putHook(account, group, {
    ...settings,
    LifecycleHookName: TERMINATE_HOOK,
    LifecycleTransition: TERMINATING,
  });
}

async function drain(account: Account, member: Member, wait: HookWait, seconds: number): Promise<void> {
  const { nodes } = account.options.host;
  const { id } = member.instance;
  if (!nodes) return;
  await poll(account, seconds, async () => {
    if (!member.waits.includes(wait)) return true;
    member.cordoned ||= await nodes.setCordon(id, true);
    return member.cordoned && nodes.evictAll(id);
  });
}

/** A member that comes back from the warm pool may have kept its Node. */
async function uncordon(account: Account, member: Member): Promise<void> {
  const { nodes } = account.options.host;
  const { id } = member.instance;
  if (!nodes || !member.cordoned) return;
  member.cordoned = false;
  await poll(
    account,
    DRAIN_SECONDS,
    async () => member.cordoned || ((await nodes.isReady(id)) && nodes.setCordon(id, false)),
  );
}

export function answerHook(account: Account, group: Group, member: Member, wait: HookWait): void {
  const nodeGroup = [...account.nodeGroups.values()].find((one) => one.group === group);
  const name = wait.hook.LifecycleHookName;
  if (!nodeGroup || (name !== LAUNCH_HOOK && name !== TERMINATE_HOOK)) return;
  const seconds = nodeGroup.status === "DELETING" ? DELETION_DRAIN_SECONDS : DRAIN_SECONDS;
  account.after(account.settings.transitionSeconds, async () => {
    if (name === TERMINATE_HOOK) await drain(account, member, wait, seconds);
    else void uncordon(account, member);
    settle(account, member, wait, { result: "CONTINUE" });
  });
}
