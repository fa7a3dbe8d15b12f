import { ADVISORY_CONDITIONS, RETRYING } from "../../api/conditions.ts";
import type { StatusCondition, NodeGroup } from "../../api/node-group.ts";
import { messageOf, TerminalError } from "../../runtime/errors.ts";
import { kubeTime } from "../../runtime/time.ts";

/** A condition without its times. The message of a problem names the cause and the fix. */
export interface Condition {
  ok: boolean;
  reason: string;
  message: string;
}

export const conditionTrue = (reason: string, message: string): Condition => ({ ok: true, reason, message });
export const conditionFalse = (reason: string, message: string): Condition => ({ ok: false, reason, message });

export const conditionOf = (error: unknown): Condition =>
  conditionFalse(error instanceof TerminalError ? error.reason : RETRYING, messageOf(error).slice(0, 2000));

function readiness(findings: ReadonlyMap<string, Condition>, paused: boolean): Condition {
  const [, first] = [...findings].find(([type, { ok }]) => !ok && !ADVISORY_CONDITIONS.has(type)) ?? [];
  if (first) return first;
  return paused
    ? conditionTrue("Paused", "nodetide starts no change to the cloud group while spec.paused is true.")
    : conditionTrue("Ready", "The group is as declared.");
}

/** The conditions for these findings, `Ready` first. A time changes only with its status. */
export function conditionsFor(
  group: NodeGroup,
  findings: ReadonlyMap<string, Condition>,
  now: number,
): StatusCondition[] {
  const all: [string, Condition][] = [["Ready", readiness(findings, group.spec.paused)], ...findings];
  return all.map(([type, { ok, reason, message }]) => {
    const status = ok ? "True" : "False";
    const before = group.status?.conditions?.find((one) => one.type === type && one.status === status);
    const lastTransitionTime = before?.lastTransitionTime ?? kubeTime(now);
    return {
      type,
      status,
      reason,
      message,
      lastTransitionTime,
      observedGeneration: group.metadata.generation,
    };
  });
}
