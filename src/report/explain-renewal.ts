// Why and when a node will be replaced.

import type { DueMachine, NodeGroup } from "../api/node-group.ts";
import { healthProblemOf } from "../api/node-health.ts";
import { closureOf } from "../disruption/budget.ts";
import { maxAgeAt } from "../disruption/methods/max-age.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { isUnsent } from "../ledger/ledger.ts";
import { formatDuration, parseDuration } from "../runtime/time.ts";
import { count } from "../runtime/words.ts";
import type { NodeExplanation } from "./model.ts";
import { dueEntryOf, reportReplacement, whyDue } from "./renewal.ts";
import { type ClusterState, machinesOf, type Placed } from "./state.ts";
import { closed, sentence, timestamp } from "./words.ts";

export type Answer = Pick<
  NodeExplanation,
  "verdict" | "summary" | "removeAt" | "drain" | "replacement" | "due" | "maxAgeAt"
>;

/** `usual` is what would be said of the node if renewal did not exist. */
interface Subject {
  cluster: ClusterState;
  group: NodeGroup;
  machine: Machine;
  usual: Answer;
}

const extended = (answer: Answer, more: string): Answer => ({
  ...answer,
  summary: `${answer.summary} ${more}`,
});

function beingReplaced({ cluster, group, machine, usual }: Subject): Answer | undefined {
  const replacement = reportReplacement(machine, machinesOf(cluster, group));
  if (!replacement) return undefined;
  const { why, step, progress, canary, soakEndsAt } = replacement;
  if (step === "draining" || step === "terminating" || usual.verdict === "failed")
    return { ...usual, replacement };
  const left = Date.parse(soakEndsAt ?? "") - cluster.now;
  const summary = [
    `It is being replaced: ${closed(why)}`,
    step === "soaking" ? `It is ${progress}.` : `No pod has moved yet (${progress}).`,
    left > 0 && `That is in ${formatDuration(left)}.`,
    canary && "If the canary fails, this node stays in service.",
  ];
  return {
    verdict: step === "soaking" ? "draining" : "waiting",
    summary: summary.filter(Boolean).join(" "),
    removeAt: soakEndsAt,
    replacement,
  };
}

function replacing({ cluster, group, machine, usual }: Subject): Answer | undefined {
  const old = machinesOf(cluster, group).find(
    ({ removal }) => removal?.replacement === machine.id && isUnsent(removal),
  );
  if (!old?.removal || machine.removal) return undefined;
  const { soakMs } = old.removal;
  const role =
    soakMs === undefined
      ? `It was launched to replace ${nameOf(old)}.`
      : `It is the canary of the group's new template, and replaces ${nameOf(old)}. The roll goes on once it and its pods have been healthy for ${formatDuration(soakMs)}; otherwise it is removed, and the roll halts.`;
  return machine.phase === "Ready" ? { verdict: "keep", summary: role } : extended(usual, role);
}

function describeWait({ status }: NodeGroup, due: DueMachine): string {
  const { state, waitsFor } = due;
  if (state === "Blocked" || state === "Halted") return `It stays because ${closed(waitsFor)}`;
  const ahead = status?.due?.filter((one) => one.state === state).indexOf(due) ?? 0;
  const place = ahead > 0 ? `It is in line behind ${count(ahead, "other node")}.` : "It is next in line.";
  return `${place} ${sentence(waitsFor)}`;
}

function dueNow({ cluster, group, machine, usual }: Subject): Answer | undefined {
  const due = dueEntryOf(group, machine);
  const why = due?.why ?? whyDue(machine, group, cluster.now);
  if (!why || machine.phase !== "Ready") return undefined;
  const summary = `It is due to be replaced: ${closed(why)}${due ? ` ${describeWait(group, due)}` : ""}`;
  // A scale-down may well come first.
  if (usual.verdict === "remove" || usual.verdict === "waiting") return { ...extended(usual, summary), due };
  const kept = due?.state === "Blocked" || due?.state === "Halted";
  return { verdict: kept ? "keep" : "waiting", summary, due };
}

function describeSickness({ cluster, group, machine: { node } }: Subject): string | undefined {
  const after = parseDuration(group.spec.renewal?.unhealthyAfter ?? "");
  const problem = node && healthProblemOf(node);
  if (after === undefined || !problem) return undefined;
  const left = formatDuration(problem.since + after - cluster.now);
  return `It has ${problem.text}, and is due to be replaced in ${left} if that holds.`;
}

function describeAge({ cluster, group, machine }: Subject): string | undefined {
  const at = maxAgeAt(machine, group);
  if (at === undefined) return undefined;
  const closure = group.spec.disruption?.windows?.length ? closureOf(group, at) : undefined;
  const then = closure?.reason === "OutsideWindow" ? `, when ${closure.why}` : "";
  return `It reaches renewal.maxAge, and is due to be replaced, in ${formatDuration(at - cluster.now)}${then}.`;
}

function dueLater(subject: Subject): Answer {
  const { group, machine, usual } = subject;
  if (machine.phase !== "Ready" || machine.removal) return usual;
  const unheeded = machine.outdated && group.spec.renewal?.outdated === false;
  return [
    unheeded ? "It is outdated, but renewal.outdated is false." : undefined,
    describeSickness(subject),
    describeAge(subject),
  ].reduce((answer, more) => (more ? extended(answer, more) : answer), usual);
}

/** Replaces or extends the `usual` answer, where the group's renewal bears on the node. */
export function withRenewal(cluster: ClusterState, { machine, group }: Placed, usual: Answer): Answer {
  if (!group?.status?.ledger) return usual;
  const subject = { cluster, group, machine, usual };
  const answer = beingReplaced(subject) ?? replacing(subject) ?? dueNow(subject) ?? dueLater(subject);
  return { ...answer, maxAgeAt: timestamp(maxAgeAt(machine, group)) };
}
