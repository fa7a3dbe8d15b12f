// Which nodes are worth trying to replace together, and what their groups allow.

import { zoneOf } from "../api/well-known-labels.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Candidate } from "./candidates.ts";
import type { GroupInfo } from "./group-info.ts";
import { remember } from "./memo.ts";
import type { Offering } from "./mixes.ts";

/** A node that may be replaced. */
export interface Source extends Candidate {
  price: number;
  /** What it costs beyond the worth of its pods. */
  waste: number;
  /** It stays for now, though it may be worth replacing. */
  isFixed: boolean;
}

/** The most that one search looks at together, and so that one command takes. */
const MAX_NODES = 48;
const MAX_PODS = 600;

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
    if (groupInfo.rebalancesZones && unbalances(groupInfo, removed, added))
      return "removing it would leave the group's zones uneven, and AWS would replace a busy machine to mend that";
  }
  return undefined;
}

/** The same order as far as each group's zones stay even by it: a node waits while another zone has more. */
export function inTurn(sorted: readonly Source[], launches: readonly Offering[] = []): Source[] {
  const counts = new Map<GroupInfo, Map<string, number>>();
  const zonesOf = (groupInfo: GroupInfo): Map<string, number> =>
    remember(counts, groupInfo, () => new Map(groupInfo.zones));
  const count = ({ groupInfo, zone }: Source | Offering, change: number): void => {
    zonesOf(groupInfo).set(zone, (zonesOf(groupInfo).get(zone) ?? 0) + change);
  };
  const mayGo = ({ groupInfo, zone }: Source): boolean =>
    !groupInfo.rebalancesZones ||
    (zonesOf(groupInfo).get(zone) ?? 0) >= Math.max(...zonesOf(groupInfo).values());
  for (const launch of launches) count(launch, 1);
  const waiting = [...sorted];
  return sorted.flatMap(() => {
    const next = waiting.splice(Math.max(0, waiting.findIndex(mayGo)), 1);
    for (const source of next) count(source, -1);
    return next;
  });
}

/** The nodes in lots that are searched together, those that waste the most for each pod first. */
export function lotsOf(sources: readonly Source[]): Source[][] {
  const wastePerPod = ({ waste, pods }: Source): number => waste / Math.max(pods.length, 0.1);
  const lots: Source[][] = [];
  let pods = 0;
  for (const source of evenly(sources.toSorted((a, b) => wastePerPod(b) - wastePerPod(a)))) {
    const last = lots.at(-1);
    pods += source.pods.length;
    if (last && last.length < MAX_NODES && pods <= MAX_PODS) last.push(source);
    else {
      lots.push([source]);
      pods = source.pods.length;
    }
  }
  return lots;
}

/** A group's zones take turns at its places in the order, or a lot might have only nodes that cannot go together. */
function evenly(sorted: readonly Source[]): Source[] {
  const turns = new Map(
    [...groupBy(sorted, ({ groupInfo }) => groupInfo)].map(([groupInfo, own]) => {
      const ranked = [...groupBy(own, ({ zone }) => (groupInfo.rebalancesZones ? zone : ""))].flatMap(
        ([zone, line]) => line.map((source, at) => ({ source, rank: at - (groupInfo.zones.get(zone) ?? 0) })),
      );
      return [groupInfo, ranked.sort((a, b) => a.rank - b.rank).reverse()];
    }),
  );
  return sorted.flatMap(({ groupInfo }) => turns.get(groupInfo)?.pop()?.source ?? []);
}
