import type { NodeExplanation, PodExplanation } from "../model.ts";
import { indented, type Line, section, toned } from "./lines.ts";
import { deadlineOf, drainPodTable, gapLines, machineTable, refusalTable } from "./parts.ts";

const podBlocks = ({ groups, scheduler }: PodExplanation): Line[][] => [
  section("Why each group cannot help", refusalTable(groups)),
  section("The scheduler says", scheduler ? [[scheduler]] : []),
];

function nodeBlocks({ drain, pods = [] }: NodeExplanation, now: number): Line[][] {
  if (drain) return [section("Drain", [[deadlineOf(drain, now)], ...drainPodTable(drain.pods)])];
  return [
    section(
      "Pods",
      pods.map((name) => [name]),
    ),
  ];
}

export function explanationBlocks(explanation: PodExplanation | NodeExplanation): Line[][] {
  const { kind, name, group, summary, machine } = explanation;
  const now = Date.parse(explanation.at);
  const { warnings, notes } = gapLines(explanation.gaps);
  const title = kind === "pod" ? `Pod ${name}` : `Node ${name}${group ? `, in ${group}` : ""}`;
  return [
    warnings,
    [[toned("bold", title)], ...indented([[summary]])],
    indented(machineTable(machine ? [machine] : [], now)),
    ...(explanation.kind === "pod" ? podBlocks(explanation) : nodeBlocks(explanation, now)),
    notes,
  ];
}
