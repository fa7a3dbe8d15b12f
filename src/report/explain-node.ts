import { CONDITIONS, failing } from "../api/conditions.ts";
import { isSized } from "../api/node-group.ts";
import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { type ConsolidationPlan, commandsOf, describeConsolidation } from "../planner/consolidation.ts";
import { isStartupTaint } from "../planner/template.ts";
import type { NodeResult } from "../planner/types.ts";
import { formatDuration } from "../runtime/time.ts";
import { reportDrain } from "./drains.ts";
import { type Answer, withRenewal } from "./explain-renewal.ts";
import { reportCost } from "./groups.ts";
import { reportMachine } from "./machines.ts";
import type { NodeExplanation } from "./model.ts";
import { whyNotSized } from "./pending.ts";
import { headOf } from "./report.ts";
import {
  type ClusterState,
  findMachine,
  isUnread,
  machinesOf,
  type Placed,
  podsOf,
  unreadGroups,
} from "./state.ts";
import { closed, describeStep, sentence, someGroups, timestamp } from "./words.ts";

const stays = (why: string): Answer => ({ verdict: "keep", summary: closed(`It stays: ${why}`) });

function fromResult(result: NodeResult, { now, acting }: ClusterState): Answer {
  if (result.kind === "keep") return stays(result.why);
  const due = acting ? "is due to go" : "would go";
  if (result.kind === "remove") return { verdict: "remove", summary: `It ${due} now: ${result.why}.` };
  const left = result.until - now;
  const when =
    left > 0 ? `${acting ? "goes" : "would go"} in ${formatDuration(left)} if nothing changes` : due;
  return { verdict: "waiting", summary: `It ${when}: ${result.why}.`, removeAt: timestamp(result.until) };
}

function fromConsolidation(plan: ConsolidationPlan, node: string, { acting }: ClusterState): Answer {
  const { promising, blocked } = plan;
  const command = commandsOf(plan).find(({ remove }) => remove.includes(node));
  if (!command) {
    const why = promising.has(node)
      ? "other nodes are replaced first"
      : "no way was found to run its pods for enough less";
    return stays(blocked.get(node) ?? why);
  }
  const when = `${acting ? "goes" : "would go"} once this has held for scaleDownAfter`;
  return { verdict: "waiting", summary: `It ${when}: ${describeConsolidation(command)}.` };
}

const unknown = (because = ""): Answer => ({
  verdict: "unknown",
  summary: `Whether it could go cannot be worked out from here${because}.`,
});

function explainUngrouped(cluster: ClusterState, { why, cordoned }: Machine): Answer {
  if (cluster.warnings.some(({ source, state }) => source.includes("nodegroups") && state !== "absent"))
    return unknown();
  const unread = unreadGroups(cluster);
  if (unread.length > 0)
    return unknown(`: it may be in ${someGroups(unread)}, whose status no controller has written`);
  return stays((!cordoned && why) || "it is in no NodeGroup, so nodetide does not scale it down");
}

function explainReady(cluster: ClusterState, { machine, group }: Placed): Answer {
  if (!group) return explainUngrouped(cluster, machine);
  if (machine.removal) return { verdict: "waiting", summary: closed(`It is to be replaced: ${machine.why}`) };
  if (isSized(group) && isUnread(group)) return unknown(": no controller has written its group's status");
  if (!group.status?.ledger) return stays(`its group is ${group.metadata.name}, and ${whyNotSized(group)}`);
  const sized = failing(group, CONDITIONS.sized);
  if (sized?.reason === "CannotShrink")
    return { verdict: "keep", summary: `It stays for now. ${sized.message}` };
  if (!cluster.plans) return unknown();
  const result = cluster.plans.down().nodes.get(machine.node?.metadata.name ?? "");
  const replaces = result?.kind === "keep" && group.spec.autoscaling?.consolidation === "Replace";
  const plan = replaces ? cluster.plans.consolidation?.() : undefined;
  if (plan) return fromConsolidation(plan, nameOf(machine), cluster);
  return result ? fromResult(result, cluster) : stays(machine.why ?? "it is not in service");
}

function explainFailed({ failure, removal, why }: Machine): Answer {
  if (failure === "unmatched") return { verdict: "failed", summary: closed(`It is left alone: ${why}`) };
  return {
    verdict: "failed",
    summary: closed(`It has failed${removal ? " and is being removed" : ""}: ${why}`),
  };
}

function explainStarting(
  { now }: ClusterState,
  { machine: { fromPool, node, joinBy = now } }: Placed,
): Answer {
  const origin = fromPool ? " from the warm pool" : "";
  const taint = node?.spec?.taints?.find(isStartupTaint);
  const lack = taint ? `still has the taint ${taint.key}` : "is not yet usable";
  const step = `its Node ${node ? lack : "has not yet registered"}`;
  const limit = joinBy > now ? ` It counts as failed in ${formatDuration(joinBy - now)}.` : "";
  return { verdict: "starting", summary: `It is starting${origin}, and ${step}.${limit}` };
}

function answerFor(cluster: ClusterState, placed: Placed): Answer {
  const { phase, why, cloudState } = placed.machine;
  switch (phase) {
    case "Warming":
      return {
        verdict: "pooled",
        summary: `It is ${why ?? "on its way into the warm pool"} (${cloudState}).`,
      };
    case "Warm":
      return {
        verdict: "pooled",
        summary: `It waits in the warm pool (${cloudState}) for the group to grow.`,
      };
    case "Launching":
    case "Joining":
      return explainStarting(cluster, placed);
    case "Draining": {
      const drain = reportDrain(cluster, placed);
      const summary = `${closed(`It is going: ${drain.why}`)} ${sentence(describeStep(drain))}`;
      return { verdict: "draining", summary, drain, removeAt: drain.deadline };
    }
    case "Failed":
      return explainFailed(placed.machine);
    case "Gone":
      return { verdict: "failed", summary: `Only its Node is left: ${why}.` };
    case "Ready":
      return explainReady(cluster, placed);
  }
}

function costOfGroup(cluster: ClusterState, { group }: Placed): NodeExplanation["cost"] {
  if (group?.status?.hourlyCost === undefined) return undefined;
  const machines = machinesOf(cluster, group).map((machine) => reportMachine(cluster, { machine, group }));
  return reportCost(cluster, group, machines);
}

/** `name` is a Node's, or a machine's id. Undefined if there is no such thing. */
export function explainNode(cluster: ClusterState, name: string): NodeExplanation | undefined {
  const placed = findMachine(cluster, name);
  if (!placed) return undefined;
  const machine = reportMachine(cluster, placed);
  return {
    ...headOf(cluster),
    kind: "node",
    name: machine.node ?? machine.id,
    ...withRenewal(cluster, placed, answerFor(cluster, placed)),
    group: placed.group?.metadata.name,
    machine,
    cost: costOfGroup(cluster, placed),
    pods: podsOf(cluster, placed.machine)?.filter(isWorkload).map(keyOf).sort(),
  };
}
