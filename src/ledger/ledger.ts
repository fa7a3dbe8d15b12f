// The ledger's own arithmetic. Each function returns a new ledger.

import type { Ledger, Removal, RemovalReason } from "../api/ledger.ts";

/** These lower the target when they are entered, so undoing one raises it again. */
const SHRINKING: ReadonlySet<RemovalReason> = new Set(["Unneeded", "Autoscaler"]);

export const isUnsent = ({ step }: Removal): boolean => step !== "sent";

/** The size that the cloud group should have now: the target, and a place for each machine not yet let go. */
export const wantedSize = ({ target, removals }: Ledger): number =>
  target + removals.filter((removal) => removal.extra && isUnsent(removal)).length;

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

/** Entering the same machine twice changes nothing. */
export function addRemoval(ledger: Ledger, removal: Omit<Removal, "step"> & Partial<Removal>): Ledger {
  if (ledger.removals.some(({ id }) => id === removal.id)) return ledger;
  return {
    ...ledger,
    target: ledger.target - (SHRINKING.has(removal.reason) ? 1 : 0),
    removals: [...ledger.removals, { step: "draining", ...removal }],
  };
}

export function changeRemovals(ledger: Ledger, ids: readonly string[], fields: Partial<Removal>): Ledger {
  const removals = ledger.removals.map((one) => (ids.includes(one.id) ? { ...one, ...fields } : one));
  return { ...ledger, removals };
}

export const dropRemoval = (ledger: Ledger, id: string): Ledger => ({
  ...ledger,
  removals: ledger.removals.filter((removal) => removal.id !== id),
});

/** Once the cloud may have been told, the machine cannot be promised to anyone again. */
export const canUndo = (removal: Removal): boolean => isUnsent(removal) && !removal.unsure;

/** Keeps the machine after all. */
export function cancelRemoval(ledger: Ledger, { id, reason }: Removal): Ledger {
  return { ...dropRemoval(ledger, id), target: ledger.target + (SHRINKING.has(reason) ? 1 : 0) };
}
