import type { LaunchFailure, Ledger } from "../../api/ledger.ts";
import { launchesHeld } from "../../capacity/backoff.ts";
import type { Accounting } from "../groups/driver.ts";
import { type Failure, type Fate, fateOf, settleDeletions } from "./calls.ts";
import type { GcpGroup } from "./reading.ts";
import { close, isClosed, reopen, type ZoneRecords } from "./zones.ts";

function launchFailure({ reason, why }: Failure): LaunchFailure {
  switch (reason) {
    case "OutOfStock":
      return {
        reason: "StockOut",
        why: `No zone in spec.gcp.zones has this kind of VM to spare. Add zones, or a group of another kind. ${why}`,
        outOfResources: true,
      };
    case "QuotaExceeded":
      return { reason, why: `${why} Ask for a higher quota, or free some of it.`, outOfResources: true };
    default:
      return { reason: reason === "PermissionDenied" ? reason : "LaunchFailed", why, outOfResources: false };
  }
}

function zonesAfter(zones: ZoneRecords, zone: string, fate: Fate, now: number): ZoneRecords {
  if (fate.kind === "failed" && fate.failure.reason === "OutOfStock") return close(zones, zone, now);
  return fate.kind === "started" && !isClosed(zones, zone, now) ? reopen(zones, zone) : zones;
}

/** Settles the calls on record. A stock-out closes its zone, and fails the group only if it closes the last. */
export function settle(
  cloud: Pick<GcpGroup, "spec" | "vms" | "outcomes">,
  ledger: Ledger,
  now: number,
): Accounting {
  const { launches = [], deletions = [], zones: before = {} } = ledger.gcp ?? {};
  const fates = launches.map((launch) => ({ launch, fate: fateOf(launch, cloud, now) }));
  const zones = fates.reduce((all, { launch, fate }) => zonesAfter(all, launch.zone, fate, now), before);
  // From then on the group's own back-off takes over, and after it every zone is tried again.
  const exhausted = launchesHeld(ledger, now) || cloud.spec.zones.every((zone) => isClosed(zones, zone, now));
  const failure = fates
    .flatMap(({ fate }) => (fate.kind === "failed" ? fate.failure : []))
    .find(({ reason }) => reason !== "OutOfStock" || exhausted);
  const gcp = {
    launches: fates.filter(({ fate }) => fate.kind === "pending").map(({ launch }) => launch),
    deletions: settleDeletions(deletions, cloud),
    zones: exhausted ? {} : zones,
  };
  return { ledger: { ...ledger, gcp }, failure: failure && launchFailure(failure) };
}
