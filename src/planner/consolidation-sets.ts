// Which nodes are worth trying to replace together, and what their groups allow.

import { zoneOf } from "../api/well-known-labels.ts";
import type { Candidate } from "./candidates.ts";
import type { GroupInfo } from "./group-info.ts";
import { remember } from "./memo.ts";
import type { Offering } from "./mixes.ts";

/** A node that may be replaced. */
export interface Source extends Candidate {
  price: number;
  /** What it costs beyond the worth of its pods. */
  waste: number;
}

const MAX_NODES = 20;
/** Every combination of this many of the most wasteful nodes is tried. */
const COMBINED = 7;
const PAIRED = 16;

const rebalances = ({ group }: GroupInfo): boolean => group.rebalancesZones ?? !group.choosesZone;

function skewOf(groupInfo: GroupInfo, counts: ReadonlyMap<string, number>): number {
  const sizes = [...groupInfo.trials.values()].map(({ labels }) => counts.get(zoneOf(labels)) ?? 0);
  return Math.max(...sizes) - Math.min(...sizes);
}

function unbalances(groupInfo: GroupInfo, removed: readonly Source[], added: readonly Offering[]): boolean {
  const counts = new Map(groupInfo.zones);
  for (const { zone } of removed) counts.set(zone, (counts.get(zone) ?? 0) - 1);
  for (const { zone } of added) counts.set(zone, (counts.get(zone) ?? 0) + 1);
  return skewOf(groupInfo, counts) > Math.max(1, skewOf(groupInfo, groupInfo.zones));
}

/** Why the groups' sizes or zones rule out this exchange. */
export function whyNotAllowed(sources: readonly Source[], launches: readonly Offering[]): string | undefined {
  for (const groupInfo of new Set([...sources, ...launches].map((one) => one.groupInfo))) {
    const { name, size, upcoming, minSize, maxSize } = groupInfo.group;
    const removed = sources.filter((one) => one.groupInfo === groupInfo);
    const added = launches.filter((one) => one.groupInfo === groupInfo);
    if (added.length > groupInfo.allowance) return `the group ${name} is at its maximum size of ${maxSize}`;
    if (removed.length === 0) continue;
    if (size - upcoming.length - removed.length + added.length < minSize)
      return `the group needs it for its minimum size of ${minSize}`;
    if (rebalances(groupInfo) && unbalances(groupInfo, removed, added))
      return "removing it would leave the group's zones uneven, and AWS would replace a busy machine to mend that";
  }
  return undefined;
}

/** The first of them, in an order in which each group stays above its minimum and keeps its zones even. */
function inTurn(sorted: readonly Source[]): Source[] {
  const taken = new Set<Source>();
  const left = new Map<GroupInfo, { spare: number; zones: Map<string, number> }>();
  const leftIn = (groupInfo: GroupInfo) =>
    remember(left, groupInfo, () => ({
      spare: groupInfo.size - groupInfo.group.minSize,
      zones: new Map(groupInfo.zones),
    }));
  const mayGo = (source: Source): boolean => {
    const { spare, zones } = leftIn(source.groupInfo);
    const isFullest = (zones.get(source.zone) ?? 0) >= Math.max(...zones.values());
    return !taken.has(source) && spare > 0 && (isFullest || !rebalances(source.groupInfo));
  };
  for (let next = sorted.find(mayGo); next && taken.size < MAX_NODES; next = sorted.find(mayGo)) {
    const group = leftIn(next.groupInfo);
    group.spare--;
    group.zones.set(next.zone, (group.zones.get(next.zone) ?? 0) - 1);
    taken.add(next);
  }
  return [...taken];
}

/** Each node alone, the most wasteful ones in every combination, and ever longer runs of them. */
export function setsOf(sources: readonly Source[]): Source[][] {
  const wastePerPod = ({ waste, pods }: Source): number => waste / Math.max(pods.length, 0.1);
  const sorted = sources.toSorted((a, b) => wastePerPod(b) - wastePerPod(a));
  const first = sorted.slice(0, PAIRED);
  const few = first.slice(0, COMBINED);
  const combinations = Array.from({ length: 2 ** few.length }, (_, bits) =>
    few.filter((_, at) => (bits >> at) & 1),
  );
  const turns = inTurn(sorted);
  const sets = [
    ...sorted.map((source) => [source]),
    ...first.flatMap((a, index) => first.slice(index + 1).map((b) => [a, b])),
    ...combinations.slice(1),
    ...turns.map((_, index) => turns.slice(0, index + 1)),
  ];
  const keyOf = (set: Source[]): string => String(set.map(({ bin }) => bin.name).sort());
  return [...new Map(sets.map((set) => [keyOf(set), set])).values()];
}
