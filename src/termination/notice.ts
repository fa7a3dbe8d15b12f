import type { Pod } from "../api/objects.ts";
import type { RecordedNotice, TerminationReason } from "../api/termination.ts";
import type { Notification } from "../webhook/notification.ts";

/** Which machine goes, why, and by when. Times are epoch milliseconds. */
export interface Notice {
  nodeName: string;
  /** The EC2 instance id or GCE numeric id. */
  instanceId: string;
  reason: TerminationReason;
  /** The same each time that this event is reported. */
  eventId: string;
  description: string;
  action: "cordon" | "drain";
  /** The machine goes whether or not it is drained. */
  forced: boolean;
  /** Only ever a time that the cloud stated. */
  deadline?: number;
  /** A voluntary drain that has not finished by then is rolled back. Each pod that leaves puts that off. */
  giveUpAt?: number;
  /** What the source knows beyond this, for webhooks and Event annotations. */
  details?: Partial<Notification>;
  /** Recorded in the same write as the notice, for the source to read back. */
  origin?: object;
}

export interface Admission {
  /** Why each pod must wait, by UID. The others may be evicted. */
  held: Map<string, string>;
  /** Why the drain must be rolled back. */
  giveUp?: string;
  /** The wait ends by itself, so it does not count against the drain's time. */
  patient?: boolean;
}

/** Has a say in when each pod is evicted, for as long as the drain is voluntary. */
export interface EvictionGate {
  /** Asked again and again, about the pods whose turn has come. Never rejects. */
  admit(due: Pod[]): Promise<Admission>;
  /** Calls `wake` when the answer is likely to have changed. */
  onChange(wake: () => void, signal: AbortSignal): void;
}

export interface Hooks {
  gate?: EvictionGate;
  /** Given the node's pods, listed afresh after the taint and again if more arrive. A reason undoes the removal. */
  veto?(pods: Pod[]): string | undefined | Promise<string | undefined>;
  /** Called when a taint has taken the place of the drain. Nobody may ever see the node empty. */
  tainted?(): void;
  /** Runs once the node is drained, or cordoned if that is all that was asked. */
  finish?(): Promise<unknown>;
}

export interface Outcome {
  /**
   * `gone`: there is no such Node. `abandoned`: vetoed or out of time, and the Node is restored.
   * `failed`: a machine that was to go regardless did so before its pods had left.
   */
  result: "drained" | "failed" | "cordoned" | "withdrawn" | "gone" | "abandoned";
  why: string;
}

export function toRecorded(notice: Notice, since: number): RecordedNotice {
  const { reason, eventId, action, forced, description, deadline, origin } = notice;
  return {
    reason,
    eventId,
    action,
    forced,
    description: description.slice(0, 500),
    since: new Date(since).toISOString(),
    deadline: deadline === undefined ? undefined : new Date(deadline).toISOString(),
    origin,
  };
}

export function fromRecorded(recorded: RecordedNotice, nodeName: string, instanceId: string): Notice {
  const { reason, eventId, action, forced = false, description = reason } = recorded;
  const deadline = Date.parse(recorded.deadline ?? "") || undefined;
  return { nodeName, instanceId, reason, eventId, action, forced, description, deadline };
}
