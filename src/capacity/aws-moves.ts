// Which call brings an Auto Scaling group closer to its ledger.

import { isVoluntary, type Ledger, type SizeCall } from "../api/ledger.ts";
import { isMember, isNodeReady, type Machine } from "../inventory/inventory.ts";
import { clamp } from "../runtime/collections.ts";
import { MINUTE } from "../runtime/time.ts";
import { awsLedgerOf } from "./aws-account.ts";
import { launchesHeld } from "./backoff.ts";
import { wantedSize } from "./ledger.ts";

export type Move = Omit<SizeCall, "at">;

export interface AwsState {
  ledger: Ledger;
  machines: readonly Machine[];
  size: { min: number; max: number };
  now: number;
}

export interface PoolLimits {
  minSize: number;
  /** The most machines in service and in the pool together. */
  prepared: number;
}

const PENDING_PATIENCE_MS = 3 * MINUTE;

/** Machines that count toward the desired capacity, and that we have not let go. */
export const countedIn = (machines: readonly Machine[]): Machine[] =>
  machines.filter((machine) => isMember(machine) && machine.removal?.step !== "sent");

/** Until AWS has taken a parking's machines, a raise would cancel it and a removal would change who goes. */
export const isParking = (machines: readonly Machine[]): boolean =>
  machines.some((machine) => isMember(machine) && machine.removal?.parking);

export function raise({ ledger, machines, size, now }: AwsState): Move | undefined {
  const { desired, call } = awsLedgerOf(ledger);
  if (isParking(machines) || (call && call.to <= call.from)) return undefined;
  // An absolute raise can be repeated, though never to a lower number: the first may have taken effect.
  const wanted = launchesHeld(ledger, now) ? 0 : wantedSize(ledger);
  const to = Math.min(Math.max(wanted, call?.to ?? 0), size.max);
  return to > desired ? { from: desired, to, ids: [], byId: false } : undefined;
}

/** Whether the desired capacity still holds a place that this removal frees. */
function frees({ ledger, size }: AwsState, { removal }: Machine): boolean {
  const { desired } = awsLedgerOf(ledger);
  return !removal?.unsure && desired > size.min && desired > wantedSize(ledger) - (removal?.extra ? 1 : 0);
}

export function terminate(state: AwsState, machine: Machine): Move {
  const { desired } = awsLedgerOf(state.ledger);
  return { from: desired, to: desired - (frees(state, machine) ? 1 : 0), ids: [machine.id], byId: true };
}

const isWorthKeeping = ({ removal, outdated, state, node }: Machine): boolean =>
  state === "running" && isNodeReady(node) && !outdated && removal?.extra === true && isVoluntary(removal);

/** Those of the drained machines that the pool has room for once the size has fallen. */
export function parkable(state: AwsState, drained: readonly Machine[], pool: PoolLimits): Machine[] {
  const { ledger, machines, size, now } = state;
  const { desired } = awsLedgerOf(ledger);
  const stuck = ({ state, since = now }: Machine): boolean =>
    state === "starting" && now - since > PENDING_PATIENCE_MS;
  if (desired < wantedSize(ledger) || countedIn(machines).length > desired || machines.some(stuck)) return [];
  // With a place that no machine fills, the lowered size would take nothing out of service.
  if (countedIn(machines).length < desired && now - (ledger.grewAt ?? 0) > PENDING_PATIENCE_MS) return [];

  const pooled = machines.filter(({ cloudState }) => /^Warmed:(?!Terminat)/.test(cloudState)).length;
  const candidates = drained.filter((machine) => isWorthKeeping(machine) && frees(state, machine));
  // Those that find no room are terminated first, and lower the size too.
  const going = Math.min(candidates.length, desired - size.min);
  const room = Math.max(pool.minSize, pool.prepared - (desired - going)) - pooled;
  return candidates.slice(0, clamp(room, 0, going));
}

/** The size to fall to when the group holds places for machines that we no longer want and that never came. */
export function withoutEmptyPlaces({ ledger, machines, size }: AwsState): number | undefined {
  const to = Math.max(wantedSize(ledger), countedIn(machines).length, size.min);
  return to < awsLedgerOf(ledger).desired ? to : undefined;
}
