import { MINUTE } from "../runtime/time.ts";
import { ANNOTATIONS } from "./marks.ts";
import type { Node } from "./objects.ts";

/** How long EC2 warns before it takes a Spot machine back. */
export const SPOT_NOTICE_MS = 2 * MINUTE;

export type TerminationReason =
  | "SpotInterruption"
  | "Rebalance"
  | "Maintenance"
  | "Preemption"
  /** Auto Scaling is terminating or parking the machine. */
  | "Lifecycle"
  /** The machine is stopping or has stopped. */
  | "StateChange"
  /** nodetide's own decision, recorded in the group's ledger. */
  | "ScaleDown";

export interface RecordedNotice {
  reason: TerminationReason;
  eventId: string;
  action: "cordon" | "drain";
  /** RFC 3339. */
  since: string;
  /** Only ever a time that the cloud stated. */
  deadline?: string;
  notified?: boolean;
  drained?: boolean;
  /** RFC 3339. Written with `drained`, unless the machine went before its pods did. */
  drainedAt?: string;
  description?: string;
  /** The machine goes whether or not it is drained. */
  forced?: boolean;
  /** The keys of the taints and labels that are removed with the last notice that lists them. */
  taints?: string[];
  labels?: string[];
  /** RFC 3339. The agent renews it while it drains; without it, or after it, the controller takes over. */
  attendedUntil?: string;
  /** The agent has listed the node's pods. One that cannot do so keeps the controller waiting only briefly. */
  surveyed?: boolean;
  /** RFC 3339. The controller renews it while it does the agent's drain. */
  adoptedUntil?: string;
  /** The pods that the controller drained, for the agent's webhook message. */
  pods?: string[];
  /** Written with `drained`: the UIDs of the controllers whose pods come back, and stop with the machine. */
  returning?: string[];
  /** What its source needs in order to carry on after a crash. */
  origin?: object;
}

/** What the agent, or the controller, is doing to a Node. Stored as JSON in an annotation. */
export interface TerminationRecord {
  v: 1;
  /**
   * The EC2 instance id or GCE numeric id, so that the record does not outlive its machine. Empty until the agent
   * that wrote it has learnt the id.
   */
  instanceId: string;
  /** We cordoned the node, and so may uncordon it. */
  cordoned: boolean;
  notices: RecordedNotice[];
}

export const OWNERS = ["agent", "controller"] as const;
export type Owner = (typeof OWNERS)[number];

/** Whoever may patch a Node may write this, and a field of the wrong type would throw in a listener. */
function isNotice(notice: RecordedNotice | null): boolean {
  if (typeof notice?.reason !== "string" || typeof notice.eventId !== "string") return false;
  const { since, deadline, description, attendedUntil, adoptedUntil, pods = [], returning = [] } = notice;
  const texts = [since, deadline, notice.drainedAt, description, attendedUntil, adoptedUntil];
  return (
    [pods, returning].every(Array.isArray) &&
    [...texts, ...pods, ...returning].every((text) => typeof (text ?? "") === "string")
  );
}

/** Undefined also for a record that cannot be read. */
export function recordOf(node: Node, owner: Owner): TerminationRecord | undefined {
  const text = node.metadata.annotations?.[ANNOTATIONS[`${owner}Record`]];
  if (text === undefined) return undefined;
  try {
    const record = JSON.parse(text);
    return record.v === 1 && Array.isArray(record.notices) && record.notices.every(isNotice)
      ? record
      : undefined;
  } catch {
    return undefined;
  }
}

/** An agent that has yet to learn its instance id means the machine behind its Node, whichever that is. */
export const mayBeSameMachine = (one: string, other: string): boolean => !one || !other || one === other;

export function noticesOn(node: Node): RecordedNotice[] {
  return [...(recordOf(node, "agent")?.notices ?? []), ...(recordOf(node, "controller")?.notices ?? [])];
}

/** The UIDs of the controllers whose pods a finished drain has evicted once, and now leaves on the node. */
export const returningTo = (node: Node): string[] =>
  noticesOn(node).flatMap(({ returning = [] }) => returning);

/** The event id of the controller's drain of a machine that its cloud is taking out of service. */
export const OUT_OF_SERVICE_EVENT = "group-lifecycle";
