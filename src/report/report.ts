import { reportDrains } from "./drains.ts";
import { reportGroup } from "./groups.ts";
import { compareMachines, reportMachine } from "./machines.ts";
import { REPORT_VERSION, type Report } from "./model.ts";
import { reportPending } from "./pending.ts";
import { findProblems } from "./problems.ts";
import type { Survey } from "./survey.ts";
import { reportTimeline } from "./timeline.ts";

export const headOf = ({ now, warnings }: Survey): Pick<Report, "version" | "at" | "gaps"> => ({
  version: REPORT_VERSION,
  at: new Date(now).toISOString(),
  gaps: warnings,
});

/** Pass the `previous` report to carry its timeline on. */
export function buildReport(survey: Survey, previous?: Report): Report {
  const drains = reportDrains(survey);
  const pending = reportPending(survey);
  return {
    ...headOf(survey),
    problems: findProblems(survey, drains, pending),
    groups: survey.groups.map(({ group, machines }) => reportGroup(survey, group, machines)),
    ungrouped: survey.ungrouped.map((machine) => reportMachine(survey, { machine })).sort(compareMachines),
    drains,
    pending,
    timeline: reportTimeline(survey, previous?.timeline ?? []),
  };
}
