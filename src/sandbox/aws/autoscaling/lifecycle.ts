// The moves between lifecycle states. Each takes its first state at once, and the rest in the background.

import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { BY_CLOUD, type Cause, requestBy } from "../ec2/instance.ts";
import { gateOf } from "../ec2/machine-spec.ts";
import { stop, terminate } from "../ec2/power.ts";
import { type Activity, endActivity, startActivity } from "./activities.ts";
import { type Group, isPooled, isRetained, type Member, type Removal } from "./group.ts";
import { type Route, settle } from "./hooks.ts";
import { Move } from "./move.ts";
import { LAUNCHING, TERMINATING } from "./schema.ts";

/** The hook whose warming pass the boot gate's script completes. */
const GATE_HOOK = "nodetide-launch";

export function beginMove(
  account: Account,
  group: Group,
  member: Member,
  why: { doing: string; reason: string },
): Move {
  const { id, zone } = member.instance;
  return new Move(
    account,
    group,
    member,
    startActivity(account, group, { description: `${why.doing}: ${id}`, reason: why.reason, zone }),
  );
}

async function passLaunchHooks(move: Move, route: Omit<Route, "LifecycleTransition">): Promise<boolean> {
  const { account, group, member } = move;
  await move.until(({ state }) => state === "running");
  if (await move.passHooks({ LifecycleTransition: LAUNCHING, ...route })) return true;
  endActivity(
    account,
    member.activity,
    "Cancelled",
    "Instance failed to complete user's Lifecycle Action: Lifecycle Action was abandoned",
  );
  const reason = "an instance was taken out of service in response to a launch failure";
  terminateMember(account, group, member, { ...(member.abandoned ?? BY_CLOUD), reason });
  return false;
}

/** Returns false if the member is retained. */
async function passTerminateHooks(move: Move, route: Omit<Route, "LifecycleTransition">): Promise<boolean> {
  const { state } = move.member;
  await move.pause();
  const passed = await move.passHooks({ LifecycleTransition: TERMINATING, ...route });
  if (
    passed ||
    move.group.config.InstanceLifecyclePolicy?.RetentionTriggers.TerminateHookAbandon !== "retain"
  )
    return true;
  endActivity(
    move.account,
    move.member.activity,
    "Cancelled",
    "The instance was retained, as its lifecycle action was abandoned.",
  );
  move.enter(`${state}:Retained`);
  return false;
}

export async function enterService(move: Move, Origin: Route["Origin"]): Promise<void> {
  const { account, group, member } = move;
  Object.assign(member, { protected: false, removal: undefined });
  move.enter("Pending", "InService");
  await move.pause();
  if (!(await passLaunchHooks(move, { Origin, Destination: "AutoScalingGroup" }))) return;
  member.protected = group.config.NewInstancesProtectedFromScaleIn ?? false;
  member.balancing = false;
  member.inServiceAt = account.now();
  move.finish("InService");
}

function poolStateFor({ group, member }: Move): string {
  const state = group.pool?.config.PoolState ?? "Stopped";
  const unfit = state === "Hibernated" && !member.instance.data.HibernationOptions?.Configured;
  return `Warmed:${unfit ? "Stopped" : state}`;
}

async function comeToRest(move: Move, state: string, cause: Cause): Promise<void> {
  if (state !== "Warmed:Running") {
    // Someone may have stopped and started it meanwhile, and only a running instance can be stopped.
    await move.until((instance) => instance.state !== "pending");
    stop(move.account, move.member.instance, cause, state === "Warmed:Hibernated");
    await move.until((instance) => instance.state === "stopped");
  }
  move.finish(state);
}

export async function warmUp(move: Move): Promise<void> {
  const { group, member, account } = move;
  const state = poolStateFor(move);
  const cause = group.pool ? requestBy(group.pool.caller) : BY_CLOUD;
  move.enter("Warmed:Pending", state);
  if (!(await passLaunchHooks(move, { Origin: "EC2", Destination: "WarmPool" }))) return;
  await move.until((instance) => instance.bootedAt !== undefined || instance.state === "stopped");
  const upSeconds = (account.now() - (member.instance.bootedAt ?? 0)) / SECOND;
  await move.pause(account.settings.warmUpSeconds - upSeconds);
  await comeToRest(move, state, cause);
}

/** Does what the boot gate's script would do on a machine that is being warmed. */
export function standInForGate(account: Account, member: Member): void {
  const { instance, state, waits } = member;
  const wait = waits.find(
    ({ hook }) => hook.LifecycleHookName === GATE_HOOK && hook.LifecycleTransition === LAUNCHING,
  );
  if (!wait || state !== "Warmed:Pending:Wait" || !instance.bootedAt || gateOf(instance) !== "nodetide") {
    return;
  }
  account.after(account.settings.warmUpSeconds, () => settle(account, member, wait, { result: "CONTINUE" }));
}

const causeOf = ({ reason: _, launchReason: __, ...cause }: Removal): Cause => cause;

export async function returnToPool(
  account: Account,
  group: Group,
  member: Member,
  removal: Removal,
): Promise<void> {
  const move = beginMove(account, group, member, { doing: "Moving EC2 instance to warm pool", ...removal });
  const state = poolStateFor(move);
  Object.assign(member, { removal, protected: false });
  move.enter("Warmed:Pending", state);
  if (await passTerminateHooks(move, { Origin: "AutoScalingGroup", Destination: "WarmPool" })) {
    await comeToRest(move, state, causeOf(removal));
  }
}

/** A forced removal skips the hooks, as does the release of a retained member. */
export function terminateMember(
  account: Account,
  group: Group,
  member: Member,
  removal: Removal & { force?: boolean },
): Activity {
  const { force, ...why } = removal;
  const pooled = isPooled(member);
  const skipHooks = force || isRetained(member);
  const move = beginMove(account, group, member, {
    doing: `Terminating EC2 instance${pooled ? " from warm pool" : ""}`,
    ...why,
  });
  const prefix = pooled ? "Warmed:" : "";
  member.removal = why;
  move.enter(`${prefix}Terminating`, `${prefix}Terminated`);
  void (async () => {
    const Origin = pooled ? "WarmPool" : "AutoScalingGroup";
    if (!skipHooks && !(await passTerminateHooks(move, { Origin, Destination: "EC2" }))) return;
    terminate(account, member.instance, causeOf(why));
    await move.until(({ state }) => state === "terminated");
    group.members.delete(member.instance.id);
    move.finish(`${prefix}Terminated`);
  })();
  return member.activity as Activity;
}
