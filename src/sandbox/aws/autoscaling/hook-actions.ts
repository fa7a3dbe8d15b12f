import type { Account } from "../account.ts";
import { action, list, optional, type Params, text } from "../action.ts";
import { requestBy } from "../ec2/instance.ts";
import { invalid } from "../errors.ts";
import { findGroup, type HookWait, type Member, membersOf } from "./group.ts";
import { putHook, renew, settle } from "./hooks.ts";
import { hookResult, hookSettings, LAUNCHING, named } from "./schema.ts";

const namedHook = { ...named, LifecycleHookName: text };
const namedWait = { ...namedHook, ...optional({ LifecycleActionToken: text.length(36), InstanceId: text }) };

function findWait(account: Account, params: Params<typeof namedWait>): [Member, HookWait] {
  const { LifecycleHookName, LifecycleActionToken: token, InstanceId: id } = params;
  if (!token && !id) throw invalid("Either LifecycleActionToken or InstanceId must be specified.");
  for (const member of membersOf(findGroup(account, params.AutoScalingGroupName))) {
    const wait = member.waits.find(
      (one) => one.hook.LifecycleHookName === LifecycleHookName && (token ?? one.token) === one.token,
    );
    if (wait && (!id || member.instance.id === id)) return [member, wait];
  }
  throw invalid(`No active Lifecycle Action found with ${token ? `token ${token}` : `instance ID ${id}`}`);
}

export const hookActions = {
  PutLifecycleHook: action(
    { ...named, ...hookSettings },
    ({ AutoScalingGroupName, ...settings }, { account }) =>
      putHook(account, findGroup(account, AutoScalingGroupName), settings),
  ),

  // Its open actions end first: launches are abandoned, and terminations continue.
  DeleteLifecycleHook: action(
    namedHook,
    ({ AutoScalingGroupName, LifecycleHookName }, { account, caller }) => {
      const group = findGroup(account, AutoScalingGroupName);
      if (!group.hooks.delete(LifecycleHookName)) {
        throw invalid(`No Lifecycle Hook found with name '${LifecycleHookName}' for group '${group.name}'`);
      }
      for (const member of membersOf(group)) {
        const wait = member.waits.find(({ hook }) => hook.LifecycleHookName === LifecycleHookName);
        const result = wait?.hook.LifecycleTransition === LAUNCHING ? "ABANDON" : "CONTINUE";
        if (wait) settle(account, member, wait, { result, by: requestBy(caller) });
      }
    },
  ),

  DescribeLifecycleHooks: action(
    { ...named, LifecycleHookNames: list(text, 50).optional() },
    ({ AutoScalingGroupName, LifecycleHookNames: names = [] }, { view }) => ({
      LifecycleHooks: [...findGroup(view, AutoScalingGroupName).hooks.values()]
        .filter(({ LifecycleHookName }) => names.length === 0 || names.includes(LifecycleHookName))
        .map((hook) => ({ AutoScalingGroupName, ...hook })),
    }),
  ),

  CompleteLifecycleAction: action(
    { ...namedWait, LifecycleActionResult: hookResult },
    (params, { account, caller }) =>
      settle(account, ...findWait(account, params), {
        result: params.LifecycleActionResult,
        by: requestBy(caller),
      }),
  ),

  RecordLifecycleActionHeartbeat: action(namedWait, (params, { account }) =>
    renew(account, ...findWait(account, params)),
  ),
};
