// What to do about a message, and when a notice is over. Pure.

import { HOOKS } from "../../../api/marks.ts";
import { SPOT_NOTICE_MS } from "../../../api/retirement.ts";
import type { InstanceFacts } from "../client/instance-facts.ts";
import { isNodeReady } from "../../../inventory/inventory.ts";
import { MINUTE, SECOND } from "../../../runtime/time.ts";
import type { HookNews, Interruption, News } from "./news.ts";
import type { RecordedOrder } from "./notices.ts";

/** `keep` leaves the message on the queue, for a later try or for another cluster. */
export interface Verdict {
  action: "delete" | "keep";
  why: string;
}

export interface Rules {
  /** Absent: every instance is ours. */
  managedTag?: string;
  deleteIfNodeNotFound: boolean;
}

/** EC2 may list a new instance, and its tags, only after a while. */
const LISTING_LAG_MS = MINUTE;
/** Auto Scaling may still show the state from before the hook. */
const STATE_LAG_MS = 30 * SECOND;

export const deleted = (why: string): Verdict => ({ action: "delete", why });
export const kept = (why: string): Verdict => ({ action: "keep", why });

/** Events and start times are in whole seconds. */
const startedAfter = (instance: InstanceFacts | undefined, time: number): boolean =>
  Math.floor((instance?.startedAt ?? 0) / SECOND) > Math.floor(time / SECOND);

const isTerminated = (instance: InstanceFacts | undefined): boolean =>
  !instance || instance.state === "terminated" || instance.state === "shutting-down";

export const isGroupsOwnHook = (news: News): boolean =>
  "hook" in news && Object.values<string>(HOOKS).includes(news.hook.name);

function isOvertaken(news: Interruption | HookNews, instance: InstanceFacts, now: number): boolean {
  // No machine has stopped within a second of its start, but one may start within a second of stopping.
  const hasStopped = news.kind === "stop" && news.state === "stopped";
  if (!startedAfter(instance, news.time - (hasStopped ? SECOND : 0))) return false;
  if (news.kind === "spot") return now > news.time + SPOT_NOTICE_MS;
  return news.kind === "stop" || news.kind === "rebalance" || (news.kind === "terminate" && news.toPool);
}

/** Undefined when the message concerns this cluster, as far as EC2 can tell. */
export function screen(
  news: Interruption | HookNews,
  instance: InstanceFacts | undefined,
  { managedTag }: Rules,
  now: number,
): Verdict | undefined {
  const mayLag = news.kind === "launch" && now - news.time < LISTING_LAG_MS;
  if (managedTag && !instance?.tags.has(managedTag)) {
    const why = instance ? `the instance does not have the tag ${managedTag}` : "EC2 has no such instance";
    return mayLag ? kept(why) : deleted(why);
  }
  if (news.kind === "launch" && isTerminated(instance))
    return mayLag && !instance ? kept("EC2 has no such instance") : deleted("the instance is terminated");
  return instance && isOvertaken(news, instance, now)
    ? deleted("the instance has been started since")
    : undefined;
}

/** For an instance that a fresh list shows to have no Node. A hook is completed where its message is deleted. */
export function withoutNode(news: Interruption, instance: InstanceFacts | undefined, rules: Rules): Verdict {
  if (isTerminated(instance)) return deleted("the instance is terminated");
  if (news.kind === "terminate" && news.fromPool) return deleted("a warm-pool member has no pods");
  return (rules.deleteIfNodeNotFound ? deleted : kept)("the instance has no Node in this cluster");
}

/** What the cloud says of a machine now. Either part may be unknown. */
export interface Whereabouts {
  instance?: InstanceFacts;
  lifecycleState?: string;
}

function isBackFromPool(
  { origin, since }: RecordedOrder,
  { instance, lifecycleState = "" }: Whereabouts,
  now: number,
): boolean {
  if (lifecycleState.startsWith("Pending") || startedAfter(instance, origin.sentAt)) return true;
  return lifecycleState === "InService" && now - since > STATE_LAG_MS;
}

/** A start time is on AWS's clock, as is `sentAt`. */
function wasRestarted(order: RecordedOrder, instance: InstanceFacts | undefined, now: number): boolean {
  const { notice, origin, since } = order;
  if (notice.reason === "SpotInterruption" && now <= origin.sentAt + SPOT_NOTICE_MS) return false;
  // A stop and a start in the same second cannot be put in order, but a machine that runs on was started last.
  const runsOn = notice.reason === "StateChange" && now - since > STATE_LAG_MS;
  return startedAfter(instance, origin.sentAt - (runsOn ? SECOND : 0));
}

function whyOverOnNode({ origin, node }: RecordedOrder, now: number): string | undefined {
  if (!isNodeReady(node)) return undefined;
  if (origin.overAt) return now > origin.overAt ? "the maintenance window has closed" : undefined;
  const bootId = node.status?.nodeInfo?.bootID;
  return origin.bootId && bootId && bootId !== origin.bootId ? "the machine has restarted" : undefined;
}

/** Why a recorded notice no longer holds, if that is known. */
export function whyOver(order: RecordedOrder, whereabouts: Whereabouts, now: number): string | undefined {
  const { notice, origin } = order;
  const { instance } = whereabouts;
  if (instance && instance.state !== "running") return undefined;
  if (notice.reason === "Lifecycle") {
    const isBack = origin.toPool && isBackFromPool(order, whereabouts, now);
    return isBack ? "the machine is back from the warm pool" : undefined;
  }
  if (wasRestarted(order, instance, now)) return "the machine was stopped and started";
  return whyOverOnNode(order, now);
}
