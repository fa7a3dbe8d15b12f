// Reads the events of EventBridge and of Auto Scaling, bare or inside SNS. Pure.

import { z } from "zod";
import { HOUR } from "../../../runtime/time.ts";
import { Unreadable, unwrap } from "./envelope.ts";

/** One open lifecycle action. */
export interface Hook {
  group: string;
  name: string;
  token?: string;
}

interface Transition {
  hook: Hook;
  fromPool: boolean;
  toPool: boolean;
}

/** What a message says of an instance. Times are epoch milliseconds. */
type Subject =
  | { kind: "spot"; hibernates: boolean }
  | { kind: "rebalance" }
  | { kind: "stop"; state: string }
  | { kind: "start" }
  | { kind: "maintenance"; arn?: string; stops: boolean; opensAt?: number; closesAt?: number }
  | { kind: "maintenanceOver"; arn: string }
  | ({ kind: "terminate" } & Transition)
  | ({ kind: "launch" } & Transition);

export type Message = Subject & {
  instanceId: string;
  /** The event's own id, which its duplicates share. */
  id: string;
  /** When it was sent. */
  time: number;
};

export type HookMessage = Extract<Message, { hook: Hook }>;

/** A message that calls for a drain. */
export type InterruptionMessage = Exclude<Message, { kind: "start" | "launch" | "maintenanceOver" }>;

export const MAX_INSTANCES = 1000;
/** No queue keeps a message longer, so an older time is not when the message was sent. */
const MAX_AGE_MS = 14 * 24 * HOUR;
const MAX_SKEW_MS = HOUR;

const INSTANCE_ID = /^i-[0-9a-f]{8,17}$/;
const STOPPED = ["stopping", "stopped", "shutting-down", "terminated"];
const TRANSITIONS = new Map<unknown, "launch" | "terminate">([
  ["autoscaling:EC2_INSTANCE_LAUNCHING", "launch"],
  ["autoscaling:EC2_INSTANCE_TERMINATING", "terminate"],
]);

type About = Subject & { instanceId: string };

const word = z.string().max(255);
/** A field that nothing depends on must not cost us the event. */
const hint = word.optional().catch(undefined);

const ec2Detail = z.object({ "instance-id": word, "instance-action": hint, state: hint });

const hookDetail = z.object({
  EC2InstanceId: word,
  AutoScalingGroupName: word,
  LifecycleHookName: word,
  LifecycleActionToken: hint,
  Origin: hint,
  Destination: hint,
});

const healthDetail = z.object({
  affectedEntities: z.array(z.object({ entityValue: hint, status: hint })).max(MAX_INSTANCES),
  eventArn: hint,
  eventTypeCode: hint,
  statusCode: hint,
  startTime: hint,
  endTime: hint,
});

function read<T>(schema: z.ZodType<T>, detail: unknown): T {
  const { data, error } = schema.safeParse(detail);
  if (!error) return data;
  const [issue] = error.issues;
  const problem = issue?.code === "too_big" ? `is longer than ${issue.maximum}` : "is missing or wrong";
  throw new Unreadable(`its ${issue?.path.join(".") || "detail"} ${problem}`);
}

const timeOf = (text: string | undefined): number | undefined => Date.parse(text ?? "") || undefined;

const EC2_TYPES = new Map<unknown, (detail: z.infer<typeof ec2Detail>) => Subject>([
  [
    "EC2 Spot Instance Interruption Warning",
    (detail) => ({ kind: "spot", hibernates: detail["instance-action"] === "hibernate" }),
  ],
  ["EC2 Instance Rebalance Recommendation", () => ({ kind: "rebalance" })],
  [
    "EC2 Instance State-change Notification",
    ({ state = "" }) => (STOPPED.includes(state.toLowerCase()) ? { kind: "stop", state } : { kind: "start" }),
  ],
]);

function fromEc2(type: unknown, detail: unknown): About[] {
  const subjectOf = EC2_TYPES.get(type);
  if (!subjectOf) return [];
  const fields = read(ec2Detail, detail);
  return [{ ...subjectOf(fields), instanceId: fields["instance-id"] }];
}

function fromAutoScaling(detail: Record<string, unknown>): About[] {
  const kind = TRANSITIONS.get(detail.LifecycleTransition);
  if (!kind) return [];
  const fields = read(hookDetail, detail);
  const { AutoScalingGroupName: group, LifecycleHookName: name, LifecycleActionToken: token } = fields;
  return [
    {
      kind,
      instanceId: fields.EC2InstanceId,
      hook: { group, name, token: token || undefined },
      fromPool: fields.Origin === "WarmPool",
      toPool: fields.Destination === "WarmPool",
    },
  ];
}

function fromHealth(detail: Record<string, unknown>): About[] {
  if (detail.service !== "EC2" || detail.eventTypeCategory !== "scheduledChange") return [];
  const { affectedEntities, eventArn: arn, eventTypeCode = "", ...fields } = read(healthDetail, detail);
  const window = { opensAt: timeOf(fields.startTime), closesAt: timeOf(fields.endTime) };
  const stops = /REBOOT|STOP|RETIREMENT/.test(eventTypeCode);
  return affectedEntities.flatMap(({ entityValue: instanceId = "", status }): About[] => {
    if (fields.statusCode !== "closed" && status !== "RESOLVED")
      return [{ kind: "maintenance", instanceId, arn, stops, ...window }];
    return arn ? [{ kind: "maintenanceOver", instanceId, arn }] : [];
  });
}

function subjectsOf(event: Record<string, unknown>): About[] {
  const { source, detail, LifecycleTransition, Event = LifecycleTransition } = event;
  if (source === "aws.ec2") return fromEc2(event["detail-type"], detail);
  if (source === "aws.autoscaling") return fromAutoScaling(Object(detail));
  if (source === "aws.health") return fromHealth(Object(detail));
  if (typeof Event === "string" && Event.startsWith("autoscaling:")) return fromAutoScaling(event);
  throw new Unreadable("it is from none of EC2, Auto Scaling and AWS Health");
}

/** Gives nothing for a test notification, and for other events that call for nothing. Throws `Unreadable`. */
export function readMessage(message: { id: string; body: string }, now: number): Message[] {
  const event = unwrap(message.body);
  const id = hint.parse(event.id ?? event.RequestId) || message.id;
  const stated = timeOf(hint.parse(event.time ?? event.Time)) ?? now;
  const time = now - stated > MAX_AGE_MS || stated - now > MAX_SKEW_MS ? now : stated;
  return subjectsOf(event)
    .filter(({ instanceId }) => INSTANCE_ID.test(instanceId))
    .map((about) => ({ ...about, id, time }));
}
