import { keyOf, type Pod } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { isUnschedulable } from "../planner/demand.ts";
import type { PodResult } from "../planner/types.ts";
import { formatDuration } from "../runtime/time.ts";
import { reportMachine } from "./machines.ts";
import type { PodExplanation } from "./model.ts";
import { doubtAbout, forecastOf } from "./pending.ts";
import { headOf } from "./report.ts";
import { type ClusterState, everyMachine } from "./state.ts";
import { closed, sentence } from "./words.ts";

type Answer = Pick<PodExplanation, "verdict" | "summary"> & Partial<PodExplanation>;

function whyNotRunning({ status }: Pod): string | undefined {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const reason = containers.find(({ state }) => state?.waiting?.reason)?.state?.waiting?.reason;
  return reason ?? (status?.phase === "Pending" ? "it has not started" : undefined);
}

function explainBound(cluster: ClusterState, pod: Pod, node: string): Answer {
  const placed = everyMachine(cluster).find(({ machine }) => machine.node?.metadata.name === node);
  const machine = placed && reportMachine(cluster, placed);
  const why = whyNotRunning(pod);
  const own = why
    ? `It has a node, ${node}, but does not run (${why}). More machines would not help.`
    : `It is not pending: it runs on ${node}.`;
  const ofNode = machine && machine.phase !== "Ready" ? ` That node is ${machine.phase}` : "";
  const summary = sentence(own + ofNode + (ofNode && machine?.why ? `: ${machine.why}` : ""));
  return { verdict: "scheduled", summary, node, group: placed?.group?.metadata.name, machine };
}

function explainUpcoming(
  cluster: ClusterState,
  { group, machine: id }: PodResult & { kind: "upcoming" },
): Answer {
  const placed = everyMachine(cluster).find(
    (one) => one.group?.metadata.name === group && one.machine.id === id,
  );
  const answer = { verdict: "upcoming", group } as const;
  const asks = cluster.dryRun ? "would ask" : "has asked";
  const doubt = doubtAbout(cluster, group);
  if (!placed)
    return {
      ...answer,
      summary: closed(`${group} ${asks} the cloud for a machine that will hold it${doubt}`),
    };
  const machine = reportMachine(cluster, placed);
  const start = machine.fromPool ? "from the warm pool" : "from a cold start";
  const age = machine.since ? `, ${formatDuration(cluster.now - Date.parse(machine.since))} so far` : "";
  return {
    ...answer,
    machine,
    summary: closed(`${id} is on its way in ${group}: ${machine.phase} ${start}${age}${doubt}`),
  };
}

function explainUnschedulable(cluster: ClusterState, pod: Pod): Answer {
  const plan = cluster.plans?.up();
  const result = plan?.pods.get(keyOf(pod));
  if (result?.kind === "upcoming") return explainUpcoming(cluster, result);
  const { why, ...forecast } = forecastOf(cluster, result);
  if (result?.kind === "fits") {
    return {
      ...forecast,
      node: result.node,
      summary: `It fits ${result.node}, and waits for the scheduler.`,
    };
  }
  if (result?.kind === "grow") return { ...forecast, group: result.group, summary: closed(why) };
  return { ...forecast, summary: sentence(why) };
}

function answerFor(cluster: ClusterState, pod: Pod): Answer {
  const { nodeName, schedulerName = "default-scheduler" } = pod.spec ?? {};
  if (isFinished(pod)) {
    return {
      verdict: "finished",
      node: nodeName,
      summary: `It has ended (${pod.status?.phase}), and needs no node.`,
    };
  }
  if (nodeName) return explainBound(cluster, pod, nodeName);
  if (isUnschedulable(pod)) return explainUnschedulable(cluster, pod);
  const summary = `Its scheduler, ${schedulerName}, has not yet found it unschedulable, so no group grows for it. If this lasts, check that the scheduler runs.`;
  return { verdict: "unscheduled", summary };
}

/** Give it the whole pod: a trimmed one has lost the scheduler's and the kubelet's messages. */
export function explainPod(cluster: ClusterState, pod: Pod): PodExplanation {
  const refusal = pod.status?.conditions?.find((one) => one.type === "PodScheduled" && one.status !== "True");
  const head = { ...headOf(cluster), kind: "pod", name: keyOf(pod) } as const;
  return { ...head, groups: [], ...answerFor(cluster, pod), scheduler: refusal?.message };
}
