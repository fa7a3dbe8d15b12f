// From a message to a notice, in the termination handler's words, and back from a Node's record. Pure.

import type { Node } from "../../../api/objects.ts";
import {
  type RecordedNotice,
  recordOf,
  SPOT_NOTICE_MS,
  type TerminationReason,
} from "../../../api/termination.ts";
import { fromRecorded, type Notice } from "../../../termination/notice.ts";
import { Time } from "../../../webhook/template/time.ts";
import type { InstanceFacts } from "../client/instance-facts.ts";
import type { Hook, InterruptionMessage } from "./message.ts";
import { MONITOR } from "./metrics.ts";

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

export interface Interruption {
  notice: Notice;
  origin: Origin;
}

export interface RecordedInterruption extends Interruption {
  node: Node;
  since: number;
  /** Nothing is left to do but to lift the marks, should the machine come back. */
  finished: boolean;
}

const KINDS: Record<InterruptionMessage["kind"], { reason: TerminationReason; prefix: string }> = {
  spot: { reason: "SpotInterruption", prefix: "spot-itn-event-" },
  rebalance: { reason: "Rebalance", prefix: "rebalance-recommendation-event-" },
  stop: { reason: "StateChange", prefix: "ec2-state-change-event-" },
  maintenance: { reason: "Maintenance", prefix: "aws-health-scheduled-change-event-" },
  terminate: { reason: "Lifecycle", prefix: "asg-lifecycle-term-" },
};

type NoticeFields = Pick<Notice, "description" | "forced" | "deadline"> & { origin?: Partial<Origin> };

function fieldsOf(message: InterruptionMessage, node: Node, now: number): NoticeFields {
  const { instanceId, time } = message;
  const bootId = node.status?.nodeInfo?.bootID;
  const at = new Time(time).toString();
  switch (message.kind) {
    case "spot":
      return {
        description: `Spot Interruption notice for instance ${instanceId} was sent at ${at}`,
        forced: true,
        // Hibernation begins at once.
        deadline: message.hibernates ? undefined : time + SPOT_NOTICE_MS,
      };
    case "rebalance":
      return {
        description: `Rebalance recommendation event received. Instance ${instanceId} will be cordoned at ${at}`,
        forced: false,
      };
    case "stop":
      return {
        description: `EC2 State Change event received. Instance ${instanceId} went into ${message.state} at ${at}`,
        forced: true,
        origin: { bootId },
      };
    case "maintenance":
      return {
        description: `AWS Health scheduled change event received. Instance ${instanceId} will be interrupted at ${at}`,
        forced: message.stops,
        // A window that is already open says nothing of when the machine goes.
        deadline: message.stops && (message.opensAt ?? 0) > now ? message.opensAt : undefined,
        origin: { bootId, occasion: message.arn, overAt: message.stops ? undefined : message.closesAt },
      };
    case "terminate":
      return {
        description: `ASG Lifecycle Termination event received. Instance will be interrupted at ${at}`,
        forced: true,
        origin: { occasion: message.hook.token, hook: message.hook, toPool: message.toPool },
      };
  }
}

export function interruptionFor(
  message: InterruptionMessage,
  node: Node,
  instance: InstanceFacts | undefined,
  now: number,
): Interruption {
  const { reason, prefix } = KINDS[message.kind];
  const { origin, ...fields } = fieldsOf(message, node, now);
  return {
    notice: {
      ...fields,
      nodeName: node.metadata.name,
      instanceId: message.instanceId,
      reason,
      eventId: prefix + Buffer.from(message.id).toString("hex"),
      action: "drain",
      details: {
        Monitor: MONITOR,
        StartTime: new Date(message.time),
        AutoScalingGroupName: origin?.hook?.group ?? instance?.tags.get("aws:autoscaling:groupName"),
        IsManaged: true,
      },
    },
    origin: { ...origin, sentAt: message.time },
  };
}

const isFromQueue = ({ eventId }: RecordedNotice): boolean =>
  Object.values(KINDS).some(({ prefix }) => eventId.startsWith(prefix));

export function interruptionsOn(node: Node): RecordedInterruption[] {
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
