import { cloudOf, declaredTags, declaresWarmPool, type NodeGroup, PHASES } from "../api/node-group.ts";
import { isPooled, type Machine } from "../inventory/inventory.ts";
import { describeRaised, scheduledAt } from "../ledger/schedules.ts";
import { SECOND } from "../runtime/time.ts";
import { unrequestedPercentOf } from "./cost.ts";
import { compareMachines, reportMachine } from "./machines.ts";
import type { GroupReport, MachineReport } from "./model.ts";
import { reportRenewal } from "./renewal.ts";
import type { ClusterState } from "./state.ts";

function sizingOf({ spec }: NodeGroup): GroupReport["sizing"] {
  return spec.autoscaling?.engine ?? (spec.replicas === undefined ? "None" : "Fixed");
}

export function reportCost(
  { pods }: ClusterState,
  { status }: NodeGroup,
  machines: MachineReport[],
): Pick<GroupReport, "hourlyCost" | "unrequestedPercent" | "ownPrices"> {
  if (status?.hourlyCost === undefined) return {};
  const hourlyCost = Number(status.hourlyCost);
  return {
    hourlyCost,
    unrequestedPercent: pods && unrequestedPercentOf(hourlyCost, machines),
    ownPrices: status.prices?.overrides !== undefined,
  };
}

export function reportGroup(cluster: ClusterState, group: NodeGroup, machines: Machine[]): GroupReport {
  const { metadata, spec, status = {} } = group;
  const counts = PHASES.map((phase) => [phase, machines.filter((one) => one.phase === phase).length]);
  const reports = machines.map((machine) => reportMachine(cluster, { machine, group })).sort(compareMachines);
  return {
    name: metadata.name,
    cloud: cloudOf(group),
    cloudGroup: status.cloudGroup,
    sizing: sizingOf(group),
    paused: spec.paused === true,
    targetSize: status.targetSize,
    minSize: status.minSize,
    maxSize: status.maxSize,
    scheduled: describeRaised(scheduledAt(spec, cluster.now)).join(", ") || undefined,
    ...reportCost(cluster, group, reports),
    hasWarmPool: declaresWarmPool(group) || machines.some(isPooled),
    tags: declaredTags(group),
    conditions: (status.conditions ?? []).map(({ type, status, reason, message, lastTransitionTime }) => ({
      type,
      ok: status === "True",
      reason,
      message,
      since: lastTransitionTime,
    })),
    counts: Object.fromEntries(counts),
    machines: reports,
    joins: (status.joins ?? []).map(({ id, at, ms, warm }) => ({
      id,
      at: new Date(at).toISOString(),
      seconds: ms / SECOND,
      warm,
    })),
    renewal: reportRenewal(group, machines, cluster.now),
  };
}
