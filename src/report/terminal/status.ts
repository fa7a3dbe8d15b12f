import { PHASES } from "../../api/node-group.ts";
import type { Drain, GroupReport, Pending, Report } from "../model.ts";
import { count, describeSize, describeStep } from "../words.ts";
import { indented, type Line, section, table, toned } from "./lines.ts";
import { ago, deadlineOf, drainPodTable, gapLines, machineTable, refusalTable } from "./parts.ts";

const RECENT = 5;

function groupLines(group: GroupReport, now: number): Line[] {
  const counts = PHASES.filter((phase) => group.counts[phase] > 0).map(
    (phase) => `${group.counts[phase]} ${phase}`,
  );
  const facts = [group.cloud.toUpperCase(), describeSize(group), counts.join(", ") || "no machines"];
  const paused = group.paused ? ["  ", toned("yellow", "paused")] : [];
  return [
    [toned("bold", group.name), `  ${facts.join("; ")}`, ...paused],
    ...indented(machineTable(group.machines, now)),
  ];
}

const drainLines = (drain: Drain, now: number): Line[] => [
  [drain.node ?? drain.id, "  ", deadlineOf(drain, now), `  ${drain.why}; ${describeStep(drain)}`],
  ...indented(drainPodTable(drain.pods?.filter(({ state }) => state === "blocked"))),
];

const pendingLines = ({ workload, pods, since, verdict, why, groups }: Pending, now: number): Line[] => [
  [
    `${workload}  ${count(pods.length, "pod")}, ${ago(since, now)}  `,
    verdict === "unplaceable" ? toned("yellow", why) : why,
  ],
  ...indented(refusalTable(groups)),
];

/** Anything wrong comes first. */
export function statusBlocks(report: Report): Line[][] {
  const { problems, drains, pending, groups, ungrouped, timeline } = report;
  const now = Date.parse(report.at);
  const { warnings, notes } = gapLines(report.gaps);
  const problemRows = problems.map(({ severity, subject, message }) => [
    toned(severity === "error" ? "red" : "yellow", severity),
    subject,
    message,
  ]);
  const recentRows = timeline
    .slice(0, RECENT)
    .map(({ at, subject, message }) => [toned("dim", `${ago(at, now)} ago`), subject, message]);
  return [
    warnings,
    section("Problems", table(problemRows)),
    section(
      "Drains",
      drains.flatMap((drain) => drainLines(drain, now)),
    ),
    section(
      "Pending pods",
      pending.flatMap((each) => pendingLines(each, now)),
    ),
    ...groups.map((group) => groupLines(group, now)),
    section("Nodes in no group", machineTable(ungrouped, now)),
    groups.length + ungrouped.length === 0 ? [["There are no NodeGroups and no Nodes."]] : [],
    section("Recently", table(recentRows)),
    notes,
  ];
}
