import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import type { NodeVerdict } from "../planner/types.ts";
import { formatDuration } from "../runtime/time.ts";
import { reportDrain } from "./drains.ts";
import { reportMachine } from "./machines.ts";
import type { NodeExplanation } from "./model.ts";
import { whyNotSized } from "./pending.ts";
import { headOf } from "./report.ts";
import { everyMachine, type Placed, podsOf, type Survey } from "./survey.ts";
import { closed, describeStep, sentence, timestamp } from "./words.ts";

type Answer = Pick<NodeExplanation, "verdict" | "summary" | "removeAt" | "drain">;

const stays = (why: string): Answer => ({ verdict: "keep", summary: closed(`It stays: ${why}`) });

function fromVerdict(verdict: NodeVerdict, now: number): Answer {
  if (verdict.kind === "keep") return stays(verdict.why);
  if (verdict.kind === "remove")
    return { verdict: "remove", summary: `It is due to go now: ${verdict.why}.` };
  const when =
    verdict.until > now
      ? `goes in ${formatDuration(verdict.until - now)} if nothing changes`
      : "is due to go";
  return { verdict: "waiting", summary: `It ${when}: ${verdict.why}.`, removeAt: timestamp(verdict.until) };
}

function explainReady({ plans, gaps, now }: Survey, { machine, group }: Placed): Answer {
  const unknown: Answer = {
    verdict: "unknown",
    summary: "Whether it could go cannot be worked out from here.",
  };
  if (!group) {
    const hidden = gaps.some(({ source, state }) => source.includes("nodegroups") && state !== "absent");
    return hidden ? unknown : stays("it is in no NodeGroup, so nodetide never scales it down");
  }
  if (!group.status?.ledger) return stays(`its group is ${group.metadata.name}, and ${whyNotSized(group)}`);
  if (!plans) return unknown;
  const verdict = plans.down().nodes.get(machine.node?.metadata.name ?? "");
  return verdict ? fromVerdict(verdict, now) : stays(machine.why ?? "it is not in service");
}

function explainStarting({ now }: Survey, { machine: { fromPool, node, joinBy = now } }: Placed): Answer {
  const origin = fromPool ? " from the warm pool" : "";
  const step = node ? "its Node is not yet usable" : "its Node has not yet registered";
  const summary = `It is starting${origin}, and ${step}. It counts as failed in ${formatDuration(joinBy - now)}.`;
  return { verdict: "starting", summary };
}

function answerFor(survey: Survey, placed: Placed): Answer {
  const { phase, why, removal, cloudState } = placed.machine;
  switch (phase) {
    case "Warming":
      return { verdict: "pooled", summary: `It is on its way into the warm pool (${cloudState}).` };
    case "Warm":
      return {
        verdict: "pooled",
        summary: `It waits in the warm pool (${cloudState}) for the group to grow.`,
      };
    case "Launching":
    case "Joining":
      return explainStarting(survey, placed);
    case "Draining": {
      const drain = reportDrain(survey, placed);
      const summary = `${closed(`It is going: ${drain.why}`)} ${sentence(describeStep(drain))}`;
      return { verdict: "draining", summary, drain, removeAt: drain.deadline };
    }
    case "Failed":
      return {
        verdict: "failed",
        summary: closed(`It has failed${removal ? " and is being removed" : ""}: ${why}`),
      };
    case "Gone":
      return { verdict: "failed", summary: `Only its Node is left: ${why}.` };
    case "Ready":
      return explainReady(survey, placed);
  }
}

/** `name` is a Node's, or a machine's id. Undefined if there is no such thing. */
export function explainNode(survey: Survey, name: string): NodeExplanation | undefined {
  const all = everyMachine(survey);
  const placed =
    all.find(({ machine }) => machine.node?.metadata.name === name) ??
    all.find(({ machine }) => machine.id === name);
  if (!placed) return undefined;
  const machine = reportMachine(survey, placed);
  return {
    ...headOf(survey),
    kind: "node",
    name: machine.node ?? machine.id,
    ...answerFor(survey, placed),
    group: placed.group?.metadata.name,
    machine,
    pods: podsOf(survey, placed.machine)?.filter(isWorkload).map(keyOf).sort(),
  };
}
