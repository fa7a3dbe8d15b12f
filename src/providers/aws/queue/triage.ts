// What to do about a message, and when a notice is over. Pure.

import { HOOKS } from "../../../api/marks.ts";
import { SPOT_NOTICE_MS } from "../../../api/termination.ts";
import { isNodeReady } from "../../../inventory/inventory.ts";
import { MINUTE, SECOND } from "../../../runtime/time.ts";
import type { InstanceFacts } from "../client/instance-facts.ts";
import type { HookMessage, InterruptionMessage, Message } from "./message.ts";
import type { RecordedInterruption } from "./notices.ts";

/** `keep` leaves the message on the queue, for a later try or for another cluster. */
export interface Decision {
  action: "delete" | "keep";
  why: string;
}

export interface Filters {
  /** Absent: every instance is ours. */
  managedTag?: string;
  deleteIfNodeNotFound: boolean;
}

/** EC2 may list a new instance, and its tags, only after a while. */
const LISTING_LAG_MS = MINUTE;
/** Auto Scaling may still show the state from before the hook. */
const STATE_LAG_MS = 30 * SECOND;

export const deleted = (why: string): Decision => ({ action: "delete", why });
export const kept = (why: string): Decision => ({ action: "keep", why });

/** Events and start times are in whole seconds. */
const startedAfter = (instance: InstanceFacts | undefined, time: number): boolean =>
  Math.floor((instance?.startedAt ?? 0) / SECOND) > Math.floor(time / SECOND);

const isTerminated = (instance: InstanceFacts | undefined): boolean =>
  !instance || instance.state === "terminated" || instance.state === "shutting-down";

export const isGroupsOwnHook = (message: Message): boolean =>
  "hook" in message && Object.values<string>(HOOKS).includes(message.hook.name);

function isObsolete(
  message: InterruptionMessage | HookMessage,
  instance: InstanceFacts,
  now: number,
): boolean {
  // No machine has stopped within a second of its start, but one may start within a second of stopping.
  const hasStopped = message.kind === "stop" && message.state === "stopped";
  if (!startedAfter(instance, message.time - (hasStopped ? SECOND : 0))) return false;
  if (message.kind === "spot") return now > message.time + SPOT_NOTICE_MS;
  return (
    message.kind === "stop" ||
    message.kind === "rebalance" ||
    (message.kind === "terminate" && message.toPool)
  );
}

/** Undefined when the message concerns this cluster, as far as EC2 can tell. */
export function screen(
  message: InterruptionMessage | HookMessage,
  instance: InstanceFacts | undefined,
  { managedTag }: Filters,
  now: number,
): Decision | undefined {
  const mayLag = message.kind === "launch" && now - message.time < LISTING_LAG_MS;
  if (managedTag && !instance?.tags.has(managedTag)) {
    const why = instance ? `the instance does not have the tag ${managedTag}` : "EC2 has no such instance";
    return mayLag ? kept(why) : deleted(why);
  }
  if (message.kind === "launch" && isTerminated(instance))
    return mayLag && !instance ? kept("EC2 has no such instance") : deleted("the instance is terminated");
  return instance && isObsolete(message, instance, now)
    ? deleted("the instance has been started since")
    : undefined;
}

/** For an instance that a fresh list shows to have no Node. A hook is completed where its message is deleted. */
export function withoutNode(
  message: InterruptionMessage,
  instance: InstanceFacts | undefined,
  rules: Filters,
): Decision {
  if (isTerminated(instance)) return deleted("the instance is terminated");
  if (message.kind === "terminate" && message.fromPool) return deleted("a warm-pool member has no pods");
  return (rules.deleteIfNodeNotFound ? deleted : kept)("the instance has no Node in this cluster");
}

/** What the cloud says of a machine now. Either part may be unknown. */
export interface InstanceState {
  instance?: InstanceFacts;
  lifecycleState?: string;
}

function isBackFromPool(
  { origin, since }: RecordedInterruption,
  { instance, lifecycleState = "" }: InstanceState,
  now: number,
): boolean {
  if (lifecycleState.startsWith("Pending") || startedAfter(instance, origin.sentAt)) return true;
  return lifecycleState === "InService" && now - since > STATE_LAG_MS;
}

/** A start time is on AWS's clock, as is `sentAt`. */
function wasRestarted(
  interruption: RecordedInterruption,
  instance: InstanceFacts | undefined,
  now: number,
): boolean {
  const { notice, origin, since } = interruption;
  if (notice.reason === "SpotInterruption" && now <= origin.sentAt + SPOT_NOTICE_MS) return false;
  // A stop and a start in the same second cannot be put in order, but a machine that runs on was started last.
  const runsOn = notice.reason === "StateChange" && now - since > STATE_LAG_MS;
  return startedAfter(instance, origin.sentAt - (runsOn ? SECOND : 0));
}

function whyOverOnNode({ origin, node }: RecordedInterruption, now: number): string | undefined {
  if (!isNodeReady(node)) return undefined;
  if (origin.overAt) return now > origin.overAt ? "the maintenance window has closed" : undefined;
  const bootId = node.status?.nodeInfo?.bootID;
  return origin.bootId && bootId && bootId !== origin.bootId ? "the machine has restarted" : undefined;
}

/** Why a recorded notice no longer applies, if that is known. */
export function whyOver(
  interruption: RecordedInterruption,
  current: InstanceState,
  now: number,
): string | undefined {
  const { notice, origin } = interruption;
  const { instance } = current;
  if (instance && instance.state !== "running") return undefined;
  if (notice.reason === "Lifecycle") {
    const isBack = origin.toPool && isBackFromPool(interruption, current, now);
    return isBack ? "the machine is back from the warm pool" : undefined;
  }
  if (wasRestarted(interruption, instance, now)) return "the machine was stopped and started";
  return whyOverOnNode(interruption, now);
}
