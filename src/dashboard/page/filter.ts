import type { MachineReport, Report } from "../../report/model.ts";

type Text = string | undefined;

/** The report, narrowed to what has every word of `query`. Problems always stay. */
export function filtered(report: Report, query: string): Report {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return report;
  const has = (...texts: Text[]): boolean => {
    const text = texts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const machinesOf = (machines: MachineReport[], group?: string): MachineReport[] =>
    machines.filter((one) =>
      has(group, one.id, one.node, one.phase, one.zone, one.instanceType, one.lifecycle),
    );
  return {
    ...report,
    groups: report.groups
      .map((group) => ({ ...group, machines: machinesOf(group.machines, group.name) }))
      .filter(({ name, machines }) => machines.length > 0 || has(name)),
    ungrouped: machinesOf(report.ungrouped),
    drains: report.drains.filter(({ id, node, group, pods = [] }) =>
      has("draining", id, node, group, ...pods.map(({ name }) => name)),
    ),
    pending: report.pending.filter(({ pods, why }) => has("pending", why, pods.join(" "))),
    timeline: report.timeline.filter(({ subject, reason, message }) => has(subject, reason, message)),
  };
}
