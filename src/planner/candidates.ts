import { keyOf, type Pod } from "../api/objects.ts";
import { zoneOf } from "../api/well-known-labels.ts";
import { type Bin, type PodInfo, workloadsOn } from "./bin.ts";
import { type Blocker, findBlocker, whyNodeIsKept } from "./blockers.ts";
import { type Budgets, isRecovering } from "./budgets.ts";
import { isExpendable, needsRoom, whyUnmodelled } from "./demand.ts";
import type { GroupInfo } from "./group-info.ts";
import { comparePods } from "./order.ts";
import { isCostly, resourceName, take } from "./resources.ts";
import type { Snapshot } from "./types.ts";

/** A node with no blocker, whose removal has yet to be simulated. */
export interface Candidate {
  bin: Bin;
  groupInfo: GroupInfo;
  zone: string;
  /** Its workload pods. */
  pods: Pod[];
  /** Those that must be shown to fit elsewhere. */
  movers: PodInfo[];
  utilization: number;
  since: number;
}

export interface Screening {
  snapshot: Snapshot;
  budgets: Budgets;
  unneededSince: ReadonlyMap<string, number>;
  /** A replacement can be worth it however full the node is. */
  anyUtilization?: boolean;
}

export const FILLED = "pods have just been moved to it, and nothing has changed since";

/** In a cluster too large for one command, pods also land on nodes that it leaves partly empty, which must be able to go. */
export const isFilled = ({ filled }: Snapshot, { name }: Bin, utilization: number): boolean =>
  utilization >= 0.8 && (filled?.has(name) ?? false);

/** The most requested resource, and its share. */
function utilizationOf(bin: Bin): { name: string; share: number } {
  const free = new Map(bin.free);
  for (const { pod, requests } of bin.podInfos) if (isExpendable(pod)) take(free, requests, -1);
  let most = { name: "cpu", share: 0 };
  for (const [name, total] of bin.allocatable) {
    const share = total > 0 && isCostly(name) ? (total - (free.get(name) ?? 0)) / total : 0;
    if (share > most.share) most = { name, share };
  }
  return most;
}

function whyUnprovable(podInfo: PodInfo, all: readonly PodInfo[]): string | undefined {
  const scheduler = podInfo.pod.spec?.schedulerName || "default-scheduler";
  if (scheduler !== "default-scheduler")
    return `is placed by the scheduler ${scheduler}, which is not modelled`;
  const shared = podInfo.storage.exclusive.find((claim) =>
    all.some((other) => other !== podInfo && other.storage.exclusive.includes(claim)),
  );
  return shared
    ? `shares the single-node volume claim ${shared} with another pod, which is not modelled`
    : whyUnmodelled(podInfo);
}

function unprovable(movers: readonly PodInfo[]): Blocker | undefined {
  const [first] = movers
    .filter((each) => whyUnprovable(each, movers))
    .sort((a, b) => comparePods(a.pod, b.pod));
  return first && { why: `pod ${keyOf(first.pod)} ${whyUnprovable(first, movers)}` };
}

function whyFixed(bin: Bin, { group }: GroupInfo, snapshot: Snapshot): string | undefined {
  if (snapshot.leaving.has(bin.name)) return "it is being drained already";
  return (bin.node && whyNodeIsKept(bin.node)) ?? snapshot.exempt?.get(bin.name) ?? group.cannotShrink;
}

export function screen(
  bin: Bin,
  groupInfo: GroupInfo,
  { snapshot, budgets, unneededSince, anyUtilization }: Screening,
): Candidate | Blocker {
  const fixed = whyFixed(bin, groupInfo, snapshot);
  if (fixed) return { why: fixed };
  const workloads = workloadsOn(bin);
  const { name, share } = utilizationOf(bin);
  const threshold = groupInfo.group.scaleDownUtilizationPercent;
  // DaemonSets alone never keep a node, however much of it they take.
  if (!anyUtilization && share >= threshold / 100 && workloads.length > 0) {
    return { why: `pods request ${threshold}% or more of its ${resourceName(name)}` };
  }
  if (!anyUtilization && isFilled(snapshot, bin, share)) return { why: FILLED };
  const pods = workloads.map(({ pod }) => pod);
  const nominated = pods.find((pod) => !pod.spec?.nodeName);
  if (nominated) return { why: `pending pod ${keyOf(nominated)} is about to use its room` };

  const since = unneededSince.get(bin.name);
  const movers = workloads.filter(({ pod }) => needsRoom(pod));
  // Each drain spends a budget for a moment; that must not restart the wait of every other node.
  const blocker =
    findBlocker(
      bin.podInfos.map(({ pod }) => pod),
      budgets,
      snapshot.now,
      since === undefined ? undefined : isRecovering,
    ) ?? unprovable(movers);
  return (
    blocker ?? {
      bin,
      groupInfo,
      zone: zoneOf(bin.labels),
      pods,
      movers,
      utilization: share,
      since: since ?? snapshot.now,
    }
  );
}
