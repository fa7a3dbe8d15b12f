// What `--output json` prints and the dashboard draws. Programs rely on it: add fields, and change none.
// Times are RFC 3339. docs/reference/status.md describes each field.

import type { CloudName, DueMachine, Phase } from "../api/node-group.ts";

export const REPORT_VERSION = 1;

export interface MachineReport {
  id: string;
  phase: Phase;
  why?: string;
  /** It is Ready, and closed to new pods. */
  cordoned?: boolean;
  /** It was made from another template version than its group's. */
  outdated?: boolean;
  node?: string;
  zone?: string;
  instanceType?: string;
  lifecycle?: string;
  cloudState?: string;
  fromPool?: boolean;
  /** When its Node registered; with no Node, when it entered its state. */
  since?: string;
  /** When it may go, if it stays unneeded. */
  removeAt?: string;
  /** These three are absent with no Node, and where pods cannot be read. */
  pods?: number;
  cpuPercent?: number;
  memoryPercent?: number;
  /** US dollars. */
  hourlyCost?: number;
}

/** A node whose launch-first replacement is under way. */
export interface ReplacementReport {
  id: string;
  node?: string;
  reason: string;
  why: string;
  step: "launching" | "verifying" | "draining" | "soaking" | "terminating";
  /** The step, for people. */
  progress: string;
  /** The new machine's Node, or its id. */
  replacement?: string;
  /** The new machine is the first of its template version. */
  canary: boolean;
  soakEndsAt?: string;
}

export interface RenewalReport {
  /** The reason of the condition `UpToDate`. */
  state: string;
  message?: string;
  outdated?: number;
  /** Nodes that are due or under way. */
  toReplace: number;
  underWay: ReplacementReport[];
  due: (DueMachine & { node?: string })[];
}

export interface GroupReport {
  name: string;
  cloud: CloudName;
  cloudGroup?: string;
  sizing: "Builtin" | "ClusterAutoscaler" | "Fixed" | "None";
  paused: boolean;
  targetSize?: number;
  minSize?: number;
  maxSize?: number;
  /** What its active schedules have raised. */
  scheduled?: string;
  /** US dollars, and the share of them that no pod requests. */
  hourlyCost?: number;
  unrequestedPercent?: number;
  /** The controller has a `--prices` file. */
  ownPrices?: boolean;
  hasWarmPool: boolean;
  tags: Record<string, string>;
  conditions: { type: string; ok: boolean; reason: string; message: string; since: string }[];
  counts: Record<Phase, number>;
  machines: MachineReport[];
  joins: { id: string; at: string; seconds: number; warm: boolean }[];
  renewal?: RenewalReport;
}

export interface DrainPod {
  name: string;
  state: "blocked" | "waiting" | "terminating";
  /** The disruption budgets that block it. */
  budgets: string[];
}

export interface Drain {
  id: string;
  node?: string;
  group?: string;
  reason: string;
  why: string;
  step: "awaitingReplacement" | "evicting" | "drained";
  since?: string;
  deadline?: string;
  pods?: DrainPod[];
}

export interface MachineKind {
  group: string;
  instanceType?: string;
}

export const SAVING_REASONS = ["Consolidated", "Unneeded"] as const;

/** A command under way that lowers the cost. */
export interface Saving {
  id: string;
  reason: (typeof SAVING_REASONS)[number];
  step: "launching" | "draining" | "rollingBack";
  since: string;
  /** Those that are still there. */
  remove: (MachineKind & { node: string })[];
  launch: (MachineKind & { zone: string })[];
  /** US dollars, of the whole command. */
  hourlySaving: number;
  podsMoved?: number;
}

export interface Refusal {
  group: string;
  why: string;
  /** What stops it is a fault of the group, and nothing about the pod. */
  fault?: boolean;
}

export const POD_VERDICTS = ["unplaceable", "unknown", "grow", "upcoming", "fits", "ignored"] as const;

/** The pods of one workload that wait for the same reason. */
export interface Pending {
  workload: string;
  pods: string[];
  since?: string;
  verdict: (typeof POD_VERDICTS)[number];
  why: string;
  groups: Refusal[];
}

export interface Problem {
  severity: "error" | "warning";
  reason: string;
  subject: string;
  message: string;
}

/** Something that could not be read, or may be old. */
export interface Warning {
  source: string;
  state: "absent" | "forbidden" | "stale" | "starting" | "stopped" | "unknown";
  message: string;
}

export interface TimelineEntry {
  at: string;
  /** Of the object that `subject` names: `NodeGroup` or `Node`. */
  kind: string;
  subject: string;
  reason: string;
  message: string;
  warning: boolean;
}

export interface Report {
  version: typeof REPORT_VERSION;
  at: string;
  gaps: Warning[];
  problems: Problem[];
  groups: GroupReport[];
  /** Nodes that are in no group. */
  ungrouped: MachineReport[];
  drains: Drain[];
  /** The largest first. */
  savings: Saving[];
  pending: Pending[];
  /** Newest first. */
  timeline: TimelineEntry[];
}

interface Explanation {
  version: typeof REPORT_VERSION;
  at: string;
  gaps: Warning[];
  name: string;
  summary: string;
}

export interface PodExplanation extends Explanation {
  kind: "pod";
  verdict: Pending["verdict"] | "scheduled" | "finished" | "unscheduled";
  node?: string;
  group?: string;
  machine?: MachineReport;
  groups: Refusal[];
  scheduler?: string;
}

export interface NodeExplanation extends Explanation {
  kind: "node";
  /** Of its group. */
  cost?: Pick<GroupReport, "hourlyCost" | "unrequestedPercent" | "ownPrices">;
  verdict: "keep" | "waiting" | "remove" | "draining" | "pooled" | "starting" | "failed" | "unknown";
  group?: string;
  machine: MachineReport;
  removeAt?: string;
  drain?: Drain;
  replacement?: ReplacementReport;
  due?: DueMachine;
  /** When it reaches `renewal.maxAge`. */
  maxAgeAt?: string;
  pods?: string[];
}

export interface ReplaceOutcome {
  node: string;
  id: string;
  group: string;
  outcome:
    | "dryRun"
    | "requested"
    | "waiting"
    | "replaced"
    | "rolledBack"
    | "blocked"
    | "withdrawn"
    | "timedOut";
  message: string;
}

export interface ReplaceResult extends Omit<Explanation, "name" | "summary"> {
  nodes: ReplaceOutcome[];
}
