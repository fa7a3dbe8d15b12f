// How a group's target follows its bounds and its launches.

import type { LaunchFailure, Ledger } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import type { Machine } from "../inventory/inventory.ts";
import { clamp } from "../runtime/collections.ts";
import { boundsOf } from "./bounds.ts";
import { type Attempt, backOff, givesUpLaunches, removeBackoff } from "./launch-backoff.ts";
import { changeRemovals, isUnsent, stayingUnder, wantedSize } from "./ledger.ts";
import { sizeInMachines } from "./units.ts";

export interface TargetFacts {
  group: NodeGroup;
  cloud: CloudGroup;
  machines: readonly Machine[];
  /** A machine has joined since the last decision. */
  joined: boolean;
  backoffMs: number;
  now: number;
}

const attemptOf = ({ group, cloud, now, backoffMs }: TargetFacts): Attempt => ({
  now,
  basis: `${group.metadata.generation}/${cloud.shapeKey}`,
  firstMs: backoffMs,
});

export function withinBounds(ledger: Ledger, { group, cloud, now }: TargetFacts): Ledger {
  const { min, max } = boundsOf(group, cloud, now);
  const target = clamp(ledger.target, min, max);
  return { ...ledger, target, grewAt: target > ledger.target ? now : ledger.grewAt };
}

/** A machine that was given up can still come, in another zone or late, and its pods still want it. */
export function withArrivals(ledger: Ledger, facts: TargetFacts): Ledger {
  const { group, cloud, machines, joined } = facts;
  if (!ledger.backoff) return ledger;
  const places = sizeInMachines(cloud).desired - (wantedSize(ledger) - ledger.target);
  const arrived = Math.min(
    stayingUnder(ledger, machines).length,
    places,
    boundsOf(group, cloud, facts.now).max,
  );
  const target = group.spec.autoscaling ? Math.max(ledger.target, arrived) : ledger.target;
  return removeBackoff({ ...ledger, target }, attemptOf(facts), joined);
}

export function withLaunchFailure(known: Ledger, failure: LaunchFailure, facts: TargetFacts): Ledger {
  const { group, cloud, machines } = facts;
  const ledger = backOff(known, failure, attemptOf(facts));
  if (!givesUpLaunches(group, cloud)) return ledger;
  return {
    ...ledger,
    target: clamp(
      stayingUnder(ledger, machines).length,
      boundsOf(group, cloud, facts.now).min,
      ledger.target,
    ),
  };
}

/** Growth can use up the room that a machine on its way out was given. It then shares its successor's place. */
export function underCeiling(known: Ledger, { group, cloud, now }: TargetFacts): Ledger {
  const { desired, max } = sizeInMachines(cloud);
  const within = (ledger: Ledger, limit: number, launchFirst: boolean): Ledger => {
    const surging = ledger.removals.filter(
      (one) => one.surge && isUnsent(one) && Boolean(one.launchFirst) === launchFirst,
    );
    const over = Math.max(0, wantedSize(ledger) - Math.max(limit, desired));
    return changeRemovals(
      ledger,
      surging.slice(0, over).map(({ id }) => id),
      { surge: false },
    );
  };
  // A launch-first replacement may pass our maximum, and never the cloud's.
  const surge = known.removals.filter((one) => one.launchFirst && one.surge && isUnsent(one)).length;
  return within(within(known, Math.min(boundsOf(group, cloud, now).ceiling + surge, max), false), max, true);
}

export function withoutFilledZones(ledger: Ledger, { machines }: TargetFacts): Ledger {
  const missing = ledger.target - stayingUnder(ledger, machines).length;
  return { ...ledger, plannedZones: missing > 0 ? ledger.plannedZones?.slice(-missing) : undefined };
}
