import type { LabelOptions, MachineFacts } from "../api/node-labels.ts";
import type { Node } from "../api/objects.ts";
import type { RecordedNotice, TerminationReason } from "../api/termination.ts";
import { type Setting, text, toggle } from "../runtime/settings.ts";
import type { Hooks, Notice } from "../termination/notice.ts";

/** The flags that mean the same on every cloud. */
export const noticeSettings = {
  enableSpotInterruptionDraining: toggle("Drain on a Spot notice or a preemption", true),
  enableScheduledEventDraining: toggle("Drain for scheduled maintenance", true),
};

export function addressSetting(
  help: string,
  placeholder: "URL" | "HOST",
  env: string,
  fallback: string,
): Setting<string> {
  const parse = (value: string): string => {
    const url = placeholder === "URL" ? value : `http://${value}`;
    if (/^https?:\/\/[^/]+(?<!:)(\/|$)/.test(url) && URL.canParse(url)) return value;
    throw new Error(`use the form of ${fallback}`);
  };
  return { ...text(help, placeholder, fallback), env, parse };
}

/** A notice as a source sees it. The agent adds which machine it is about. */
export type SourceNotice = Omit<Notice, "nodeName" | "instanceId" | "reason" | "giveUpAt">;

export interface Reading {
  /** What the cloud announces now. */
  active: SourceNotice[];
  /** Whether a notice that is not among them is over. Silence alone does not always say so. */
  isOver(notice: Pick<Notice, "eventId" | "deadline">): boolean;
}

/** One thing that a metadata service announces. */
export interface Source {
  /** Its name in logs, metrics and webhooks. */
  monitor: string;
  reason: TerminationReason;
  /** How often it is read. */
  intervalMs: number;
  /** `recorded` is what the Node holds for this reason. Rejects when the answer is missing or malformed. */
  read(recorded: RecordedNotice[], ownNode: () => Node | undefined): Promise<Reading>;
}

export interface Identity extends MachineFacts {
  /** Never reused, though a machine's name may be. */
  instanceId: string;
  /** The cloud's API tells more lifecycles apart, so a label that is already set wins. */
  isLifecycleApproximate?: boolean;
  details: Notice["details"];
}

/** The machine that the agent runs on. */
export interface LocalMachine {
  identify(): Promise<Identity>;
  sources: Source[];
  /** Matches this cloud's instance ids. */
  instanceIdPattern: RegExp;
  /** Whether the user set the address of this metadata service. */
  isAddressGiven: boolean;
  labelOptions?: LabelOptions;
  /** What the cloud needs done around a drain. `signal` aborts when the work on this notice has ended. */
  stepsFor?(notice: Notice, signal: AbortSignal): Hooks;
}

export const ALL_CLEAR: Reading = { active: [], isOver: () => true };
export const UNCHANGED: Reading = { active: [], isOver: () => false };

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
