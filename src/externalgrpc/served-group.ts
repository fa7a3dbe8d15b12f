// A group's size as reported to cluster-autoscaler. All of it comes from the one NodeGroup object, so it is
// consistent however far this replica's cache of Nodes is behind.

import type { Ledger } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { isMember } from "../inventory/inventory.ts";
import { activeBackoff } from "../ledger/launch-backoff.ts";
import { clamp } from "../runtime/collections.ts";
import type { Group } from "./messages.ts";

export interface ServedGroup {
  name: string;
  object: NodeGroup;
  ledger: Ledger;
  min: number;
  max: number;
  /** Machines in service or on their way that no removal names. */
  staying: number;
  paused: boolean;
  cannotGrow?: string;
  cannotShrink?: string;
}

const PAUSED = "it is paused (spec.paused)";

/** Undefined unless cluster-autoscaler sizes the group, and the leader has reconciled it. */
export function served(object: NodeGroup | undefined): ServedGroup | undefined {
  if (object?.spec.autoscaling?.engine !== "ClusterAutoscaler" || object.metadata.deletionTimestamp)
    return undefined;
  const { ledger, minSize: min, maxSize: max, replicas = 0, machines = [], limits } = object.status ?? {};
  if (!ledger || min === undefined || max === undefined) return undefined;
  const outOfService = new Set(machines.filter((machine) => !isMember(machine)).map(({ id }) => id));
  const staying = replicas - ledger.removals.filter(({ id }) => !outOfService.has(id)).length;
  const paused = object.spec.paused === true;
  const held = object.spec.disruption?.paused ? "spec.disruption.paused is true" : limits?.cannotShrink;
  return {
    ...{ name: object.metadata.name, object, ledger, min, max, staying, paused },
    cannotGrow: paused ? PAUSED : limits?.cannotGrow,
    cannotShrink: paused ? PAUSED : held,
  };
}

/** How far the target may fall without costing a machine, or breaking the minimum. */
export const unfilled = ({ ledger, staying, min, paused }: ServedGroup): number =>
  paused ? 0 : Math.max(0, ledger.target - Math.max(staying, min));

/**
 * The target, less the machines that can be neither launched nor cancelled. cluster-autoscaler would try to
 * cancel them in every loop, and skip the rest of the loop for all groups each time.
 */
export function targetSize(group: ServedGroup, now: number): number {
  const { ledger, staying, cannotGrow } = group;
  const stalled = cannotGrow !== undefined || activeBackoff(ledger, now) !== undefined;
  return stalled ? Math.min(ledger.target, staying + unfilled(group)) : ledger.target;
}

/** The bounds equal the size while it cannot change, so that no node is drained in vain. */
export function describeGroup(group: ServedGroup, now: number): Group {
  const { name, min, max, cannotGrow, cannotShrink } = group;
  const size = targetSize(group, now);
  const [minSize, maxSize] = [
    cannotShrink ? Math.max(min, size) : min,
    cannotGrow ? clamp(size, min, max) : max,
  ];
  const why = cannotGrow ?? cannotShrink;
  const debug = `NodeGroup ${name} (${min} to ${max})${why ? `: ${why}` : ""}`;
  return { id: name, minSize: Math.min(minSize, maxSize), maxSize, debug };
}
