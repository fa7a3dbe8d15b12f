import type { GcpCall } from "../../api/gcp-ledger.ts";
import type { LaunchFailure, Ledger, Removal } from "../../api/ledger.ts";
import { launchesHeld } from "../../capacity/backoff.ts";
import type { Accounting } from "../groups/driver.ts";
import { type Evidence, type Failure, type Fate, fateOf, settleDeletions } from "./calls.ts";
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

/** A VM whose deletion failed may be in use again by the next try, so it has to be cleared once more. */
function followDeletions(evidence: Evidence, ledger: Ledger): { removals: Removal[]; deletions: GcpCall[] } {
  const deletions = settleDeletions(ledger.gcp?.deletions ?? [], evidence).filter(
    ({ name, failure }) => !failure || ledger.removals.some(({ id }) => id === name),
  );
  const hasFailed = ({ id, step }: Removal): boolean =>
    step === "sent" && deletions.some(({ name, failure }) => name === id && failure);
  const removals = ledger.removals.map(
    (one): Removal => (hasFailed(one) ? { ...one, step: "drained" } : one),
  );
  return { removals, deletions };
}

/** Settles the calls on record. A stock-out closes its zone, and fails the group only if it closes the last. */
export function settle(
  cloud: Pick<GcpGroup, "spec" | "vms" | "outcomes">,
  ledger: Ledger,
  now: number,
): Accounting {
  const { launches = [], zones: before = {} } = ledger.gcp ?? {};
  const fates = launches.map((launch) => ({ launch, fate: fateOf(launch, cloud, now) }));
  const zones = fates.reduce((all, { launch, fate }) => zonesAfter(all, launch.zone, fate, now), before);
  // From then on the group's own back-off takes over, and after it every zone is tried again.
  const exhausted = launchesHeld(ledger, now) || cloud.spec.zones.every((zone) => isClosed(zones, zone, now));
  const failure = fates
    .flatMap(({ fate }) => (fate.kind === "failed" ? fate.failure : []))
    .find(({ reason }) => reason !== "OutOfStock" || exhausted);
  const { removals, deletions } = followDeletions(cloud, ledger);
  const gcp = {
    launches: fates.filter(({ fate }) => fate.kind === "pending").map(({ launch }) => launch),
    deletions,
    zones: exhausted ? {} : zones,
  };
  return { ledger: { ...ledger, removals, gcp }, failure: failure && launchFailure(failure) };
}
