import { messageOf, TerminalError } from "../runtime/errors.ts";
import type { NodeGroup, StatusCondition } from "./node-group.ts";

export const CONDITIONS = {
  /** The cloud group exists, can be read, and belongs to no other NodeGroup. */
  found: "Found",
  /** The cloud takes our changes to the group's size. */
  sized: "Sized",
  /** New machines start and join. */
  launches: "CanLaunch",
  /** No large share of the machines seems to have vanished at once. */
  stable: "Stable",
  /** Nobody else changes the group's size. */
  soleSizer: "SoleSizer",
  nodes: "NodesInStep",
  tags: "TagsInSync",
  warmPool: "WarmPoolReady",
  hooks: "HooksServed",
  template: "TemplateFound",
  joinTokens: "JoinTokensRemoved",
  /** Present only while Compute Engine refuses to delete a VM. */
  deletions: "VmsDeleted",
  protection: "Protected",
  /** No zone of a GCP group is passed over. */
  zones: "ZonesUsable",
  /** No VM has the group's labels without being known as this cluster's. */
  adoption: "VmsAdopted",
  /** Some Node of the group can take pods. */
  usable: "Usable",
  /** Each machine in service has a Node that is known to be its own. */
  matched: "NodesMatched",
  /** No removal is backing off or overdue. */
  removals: "CanRemove",
  /** No node is due to be replaced. Only for a group with `renewal`. */
  upToDate: "UpToDate",
  /** Only for a group with `disruption`: voluntary drains may start now. */
  disruption: "DisruptionAllowed",
  /** Only for a group with `disruption.startBeforeEvict`: the controller has the rights for it. */
  startBeforeEvict: "CanStartBeforeEvict",
  /** Only for a group with `autoscaling.schedules`: each of them can be used. */
  schedules: "SchedulesValid",
  /** Present only while the installed CRD is older than the controller. */
  crd: "CRDCurrent",
  /** Present only while a deletion waits. */
  released: "Released",
} as const;

const ADVISORY_CONDITIONS: ReadonlySet<string> = new Set([
  CONDITIONS.soleSizer,
  CONDITIONS.zones,
  CONDITIONS.adoption,
  CONDITIONS.removals,
  CONDITIONS.upToDate,
  CONDITIONS.disruption,
  CONDITIONS.crd,
]);

/** When false, it warns, and leaves `Ready` as it is. */
export const isAdvisory = (type: string, reason: string): boolean =>
  ADVISORY_CONDITIONS.has(type) && reason !== "Halted" && reason !== "InvalidWindow";

/** The reason of a failure that is probably transient. */
export const RETRYING = "Retrying";

export function failing({ status }: NodeGroup, type: string): StatusCondition | undefined {
  return status?.conditions?.find((one) => one.type === type && one.status === "False");
}

/** A condition without its type and times. The message of a false one names the cause and the fix. */
export interface Condition {
  ok: boolean;
  /** Its status is neither true nor false. */
  unknown?: boolean;
  reason: string;
  message: string;
}

export const conditionTrue = (reason: string, message: string): Condition => ({ ok: true, reason, message });
export const conditionFalse = (reason: string, message: string): Condition => ({
  ok: false,
  reason,
  message,
});

export const conditionOf = (error: unknown): Condition =>
  conditionFalse(error instanceof TerminalError ? error.reason : RETRYING, messageOf(error).slice(0, 2000));
