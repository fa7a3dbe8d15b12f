import { reportDrains } from "./drains.ts";
import { reportGroup } from "./groups.ts";
import { compareMachines, reportMachine } from "./machines.ts";
import { REPORT_VERSION, type Report } from "./model.ts";
import { reportPending } from "./pending.ts";
import { findProblems } from "./problems.ts";
import { reportSavings } from "./savings.ts";
import type { ClusterState } from "./state.ts";
import { reportTimeline } from "./timeline.ts";

export const headOf = ({ now, warnings }: ClusterState): Pick<Report, "version" | "at" | "gaps"> => ({
  version: REPORT_VERSION,
  at: new Date(now).toISOString(),
  gaps: warnings,
});

/** Pass a `previous` timeline to carry it on. */
export function buildReport(cluster: ClusterState, previous?: Pick<Report, "timeline">): Report {
  const drains = reportDrains(cluster);
  const pending = reportPending(cluster);
  return {
    ...headOf(cluster),
    problems: findProblems(cluster, drains, pending),
    groups: cluster.groups.map(({ group, machines }) => reportGroup(cluster, group, machines)),
    ungrouped: cluster.ungrouped.map((machine) => reportMachine(cluster, { machine })).sort(compareMachines),
    drains,
    savings: reportSavings(cluster),
    pending,
    timeline: reportTimeline(cluster, previous?.timeline ?? []),
  };
}
