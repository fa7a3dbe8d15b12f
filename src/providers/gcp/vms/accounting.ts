import { regionOfZone } from "../../../api/gce-marks.ts";
import type { GcpCall, GcpLaunch } from "../../../api/gcp-ledger.ts";
import type { LaunchFailure, Ledger, Removal } from "../../../api/ledger.ts";
import type { Machine } from "../../../inventory/inventory.ts";
import { activeBackoff } from "../../../ledger/launch-backoff.ts";
import type { Settlement } from "../../provider.ts";
import { type Failure, fateOf, settleDeletions } from "./calls.ts";
import { asksForNotice } from "./overrides.ts";
import type { GcpGroup } from "./reading.ts";
import { close, isClosed, LONGEST_WAIT_MS, reopen, type ZoneRecords } from "./zones.ts";

export interface Facts {
  cloud: Pick<GcpGroup, "usableZones" | "unreadZones" | "vms" | "outcomes" | "templateId">;
  machines: readonly Machine[];
  now: number;
}

interface FailedLaunch {
  launch: GcpLaunch;
  failure: Failure;
}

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
    case "SubnetFull":
      return {
        reason,
        why: `The subnet is full. Expand its range, or use another. ${why}`,
        outOfResources: true,
      };
    default:
      return { reason: reason === "PermissionDenied" ? reason : "LaunchFailed", why, outOfResources: false };
  }
}

/** Subnets and most quotas belong to a region. Whatever else fails in one zone may work in the next. */
function zonesStruck({ launch, failure: { reason, why } }: FailedLaunch, usable: string[]): string[] {
  const regional = ["QuotaExceeded", "SubnetFull", "Throttled"].includes(reason) && !/in zone/.test(why);
  return regional ? usable.filter((zone) => regionOfZone(zone) === regionOfZone(launch.zone)) : [launch.zone];
}

/** For longer than the group's own back-off, so that the next round tries another zone. */
function closeWhereNoneJoined(records: ZoneRecords, { machines, now }: Facts): ZoneRecords {
  return machines
    .filter(({ failure, removal }) => (failure === "neverJoined" || failure === "unusable") && !removal)
    .reduce(
      (all, { id, zone }) =>
        close(all, zone, { now, why: `${id} never became a usable node.`, waitMs: LONGEST_WAIT_MS }),
      records,
    );
}

/** A VM whose deletion failed may be in use again by the next try, so it has to be cleared once more. */
function followDeletions(
  { cloud, now }: Facts,
  ledger: Ledger,
): { removals: Removal[]; deletions: GcpCall[] } {
  const known = ledger.gcp?.deletions ?? [];
  const deletions = settleDeletions(known, cloud, now).filter(
    ({ name, failure }) => !failure || ledger.removals.some(({ id }) => id === name),
  );
  const hasFailed = ({ id, state }: Removal): boolean =>
    state === "Terminating" && deletions.some(({ name, failure }) => name === id && failure);
  const removals = ledger.removals.map(
    (one): Removal => (hasFailed(one) ? { ...one, state: "Drained" } : one),
  );
  return {
    removals,
    deletions: [...deletions, ...known.filter(({ zone }) => cloud.unreadZones.includes(zone))],
  };
}

/** Settles the calls on record. A failure closes its zone, and fails the group only if it closes the last. */
export function settle(facts: Facts, ledger: Ledger): Settlement {
  const { cloud, now } = facts;
  const { launches = [], zones: before = {}, noticeRefusedAt } = ledger.gcp ?? {};
  const fates = launches
    .filter(({ zone }) => !cloud.unreadZones.includes(zone))
    .map((launch) => ({ launch, ...fateOf(launch, cloud, now) }));
  const ended = new Set(fates.filter(({ kind }) => kind !== "pending").map(({ launch }) => launch));
  const allFailed = fates.filter((fate) => fate.kind === "failed");
  // The longer notice is our own addition, so its refusal is no failure: the next insert does without.
  const failed = allFailed.filter(
    ({ launch, failure }) => !(/preemption.?notice/i.test(failure.why) && asksForNotice(launch, ledger.gcp)),
  );

  const held = activeBackoff(ledger, now);
  let zones = closeWhereNoneJoined(before, facts);
  for (const { launch, kind } of fates) {
    if (kind === "started" && !isClosed(zones, launch.zone, now)) zones = reopen(zones, launch.zone);
  }
  for (const one of held ? [] : failed) {
    for (const zone of zonesStruck(one, cloud.usableZones))
      zones = close(zones, zone, { now, why: one.failure.why });
  }
  // From then on the group's own back-off takes over, and after it every zone is tried again.
  const exhausted = cloud.usableZones.every((zone) => isClosed(zones, zone, now));
  const failure = held || exhausted ? failed[0]?.failure : undefined;

  const { removals, deletions } = followDeletions(facts, ledger);
  const gcp = {
    launches: launches.filter((launch) => !ended.has(launch)),
    deletions,
    templateId: cloud.templateId,
    zones: exhausted ? {} : zones,
    noticeRefusedAt: failed.length < allFailed.length ? now : noticeRefusedAt,
  };
  return { ledger: { ...ledger, removals, gcp }, failure: failure && launchFailure(failure) };
}
