import { ADVISORY_CONDITIONS, RETRYING } from "../api/conditions.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import { createdAt } from "../planner/demand.ts";
import { remember } from "../planner/memo.ts";
import { MINUTE, SECOND } from "../runtime/time.ts";
import type { Drain, Pending, Problem } from "./model.ts";
import type { Survey } from "./survey.ts";
import { count, sentence, someOf } from "./words.ts";

/** A running controller answers a new NodeGroup well within this. */
const TAKE_UP_MS = 15 * SECOND;
/** Budgets hold up most drains for a moment; that is their job. */
const BLOCKED_MS = MINUTE;

function groupProblems(group: NodeGroup, now: number): Problem[] {
  const subject = `group ${group.metadata.name}`;
  const { conditions } = group.status ?? {};
  if (!conditions) {
    const message = "No controller has taken it up. Check that one runs, and read its log.";
    const late = now - createdAt(group) > TAKE_UP_MS;
    return late ? [{ severity: "error", reason: "NotTakenUp", subject, message }] : [];
  }
  const failing = conditions.filter(({ status }) => status === "False");
  // `Ready` repeats the words of another condition, and one cause can fail several.
  const distinct = new Map(failing.map((condition) => [condition.message, condition]));
  return [...distinct.values()].map(({ type, reason, message }) => ({
    severity: ADVISORY_CONDITIONS.has(type) || reason === RETRYING ? "warning" : "error",
    reason,
    subject,
    message,
  }));
}

function machineProblems(subject: string, machines: Machine[]): Problem[] {
  const byWhy = new Map<string, string[]>();
  for (const { phase, why = "it failed", node, id } of machines) {
    if (phase === "Failed") remember(byWhy, why, () => []).push(node?.metadata.name ?? id);
  }
  return [...byWhy].map(([why, names]) => ({
    severity: "error",
    reason: "MachineFailed",
    subject,
    message: sentence(`${count(names.length, "machine")} failed (${someOf(names)}): ${why}`),
  }));
}

function drainProblems(
  { node, id, pods = [], step, since = "", deadline = "" }: Drain,
  now: number,
): Problem[] {
  const blocked = pods.filter(({ state }) => state === "blocked");
  const long = now - Date.parse(since) > BLOCKED_MS;
  const urgent = Date.parse(deadline) - now < BLOCKED_MS;
  if (step !== "evicting" || blocked.length === 0 || !(long || urgent)) return [];
  const budgets = someOf([...new Set(blocked.flatMap((pod) => pod.budgets))]);
  const message = `Its drain is blocked: ${budgets} allows no eviction of ${someOf(blocked.map(({ name }) => name))}.`;
  return [
    {
      severity: urgent ? "error" : "warning",
      reason: "DrainBlocked",
      subject: `node ${node ?? id}`,
      message,
    },
  ];
}

function pendingProblems(pending: Pending[]): Problem[] {
  const stuck = pending.filter(({ verdict }) => verdict === "unplaceable");
  const pods = stuck.reduce((sum, each) => sum + each.pods.length, 0);
  if (pods === 0) return [];
  const workloads = someOf([...new Set(stuck.map(({ workload }) => workload))]);
  const message = `No group can make room for ${count(pods, "pod")} of ${workloads}.`;
  return [{ severity: "warning", reason: "PodsUnplaceable", subject: "pending pods", message }];
}

/** Errors first. */
export function findProblems(survey: Survey, drains: Drain[], pending: Pending[]): Problem[] {
  return [
    ...survey.groups.flatMap(({ group, machines }) => [
      ...groupProblems(group, survey.now),
      ...machineProblems(`group ${group.metadata.name}`, machines),
    ]),
    ...machineProblems("nodes in no group", survey.ungrouped),
    ...drains.flatMap((drain) => drainProblems(drain, survey.now)),
    ...pendingProblems(pending),
  ].sort((a, b) => Number(b.severity === "error") - Number(a.severity === "error"));
}
