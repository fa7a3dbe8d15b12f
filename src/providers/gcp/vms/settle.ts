import { regionOfZone } from "../../../api/gce-marks.ts";
import type { GcpCall, GcpLaunch, GcpLedger } from "../../../api/gcp-ledger.ts";
import type { LaunchFailure, Ledger, Removal } from "../../../api/ledger.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import { parsePlacement, placementKey } from "../../../api/placement.ts";
import { failedToJoin, type Machine } from "../../../inventory/inventory.ts";
import { activeBackoff } from "../../../ledger/launch-backoff.ts";
import { shortHash } from "../../../runtime/hash.ts";
import type { Settlement } from "../../provider.ts";
import { covers, type GcpPlacement, isOpen, typeNamed } from "./machine-types.ts";
import { type Failure, launchStatusOf, settleDeletions } from "./operations.ts";
import { asksForNotice } from "./overrides.ts";
import type { GcpGroup } from "./reading.ts";
import { backOff, clearBackoff, isBackedOff, MAX_BACKOFF_MS, type ZoneBackoffs } from "./zones.ts";

export interface Facts {
  group?: NodeGroup;
  cloud: Pick<
    GcpGroup,
    "usableZones" | "usablePlacements" | "unreadZones" | "vms" | "outcomes" | "templateId" | "revision"
  >;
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
function affectedZones({ launch, failure: { reason, why } }: FailedLaunch, usable: string[]): string[] {
  const regional = ["QuotaExceeded", "SubnetFull", "Throttled"].includes(reason) && !/in zone/.test(why);
  return regional ? usable.filter((zone) => regionOfZone(zone) === regionOfZone(launch.zone)) : [launch.zone];
}

/** Stock and most quotas belong to a machine type, and a template may not suit every type. */
function affectedPlacements(failed: FailedLaunch, usable: string[]): string[] {
  const isOfZone = ["SubnetFull", "Throttled"].includes(failed.failure.reason);
  const instanceType = isOfZone ? undefined : failed.launch.machineType;
  return affectedZones(failed, usable).map((zone) => placementKey({ zone, instanceType }));
}

/**
 * Plans the failed launches again. Where only smaller types are left, an autoscaled group gives up the place, and
 * the planner decides whether they, or another group, will do. So it does during a consolidation, unless the very type
 * is left: with a dearer one, the pods would move for no saving, and again after each back-off.
 */
function replan(
  { target, plannedZones = [], launched }: Ledger,
  failed: FailedLaunch[],
  { group, cloud: { usablePlacements = [] } }: Facts,
  open: GcpPlacement[],
): Pick<Ledger, "target" | "plannedZones"> {
  const planned = [...failed.flatMap(({ launch }) => launch.planned ?? []), ...plannedZones];
  const kept = planned.filter((key) => {
    const wanted = typeNamed(usablePlacements, parsePlacement(key).instanceType);
    if (!wanted || !group?.spec.autoscaling) return true;
    return open.some((one) => (launched ? one.instanceType === wanted.name : covers(one, wanted)));
  });
  return {
    target: target - (planned.length - kept.length),
    plannedZones: kept.length > 0 ? kept : undefined,
  };
}

const clearStarted = (records: ZoneBackoffs, started: GcpLaunch[], now: number): ZoneBackoffs =>
  started
    .flatMap(({ zone, machineType }) => [zone, placementKey({ zone, instanceType: machineType })])
    .reduce((all, key) => (isBackedOff(all, key, now) ? all : clearBackoff(all, key)), records);

/**
 * A failure may be the template's or the spec's as well as the zone's, so a change to either ends the back-offs.
 * A change of size mends nothing, and may come so often that a bad zone would never be skipped.
 */
function standingBackoffs(
  { group, cloud }: Facts,
  known: GcpLedger = {},
): Pick<GcpLedger, "zonesBasis" | "revision"> & { zones: ZoneBackoffs } {
  const revision = cloud.revision ?? known.revision;
  const spec = { ...group?.spec, replicas: undefined };
  const zonesBasis = shortHash(JSON.stringify([spec, cloud.templateId, revision]), 16);
  const hasChanged = known.zonesBasis !== undefined && known.zonesBasis !== zonesBasis;
  return { zones: hasChanged ? {} : (known.zones ?? {}), zonesBasis, revision };
}

/**
 * For longer than the group's own back-off, so that the next attempt tries another zone.
 * An outdated VM says nothing of how a new one would fare.
 */
function backOffJoinFailures(records: ZoneBackoffs, { machines, now }: Facts): ZoneBackoffs {
  return machines
    .filter((machine) => failedToJoin(machine) && !machine.removal && !machine.outdated)
    .reduce(
      (all, { id, zone }) =>
        backOff(all, zone, { now, why: `${id} never became a usable node.`, waitMs: MAX_BACKOFF_MS }),
      records,
    );
}

/** A VM whose deletion failed may be in use again by the next try, so its drain is checked again. */
function updateDeletions(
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

/** Updates the recorded calls. A failure backs off its zone, and fails the group only if no zone is left. */
export function settle(facts: Facts, ledger: Ledger): Settlement {
  const { cloud, now } = facts;
  const { launches = [], noticeRefusedAt } = ledger.gcp ?? {};
  const standing = standingBackoffs(facts, ledger.gcp);
  const statuses = launches
    .filter(({ zone }) => !cloud.unreadZones.includes(zone))
    .map((launch) => ({ launch, ...launchStatusOf(launch, cloud, now) }));
  const ended = new Set(statuses.filter(({ kind }) => kind !== "pending").map(({ launch }) => launch));
  const allFailed = statuses.filter((status) => status.kind === "failed");
  // The longer notice is our own addition, so its refusal is no failure: the next insert does without.
  const failed = allFailed.filter(
    ({ launch, failure }) => !(/preemption.?notice/i.test(failure.why) && asksForNotice(launch, ledger.gcp)),
  );

  const backoff = activeBackoff(ledger, now);
  let zones = backOffJoinFailures(standing.zones, facts);
  zones = clearStarted(
    zones,
    statuses.flatMap(({ launch, kind }) => (kind === "started" ? launch : [])),
    now,
  );
  for (const one of backoff ? [] : failed) {
    for (const zone of affectedPlacements(one, cloud.usableZones))
      zones = backOff(zones, zone, { now, why: one.failure.why });
  }
  // From then on the group's own back-off takes over, and after it every zone is tried again.
  const placements = cloud.usablePlacements ?? [];
  const open = placements.filter((placement) => isOpen(placement, zones, now));
  const exhausted =
    placements.length > 0
      ? open.length === 0
      : cloud.usableZones.every((zone) => isBackedOff(zones, zone, now));
  const failure = backoff || exhausted ? failed[0]?.failure : undefined;

  const { removals, deletions } = updateDeletions(facts, ledger);
  const gcp = {
    ...standing,
    launches: launches.filter((launch) => !ended.has(launch)),
    deletions,
    templateId: cloud.templateId,
    zones: exhausted ? {} : zones,
    noticeRefusedAt: failed.length < allFailed.length ? now : noticeRefusedAt,
  };
  const replanned = open.length > 0 && !backoff && replan(ledger, allFailed, facts, open);
  return { ledger: { ...ledger, ...replanned, removals, gcp }, failure: failure && launchFailure(failure) };
}
