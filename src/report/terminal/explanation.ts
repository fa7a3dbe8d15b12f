import { describeBasis, describeCost, unrequestedPercentOf } from "../cost.ts";
import type { NodeExplanation, PodExplanation } from "../model.ts";
import type { Excerpt } from "./excerpt.ts";
import { indented, type Line, section, toned } from "./lines.ts";
import { deadlineOf, drainPodTable, machineTable, refusalTable, warningLines } from "./parts.ts";

const SHOWN = 15;

const podBlocks = ({ verdict, groups, scheduler }: PodExplanation, excerpt: Excerpt): Line[][] => [
  section(
    verdict === "unknown" ? "Groups" : "Why each group cannot help",
    refusalTable(groups, SHOWN, excerpt),
  ),
  section("The scheduler says", scheduler ? [[scheduler]] : []),
];

function nodeBlocks({ drain, pods = [] }: NodeExplanation, now: number, excerpt: Excerpt): Line[][] {
  if (!drain)
    return [
      section(
        "Pods",
        excerpt.first(pods, SHOWN, "pod", (shown) => shown.map((name) => [name])),
      ),
    ];
  return [
    section("Drain", [
      [deadlineOf(drain, now)],
      ...excerpt.first(drain.pods ?? [], SHOWN, "pod", drainPodTable),
    ]),
  ];
}

function costLines(explanation: PodExplanation | NodeExplanation): Line[] {
  if (explanation.kind === "pod" || !explanation.machine.hourlyCost) return [];
  const { machine, cost = {}, group = "" } = explanation;
  const { hourlyCost, cpuPercent } = machine;
  const unrequestedPercent =
    cpuPercent === undefined ? undefined : unrequestedPercentOf(hourlyCost, [machine]);
  return [
    [`This machine: ${describeCost({ hourlyCost, unrequestedPercent })}, ${describeBasis(cost.ownPrices)}.`],
    ...(cost.hourlyCost ? [[`All of ${group}: ${describeCost(cost)}.`]] : []),
  ];
}

export function explanationBlocks(explanation: PodExplanation | NodeExplanation, excerpt: Excerpt): Line[][] {
  const { kind, name, group, summary, machine } = explanation;
  const now = Date.parse(explanation.at);
  const { warnings, notes } = warningLines(explanation.gaps);
  const title = kind === "pod" ? `Pod ${name}` : `Node ${name}${group ? `, in ${group}` : ""}`;
  return excerpt.clip([
    warnings,
    [[toned("bold", title)], ...indented([[summary]])],
    indented(machineTable(machine ? [machine] : [], now)),
    section("Cost", costLines(explanation)),
    ...(explanation.kind === "pod" ? podBlocks(explanation, excerpt) : nodeBlocks(explanation, now, excerpt)),
    notes,
  ]);
}
