import type { MachineFacts } from "../api/node-labels.ts";
import type { Node } from "../api/objects.ts";
import type { RecordedNotice, RetirementReason } from "../api/retirement.ts";
import type { Notice } from "../retirement/notice.ts";

/** A notice as a source sees it. The agent adds which machine it is about. */
export type Sighting = Omit<Notice, "nodeName" | "instanceId" | "reason" | "giveUpAt">;

export interface Reading {
  /** What the cloud announces now. */
  standing: Sighting[];
  /** Whether a notice that is not among them is over. Silence alone does not always say so. */
  isOver(notice: Pick<Notice, "eventId" | "deadline">): boolean;
}

/** One thing that a metadata service announces. */
export interface Source {
  /** Its name in logs, metrics and webhooks. */
  monitor: string;
  reason: RetirementReason;
  /** The pause between two reads. */
  intervalMs: number;
  /** `recorded` is what the Node holds for this reason. Rejects when the answer is missing or malformed. */
  read(recorded: RecordedNotice[], ownNode: () => Node | undefined): Promise<Reading>;
}

export interface Identity extends MachineFacts {
  /** The EC2 instance id or GCE numeric id. */
  instanceId: string;
  details: Notice["details"];
}

/** The machine that the agent runs on. */
export interface Machine {
  identify(): Promise<Identity>;
  sources: Source[];
}

export const ALL_CLEAR: Reading = { standing: [], isOver: () => true };
export const NO_NEWS: Reading = { standing: [], isOver: () => false };

export function malformed(path: string, body: string): Error {
  return new Error(`${path} gave an answer that makes no sense: ${JSON.stringify(body.slice(0, 100))}`);
}

export function parseJson(path: string, body: string): Record<string, unknown> {
  try {
    const value = JSON.parse(body);
    if (typeof value === "object" && value !== null) return value;
  } catch {
    // Reported below.
  }
  throw malformed(path, body);
}
