// What is wrong with the way an Auto Scaling group is set up.

import type { AutoScalingGroup, LifecycleHook } from "@aws-sdk/client-auto-scaling";
import { HOOKS } from "../../../api/marks.ts";
import { about, type Finding } from "../../checks.ts";
import { inspectUserData } from "../bootgate/detect.ts";
import { TERMINATING } from "../client/hooks.ts";
import { type GroupTag, groupTagsOf } from "../client/tags.ts";

export interface DrainNeeds {
  seconds: number;
  /** What asks for that long. */
  because: string;
  /** The hook that the agent keeps alive and completes. */
  agentHook?: string;
  /** Queue mode keeps every hook alive. */
  heartbeats: boolean;
  /** Queue mode completes every hook. */
  queue: boolean;
}

const MAX_HOOK_SECONDS = 7200;
const CLUSTER_TAG = "kubernetes.io/cluster/";

export const subjectOf = (asg: AutoScalingGroup): string => `Auto Scaling group ${asg.AutoScalingGroupName}`;

/** Quotes a name for a command that a person will paste into a shell. */
const word = (text = ""): string =>
  /^[\w./:=,-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** A hook that nothing completes holds every terminating machine for its whole time-out. */
const toComplete = (hook = ""): string =>
  `and have the agent complete it: set the chart's agent.completeLifecycleHook=${hook} (--complete-lifecycle-hook), with the policy examples/iam/own-hook.json`;

export function checkHooks(asg: AutoScalingGroup, all: LifecycleHook[], drain: DrainNeeds): Finding {
  const { ok, error } = about("termination-hook", subjectOf(asg));
  const put = (name?: string): string =>
    `aws autoscaling put-lifecycle-hook --auto-scaling-group-name ${word(asg.AutoScalingGroupName)} --lifecycle-hook-name ${word(name)} ` +
    `--lifecycle-transition ${TERMINATING} --heartbeat-timeout ${Math.min(Math.max(drain.seconds, 300), MAX_HOOK_SECONDS)} --default-result CONTINUE`;
  const hooks = all.filter(({ LifecycleTransition }) => LifecycleTransition === TERMINATING);
  const names = hooks.map(({ LifecycleHookName }) => LifecycleHookName);
  const [longest] = hooks.toSorted((a, b) => (b.HeartbeatTimeout ?? 0) - (a.HeartbeatTimeout ?? 0));
  if (!longest) {
    const message =
      "It has no termination hook, so when AWS scales in, rebalances or refreshes it, a machine goes undrained.";
    const completed = drain.agentHook !== undefined || drain.queue;
    return error(message, put(drain.agentHook ?? "drain") + (completed ? "" : `  # ${toComplete("drain")}`));
  }
  const keptAlive = names.find(
    (name) => drain.heartbeats || name === HOOKS.terminate || name === drain.agentHook,
  );
  if (keptAlive) return ok(`Its termination hook ${keptAlive} is kept alive during a drain.`);
  if (drain.agentHook) {
    return error(
      `The agent completes the termination hook ${drain.agentHook}, which it does not have.`,
      put(drain.agentHook),
    );
  }
  const { LifecycleHookName: name, HeartbeatTimeout: seconds = 0 } = longest;
  if (seconds >= Math.min(drain.seconds, MAX_HOOK_SECONDS)) {
    const idle = drain.queue
      ? ""
      : " nodetide does not end that wait sooner; agent.completeLifecycleHook would.";
    return ok(`Its termination hook ${name} waits ${seconds}s.${idle}`);
  }
  const message = `Its termination hook ${name} waits ${seconds}s, which is shorter than the drain: ${drain.because} is ${drain.seconds}s.`;
  return error(message, put(name) + (drain.queue ? "" : `  # ${toComplete(name)}`));
}

export function checkBootGate(asg: AutoScalingGroup, userData: string): Finding {
  const { ok, error } = about("boot-gate", subjectOf(asg));
  const { gate, bottlerocket } = inspectUserData(userData);
  if (gate !== "none") return ok("Its user data has a boot gate.");
  return error(
    "It has a warm pool and no boot gate, so machines join the cluster while they warm.",
    `Put the output of "nodetide userdata --os ${bottlerocket ? "bottlerocket" : "al2023|al2"} FILE" in its launch template.`,
  );
}

/** Without the cluster's name, any cluster's tag will do. */
export function clusterTagOf(asg: AutoScalingGroup, clusterName: string | undefined): [string, GroupTag?] {
  const wanted = CLUSTER_TAG + (clusterName || "YOUR_CLUSTER_NAME");
  const matches = ([key]: [string, GroupTag]): boolean =>
    clusterName ? key === wanted : key.startsWith(CLUSTER_TAG);
  return [...groupTagsOf(asg)].find(matches) ?? [wanted];
}

/** `tagsInMetadata` is undefined where it cannot be told. The key has a "/", so it may then not propagate. */
export function checkClusterTag(
  asg: AutoScalingGroup,
  [key, tag]: [string, GroupTag?],
  tagsInMetadata: boolean | undefined,
): Finding {
  const { ok, warning, error } = about("cluster-tag", subjectOf(asg));
  const set = (propagate: boolean): string => {
    const spec = `ResourceId=${asg.AutoScalingGroupName},ResourceType=auto-scaling-group,Key=${key},Value=${tag?.value || "owned"},PropagateAtLaunch=${propagate}`;
    return `aws autoscaling create-or-update-tags --tags ${word(spec)}`;
  };
  const turnOff = "turn InstanceMetadataTags off in its launch template";
  if (tag?.propagate) {
    if (!tagsInMetadata) return ok(`It has the tag ${key}.`);
    const message = `It propagates the tag ${key} and shows tags in instance metadata, so every launch fails.`;
    return error(message, `${set(false)}  # or ${turnOff}`);
  }
  const lack = tag
    ? `Its instances do not get the tag ${key}, without which the example IAM policies allow no change to their tags.`
    : `It lacks the tag ${key}, without which the example IAM policies allow no change.`;
  if (tagsInMetadata === false) return warning(lack, set(true));
  const message = `${lack} It ${tagsInMetadata ? "shows" : "may show"} tags in instance metadata, where propagating this key makes every launch fail.`;
  return warning(
    message,
    tag ? `To propagate it, first ${turnOff}.` : `${set(false)}  # to propagate it, first ${turnOff}`,
  );
}
