import { CONDITIONS } from "../api/conditions.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { groupBy } from "../runtime/collections.ts";
import { count, someOf } from "../runtime/words.ts";
import type { Drain, DrainPod, GroupReport, Refusal } from "./model.ts";

/** One entry for each reason, with the groups that give it named in short. The rarest reason, which says most, is first. */
export function byReason(refusals: readonly Refusal[]): Refusal[] {
  return [...groupBy(refusals, ({ why }) => why)]
    .sort(([, a], [, b]) => a.length - b.length)
    .map(([why, same]) => ({ group: someOf(same.map(({ group }) => group)), why }));
}

export const someGroups = (groups: readonly NodeGroup[]): string =>
  someOf(groups.map(({ metadata }) => metadata.name));

/** The group's `Ready` condition, while that is false. */
export const faultOf = ({ conditions }: GroupReport): GroupReport["conditions"][number] | undefined =>
  conditions.find(({ type, ok }) => type === "Ready" && !ok);

/** No controller has read its cloud group. */
export const isUnknown = ({ conditions }: GroupReport): boolean =>
  !conditions.some(({ type, ok }) => type === CONDITIONS.found && ok);

/** Ends a clause with one full stop. */
export const closed = (clause: string): string => (/[.!?]$/.test(clause) ? clause : `${clause}.`);

/** A field's name keeps its case. */
export const sentence = (clause: string): string =>
  closed(clause.startsWith("spec.") ? clause : clause.charAt(0).toUpperCase() + clause.slice(1));

/** Undefined for a time that is missing or unreadable: anyone may write an annotation. */
export function timestamp(time: number | string | undefined): string | undefined {
  const date = new Date(time ?? Number.NaN);
  return Number.isNaN(date.getTime()) ? undefined : date.toISOString();
}

export function describeSize({ sizing, targetSize, minSize, maxSize, scheduled }: GroupReport): string {
  if (sizing === "None") return "not sized by nodetide";
  if (targetSize === undefined) return "no target yet";
  if (sizing === "Fixed") return `fixed at ${maxSize ?? targetSize}`;
  const engine = sizing === "ClusterAutoscaler" ? " by cluster-autoscaler" : "";
  return `target ${targetSize}, scales ${minSize ?? "?"} to ${maxSize ?? "?"}${engine}${scheduled ? ` (${scheduled})` : ""}`;
}

export function describeStep({ step, pods }: Drain): string {
  if (step === "drained") return "empty, waiting for the machine to go";
  if (step === "awaitingReplacement") return "waiting for its replacement";
  return pods ? `${count(pods.length, "pod")} to go` : "evicting";
}

export function describeDrainPod({ state, budgets }: DrainPod): string {
  if (state !== "blocked") return state === "waiting" ? "to be evicted" : "stopping";
  return `blocked by ${budgets.length > 1 ? "several budgets:" : "budget"} ${budgets.join(", ")}`;
}
