// The ledger's own arithmetic. Each function returns a new ledger.

import { type Ledger, type Removal, recordedLaunches } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { placementKey } from "../api/placement.ts";
import { isMember, type Machine } from "../inventory/inventory.ts";

export const isWaitingToDrain = ({ state }: Pick<Removal, "state">): boolean =>
  state === "Launching" || state === "Verifying";

/** Until the cloud may have been told, the machine can still be kept. */
export const canUndo = ({ state }: Removal): boolean =>
  isWaitingToDrain({ state }) || state === "Draining" || state === "Soaking" || state === "Drained";

/** It waits for a call to the cloud, or for what comes before that. */
export const isUnsent = (removal: Removal): boolean => canUndo(removal) || removal.state === "Unconfirmed";

export const isDrained = ({ state }: Removal): boolean => state === "Drained" || state === "Unconfirmed";

/** The machines that were launched to replace this one. */
export const launchedIds = ({ earlier = [], replacement }: Removal): string[] =>
  replacement ? [...earlier, replacement] : earlier;

/** Until the cloud has taken a parking's machines, a raise would cancel it and a removal would change who goes. */
export const isParking = (machines: readonly Machine[]): boolean =>
  machines.some((machine) => isMember(machine) && machine.removal?.state === "Parking");

/** The size that the cloud group should have now: the target, and a place for each machine whose removal the cloud has not been asked for. */
export const wantedSize = ({ target, removals }: Ledger): number =>
  target + removals.filter((removal) => removal.surge && isUnsent(removal)).length;

/** The members that no removal in this ledger names. */
export function stayingUnder({ removals }: Ledger, machines: readonly Machine[]): Machine[] {
  const removed = new Set(removals.map(({ id }) => id));
  return machines.filter((machine) => isMember(machine) && !removed.has(machine.id));
}

/** `zones` are those that the plan assumed for the new machines. */
export function grow(ledger: Ledger, count: number, now: number, zones: readonly string[] = []): Ledger {
  const plannedZones = [...(ledger.plannedZones ?? []), ...zones];
  return {
    ...ledger,
    target: ledger.target + count,
    grewAt: now,
    plannedZones: plannedZones.length > 0 ? plannedZones : undefined,
  };
}

/** Where the machines that are not yet listed will be. A launch takes its planned zone a reading before it is listed. */
export function awaitedPlacements(ledger: Ledger, machines: readonly Machine[]): string[] {
  const unlisted = recordedLaunches(ledger).filter((launch) => !machines.some(({ id }) => id === launch.id));
  return [...unlisted.map(placementKey), ...(ledger.plannedZones ?? [])];
}

/** Entering the same machine twice changes nothing. */
export function addRemoval(ledger: Ledger, removal: Removal): Ledger {
  if (ledger.removals.some(({ id }) => id === removal.id)) return ledger;
  const target = ledger.target - (removal.lowersTarget ? 1 : 0);
  return { ...ledger, target, removals: [...ledger.removals, removal] };
}

export function changeRemovals(ledger: Ledger, ids: readonly string[], fields: Partial<Removal>): Ledger {
  const removals = ledger.removals.map((one) => (ids.includes(one.id) ? { ...one, ...fields } : one));
  return { ...ledger, removals };
}

export const dropRemoval = (ledger: Ledger, id: string): Ledger => ({
  ...ledger,
  removals: ledger.removals.filter((removal) => removal.id !== id),
});

/** Keeps the machine after all. */
export function cancelRemoval(ledger: Ledger, { id, lowersTarget }: Removal): Ledger {
  return { ...dropRemoval(ledger, id), target: ledger.target + (lowersTarget ? 1 : 0) };
}

/** Whether a plan that saw `seen` still applies: the same spec and target, and no further removal. */
export function isAsSeen(latest: NodeGroup | undefined, seen: NodeGroup): boolean {
  const [now, then] = [latest?.status?.ledger, seen.status?.ledger];
  const known = new Set(then?.removals.map(({ id }) => id));
  return (
    latest?.metadata.generation === seen.metadata.generation &&
    now?.target === then?.target &&
    !now?.removals.some(({ id }) => !known.has(id))
  );
}
