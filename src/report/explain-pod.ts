import { keyOf, type Pod } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { isUnschedulable } from "../planner/demand.ts";
import type { PodVerdict } from "../planner/types.ts";
import { formatDuration } from "../runtime/time.ts";
import { reportMachine } from "./machines.ts";
import type { PodExplanation } from "./model.ts";
import { outlookOf } from "./pending.ts";
import { headOf } from "./report.ts";
import { everyMachine, type Survey } from "./survey.ts";
import { sentence } from "./words.ts";

type Answer = Pick<PodExplanation, "verdict" | "summary"> & Partial<PodExplanation>;

function whyNotRunning({ status }: Pod): string | undefined {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const reason = containers.find(({ state }) => state?.waiting?.reason)?.state?.waiting?.reason;
  return reason ?? (status?.phase === "Pending" ? "it has not started" : undefined);
}

function explainBound(survey: Survey, pod: Pod, node: string): Answer {
  const placed = everyMachine(survey).find(({ machine }) => machine.node?.metadata.name === node);
  const machine = placed && reportMachine(survey, placed);
  const held = whyNotRunning(pod);
  const own = held
    ? `It has a node, ${node}, but does not run (${held}). More machines would not help.`
    : `It is not pending: it runs on ${node}.`;
  const ofNode = machine && machine.phase !== "Ready" ? ` That node is ${machine.phase}` : "";
  const summary = sentence(own + ofNode + (ofNode && machine?.why ? `: ${machine.why}` : ""));
  return { verdict: "scheduled", summary, node, group: placed?.group?.metadata.name, machine };
}

function explainUpcoming(survey: Survey, { group, machine: id }: PodVerdict & { kind: "upcoming" }): Answer {
  const placed = everyMachine(survey).find(
    (one) => one.group?.metadata.name === group && one.machine.id === id,
  );
  const answer = { verdict: "upcoming", group } as const;
  const asks = survey.dryRun ? "would ask" : "has asked";
  if (!placed) return { ...answer, summary: `${group} ${asks} the cloud for a machine that will hold it.` };
  const machine = reportMachine(survey, placed);
  const start = machine.fromPool ? "from the warm pool" : "from a cold start";
  const age = machine.since ? `, ${formatDuration(survey.now - Date.parse(machine.since))} so far` : "";
  return { ...answer, machine, summary: `${id} is on its way in ${group}: ${machine.phase} ${start}${age}.` };
}

function explainUnschedulable(survey: Survey, pod: Pod): Answer {
  const plan = survey.plans?.up();
  const result = plan?.pods.get(keyOf(pod));
  if (result?.kind === "upcoming") return explainUpcoming(survey, result);
  const { why, ...outlook } = outlookOf(survey, result);
  if (result?.kind === "fits") {
    return {
      ...outlook,
      node: result.node,
      summary: `It fits ${result.node}, and waits for the scheduler.`,
    };
  }
  if (result?.kind === "grow") return { ...outlook, group: result.group, summary: `${why}.` };
  return { ...outlook, summary: sentence(why) };
}

function answerFor(survey: Survey, pod: Pod): Answer {
  const { nodeName, schedulerName = "default-scheduler" } = pod.spec ?? {};
  if (isFinished(pod)) {
    return {
      verdict: "finished",
      node: nodeName,
      summary: `It has ended (${pod.status?.phase}), and needs no node.`,
    };
  }
  if (nodeName) return explainBound(survey, pod, nodeName);
  if (isUnschedulable(pod)) return explainUnschedulable(survey, pod);
  const summary = `Its scheduler, ${schedulerName}, has not yet found it unschedulable, so no group grows for it. If this lasts, check that the scheduler runs.`;
  return { verdict: "unscheduled", summary };
}

/** Give it the whole pod: a trimmed one has lost the scheduler's and the kubelet's messages. */
export function explainPod(survey: Survey, pod: Pod): PodExplanation {
  const refusal = pod.status?.conditions?.find((one) => one.type === "PodScheduled" && one.status !== "True");
  const head = { ...headOf(survey), kind: "pod", name: keyOf(pod) } as const;
  return { ...head, groups: [], ...answerFor(survey, pod), scheduler: refusal?.message };
}
