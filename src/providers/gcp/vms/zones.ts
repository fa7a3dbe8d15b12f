import type { GcpLedger } from "../../../api/gcp-ledger.ts";
import { MINUTE } from "../../../runtime/time.ts";

export type ZoneBackoffs = NonNullable<GcpLedger["zones"]>;

/** Long enough for every other zone to be tried meanwhile. */
const FIRST_BACKOFF_MS = MINUTE;
export const MAX_BACKOFF_MS = 10 * MINUTE;

/** The zones that are not backed off; all of them if that leaves none. */
export function availableZones(zones: readonly string[], records: ZoneBackoffs = {}, now: number): string[] {
  const open = zones.filter((zone) => !isBackedOff(records, zone, now));
  return open.length > 0 ? open : [...zones];
}

export const isBackedOff = (records: ZoneBackoffs, zone: string, now: number): boolean =>
  (records[zone]?.until ?? 0) > now;

/** Launches that fail together count as one failure. */
export function backOff(
  records: ZoneBackoffs,
  zone: string,
  { now, why, waitMs = FIRST_BACKOFF_MS }: { now: number; why: string; waitMs?: number },
): ZoneBackoffs {
  if (isBackedOff(records, zone, now)) return records;
  const failures = records[zone]?.failures ?? 0;
  const until = now + Math.min(waitMs * 2 ** failures, MAX_BACKOFF_MS);
  return { ...records, [zone]: { failures: failures + 1, until, why } };
}

export function clearBackoff(records: ZoneBackoffs, zone: string): ZoneBackoffs {
  const { [zone]: _, ...others } = records;
  return others;
}

/** A zone for each new VM: the one that the plan assumed if that is open, or else the one with the fewest. */
export function chooseZones(
  count: number,
  {
    open,
    taken,
    planned = [],
  }: { open: readonly string[]; taken: readonly string[]; planned?: readonly string[] },
): string[] {
  const sizes = new Map(open.map((zone) => [zone, taken.filter((one) => one === zone).length]));
  const size = (zone: string): number => sizes.get(zone) ?? 0;
  return Array.from({ length: count }, (_, index) => {
    const assumed = open.find((zone) => zone === planned[index]);
    const zone = assumed ?? open.reduce((best, next) => (size(next) < size(best) ? next : best));
    sizes.set(zone, size(zone) + 1);
    return zone;
  });
}
