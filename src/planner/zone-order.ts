import type { Candidate } from "./candidates.ts";
import type { GroupInfo } from "./group-info.ts";
import { remember } from "./memo.ts";

/**
 * Yields a group's candidates from whichever zone is fullest at that moment, and otherwise in the order
 * given. Where the cloud would even the zones out by replacing a busy machine, it stops short of that.
 */
export function* fullestZoneFirst(
  groupInfo: GroupInfo,
  candidates: readonly Candidate[],
): Generator<Candidate> {
  const { rebalancesZones } = groupInfo;
  const lines = new Map<string, { candidate: Candidate; rank: number }[]>();
  for (const [rank, candidate] of [...candidates.entries()].reverse()) {
    remember(lines, candidate.zone, () => []).push({ candidate, rank });
  }
  const sizeOf = (zone: string): number => groupInfo.zones.get(zone) ?? 0;
  for (;;) {
    const [next] = [...lines.values()]
      .flatMap((line) => line.at(-1) ?? [])
      .sort((a, b) => sizeOf(b.candidate.zone) - sizeOf(a.candidate.zone) || a.rank - b.rank);
    if (!next) return;
    const { zone } = next.candidate;
    if (rebalancesZones && zone && [...groupInfo.zones].some(([other, size]) => other && size > sizeOf(zone)))
      return;
    lines.get(zone)?.pop();
    yield next.candidate;
  }
}
