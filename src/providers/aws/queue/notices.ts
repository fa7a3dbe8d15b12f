// From a message to a notice, in the termination handler's words, and back from a Node's record. Pure.

import type { Node } from "../../../api/objects.ts";
import {
  type RecordedNotice,
  type RetirementReason,
  recordOf,
  SPOT_NOTICE_MS,
} from "../../../api/retirement.ts";
import type { InstanceFacts } from "../client/instance-facts.ts";
import { fromRecorded, type Notice } from "../../../retirement/notice.ts";
import { Time } from "../../../webhook/template/time.ts";
import { MONITOR } from "./metrics.ts";
import type { Hook, Interruption } from "./news.ts";

/** What is needed of a message after it is gone. Stored beside the notice, in the Node's record. */
export interface Origin {
  /** When the event was sent, in epoch milliseconds. */
  sentAt: number;
  /** The Node's boot id at that time, where a restart ends the notice. */
  bootId?: string;
  /** Names what several messages may report, each under its own id: a hook's token, or a Health event's ARN. */
  occasion?: string;
  /** Removed once it is completed. */
  hook?: Hook;
  /** The machine goes to a warm pool, and may come back. */
  toPool?: boolean;
  /** When maintenance that needs no restart is over. */
  overAt?: number;
}

export interface Order {
  notice: Notice;
  origin: Origin;
}

export interface RecordedOrder extends Order {
  node: Node;
  since: number;
  /** Nothing is left to do but to lift the marks, should the machine come back. */
  finished: boolean;
}

const KINDS: Record<Interruption["kind"], { reason: RetirementReason; prefix: string }> = {
  spot: { reason: "SpotInterruption", prefix: "spot-itn-event-" },
  rebalance: { reason: "Rebalance", prefix: "rebalance-recommendation-event-" },
  stop: { reason: "StateChange", prefix: "ec2-state-change-event-" },
  maintenance: { reason: "Maintenance", prefix: "aws-health-scheduled-change-event-" },
  terminate: { reason: "Lifecycle", prefix: "asg-lifecycle-term-" },
};

type Terms = Pick<Notice, "description" | "forced" | "deadline"> & { origin?: Partial<Origin> };

function termsOf(news: Interruption, node: Node, now: number): Terms {
  const { instanceId, time } = news;
  const bootId = node.status?.nodeInfo?.bootID;
  const at = new Time(time).toString();
  switch (news.kind) {
    case "spot":
      return {
        description: `Spot Interruption notice for instance ${instanceId} was sent at ${at}`,
        forced: true,
        // Hibernation begins at once.
        deadline: news.hibernates ? undefined : time + SPOT_NOTICE_MS,
      };
    case "rebalance":
      return {
        description: `Rebalance recommendation event received. Instance ${instanceId} will be cordoned at ${at}`,
        forced: false,
      };
    case "stop":
      return {
        description: `EC2 State Change event received. Instance ${instanceId} went into ${news.state} at ${at}`,
        forced: true,
        origin: { bootId },
      };
    case "maintenance":
      return {
        description: `AWS Health scheduled change event received. Instance ${instanceId} will be interrupted at ${at}`,
        forced: news.stops,
        // A window that is already open says nothing of when the machine goes.
        deadline: news.stops && (news.opensAt ?? 0) > now ? news.opensAt : undefined,
        origin: { bootId, occasion: news.arn, overAt: news.stops ? undefined : news.closesAt },
      };
    case "terminate":
      return {
        description: `ASG Lifecycle Termination event received. Instance will be interrupted at ${at}`,
        forced: true,
        origin: { occasion: news.hook.token, hook: news.hook, toPool: news.toPool },
      };
  }
}

export function orderFor(
  news: Interruption,
  node: Node,
  instance: InstanceFacts | undefined,
  now: number,
): Order {
  const { reason, prefix } = KINDS[news.kind];
  const { origin, ...terms } = termsOf(news, node, now);
  return {
    notice: {
      ...terms,
      nodeName: node.metadata.name,
      instanceId: news.instanceId,
      reason,
      eventId: prefix + Buffer.from(news.id).toString("hex"),
      action: "drain",
      details: {
        Monitor: MONITOR,
        StartTime: new Date(news.time),
        AutoScalingGroupName: origin?.hook?.group ?? instance?.tags.get("aws:autoscaling:groupName"),
        IsManaged: true,
      },
    },
    origin: { ...origin, sentAt: news.time },
  };
}

const isFromQueue = ({ eventId }: RecordedNotice): boolean =>
  Object.values(KINDS).some(({ prefix }) => eventId.startsWith(prefix));

export function ordersOn(node: Node): RecordedOrder[] {
  const { notices = [], instanceId = "" } = recordOf(node, "controller") ?? {};
  return notices.filter(isFromQueue).map((recorded) => {
    const { action, drained } = recorded;
    const since = Date.parse(recorded.since);
    const origin: Origin = { sentAt: since, ...recorded.origin };
    const details = { Monitor: MONITOR, AutoScalingGroupName: origin.hook?.group, IsManaged: true };
    return {
      notice: { ...fromRecorded(recorded, node.metadata.name, instanceId), details },
      origin,
      node,
      since,
      finished: (action === "cordon" || drained === true) && !origin.hook,
    };
  });
}
