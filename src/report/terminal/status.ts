import { PHASES } from "../../api/node-group.ts";
import { groupBy } from "../../runtime/collections.ts";
import { count, dollars, someOf } from "../../runtime/words.ts";
import { describeCost, describeSaving, describeTotalCost } from "../cost.ts";
import type { Drain, GroupReport, MachineReport, Pending, Problem, Report, Saving } from "../model.ts";
import { describeSize, describeStep, faultOf, isUnknown } from "../words.ts";
import type { Excerpt } from "./excerpt.ts";
import { indented, type Line, section, table, toned } from "./lines.ts";
import { ago, deadlineOf, drainPodTable, machineTable, refusalTable, warningLines } from "./parts.ts";
import { renewalSection } from "./renewal.ts";

/** How many of each are shown, so that a cluster of any size fits a screen or two. */
const SHOWN = {
  problems: 8,
  drains: 4,
  blockedPods: 2,
  pending: 5,
  refusals: 4,
  groups: 15,
  machines: 10,
  savings: 5,
  recent: 5,
};
/** Up to these, every machine has its row. */
const SMALL = { machines: 40, groups: 10 };

function describeCounts(machines: MachineReport[]): string {
  const counts = PHASES.flatMap((phase) => {
    const inPhase = machines.filter((machine) => machine.phase === phase);
    const cordoned = inPhase.filter((machine) => machine.cordoned).length;
    return inPhase.length > 0 ? `${inPhase.length} ${phase}${cordoned ? ` (${cordoned} cordoned)` : ""}` : [];
  });
  return counts.join(", ");
}

const isNotReady = (group: GroupReport): boolean => faultOf(group) !== undefined;

function groupLine(group: GroupReport): Line {
  const counts = describeCounts(group.machines) || (isUnknown(group) ? "machines not known" : "no machines");
  return [
    toned("bold", group.name),
    `  ${[group.cloud.toUpperCase(), describeSize(group), counts, describeCost(group)].filter(Boolean).join("; ")}`,
    ...(isNotReady(group) ? ["  ", toned("red", "not ready")] : []),
    ...(group.paused ? ["  ", toned("yellow", "paused")] : []),
  ];
}

const ungroupedTitle = ({ groups }: Report): string =>
  `Nodes in no ${groups.some(isUnknown) ? "known " : ""}group`;

const everyMachine = (report: Report, now: number): Line[][] => [
  ...report.groups.map((group) => [groupLine(group), ...indented(machineTable(group.machines, now))]),
  section(ungroupedTitle(report), machineTable(report.ungrouped, now)),
];

/** A line for each group, and a row only for a machine that is not simply Ready or Warm. */
function overview(report: Report, now: number, excerpt: Excerpt): Line[][] {
  const { groups, ungrouped } = report;
  const worstFirst = groups.toSorted(
    (a, b) => Number(isNotReady(b)) - Number(isNotReady(a)) || b.machines.length - a.machines.length,
  );
  const urgency = ({ phase, cordoned }: MachineReport): number =>
    Number(phase === "Failed") * 2 + Number(!!cordoned);
  const notable = [...groups.flatMap(({ machines }) => machines), ...ungrouped]
    .filter(({ phase, why, removeAt }) => why || removeAt || (phase !== "Ready" && phase !== "Warm"))
    .sort((a, b) => urgency(b) - urgency(a));
  return [
    [
      ...excerpt.first(worstFirst, SHOWN.groups, "group", (shown) => shown.map(groupLine)),
      ...(ungrouped.length > 0
        ? [[toned("bold", ungroupedTitle(report)), `  ${describeCounts(ungrouped)}`]]
        : []),
      [toned("dim", "--all lists every machine.")],
    ],
    section(
      "Machines of note",
      excerpt.first(notable, SHOWN.machines, "machine", (shown) => machineTable(shown, now)),
    ),
  ];
}

function machineBlocks(report: Report, now: number, excerpt: Excerpt): Line[][] {
  const { groups, ungrouped } = report;
  if (groups.length + ungrouped.length === 0) return [[["There are no NodeGroups and no Nodes."]]];
  const total = groups.reduce((sum, { machines }) => sum + machines.length, ungrouped.length);
  const small = total <= SMALL.machines && groups.length <= SMALL.groups;
  return small || excerpt.all ? everyMachine(report, now) : overview(report, now, excerpt);
}

/** One cause, such as a missing credential, can fail every group. */
function problemLines(problems: Problem[], excerpt: Excerpt): Line[] {
  const alike = groupBy(problems, ({ subject, message }) => (excerpt.all ? subject + message : message));
  const rows = [...alike.values()].map((same) => {
    const [{ severity, message }] = same;
    const subjects = same.map(({ subject }) => subject);
    return [toned(severity === "error" ? "red" : "yellow", severity), someOf(subjects, 2), message];
  });
  return excerpt.first(rows, SHOWN.problems, "problem", table);
}

function drainLines(drain: Drain, now: number, excerpt: Excerpt): Line[] {
  const blocked = drain.pods?.filter(({ state }) => state === "blocked") ?? [];
  return [
    [drain.node ?? drain.id, "  ", deadlineOf(drain, now), `  ${drain.why}; ${describeStep(drain)}`],
    ...indented(excerpt.first(blocked, SHOWN.blockedPods, "blocked pod", drainPodTable)),
  ];
}

const pendingLines = (
  { workload, pods, since, verdict, why, groups }: Pending,
  now: number,
  excerpt: Excerpt,
): Line[] => [
  [
    `${workload}  ${count(pods.length, "pod")}, ${ago(since, now)}  `,
    verdict === "unplaceable" ? toned("yellow", why) : why,
  ],
  ...indented(refusalTable(groups, SHOWN.refusals, excerpt)),
];

const savingLines = (savings: Saving[]): Line[] =>
  table(
    savings.map((saving) => [
      saving.step === "rollingBack" ? "rolling back" : saving.step,
      saving.step === "rollingBack" ? "" : toned("green", `saves ${dollars(saving.hourlySaving)}/h`),
      saving.podsMoved === undefined ? "" : `moves ${count(saving.podsMoved, "pod")}`,
      describeSaving(saving),
    ]),
  );

/** Anything wrong comes first. */
export function statusBlocks(report: Report, excerpt: Excerpt): Line[][] {
  const { problems, drains, pending, timeline } = report;
  const now = Date.parse(report.at);
  const { warnings, notes } = warningLines(report.gaps);
  const cost = describeTotalCost(report.groups);
  const recentRows = timeline
    .slice(0, SHOWN.recent)
    .map(({ at, subject, message }) => [toned("dim", `${ago(at, now)} ago`), subject, message]);
  return excerpt.clip([
    warnings,
    section("Problems", problemLines(problems, excerpt)),
    renewalSection(report.groups, now, excerpt),
    section(
      "Drains",
      excerpt.first(drains, SHOWN.drains, "drain", (shown) =>
        shown.flatMap((drain) => drainLines(drain, now, excerpt)),
      ),
    ),
    section(
      "Pending pods",
      excerpt.first(pending, SHOWN.pending, "workload", (shown) =>
        shown.flatMap((each) => pendingLines(each, now, excerpt)),
      ),
    ),
    ...machineBlocks(report, now, excerpt),
    section("Cost", [
      ...(cost ? [[cost]] : []),
      ...excerpt.first(report.savings, SHOWN.savings, "command", savingLines),
    ]),
    section("Recently", table(recentRows)),
    notes,
  ]);
}
