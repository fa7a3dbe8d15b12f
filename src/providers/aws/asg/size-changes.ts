// Which call brings an Auto Scaling group closer to its ledger.

import type { Ledger, SizeCall } from "../../../api/ledger.ts";
import { healthProblemOf } from "../../../api/node-health.ts";
import { isMarkedForReplacement } from "../../../api/replacement.ts";
import type { CloudSize } from "../../../inventory/cloud-group.ts";
import {
  drainNotices,
  failedToJoin,
  isMember,
  isNodeReady,
  type Machine,
} from "../../../inventory/inventory.ts";
import { activeBackoff } from "../../../ledger/launch-backoff.ts";
import { isParking, isUnsent, wantedSize } from "../../../ledger/ledger.ts";
import { leastWeight, unitsOf, weightOf } from "../../../ledger/units.ts";
import { clamp } from "../../../runtime/collections.ts";
import { MINUTE, SECOND } from "../../../runtime/time.ts";
import { awsLedgerOf } from "./settle.ts";

export type SizeChange = Omit<SizeCall, "at">;

export interface Sizing {
  ledger: Ledger;
  machines: readonly Machine[];
  size: CloudSize;
  /** An instance refresh or an EKS update, which launches and removes machines by its own rules. */
  rollingOut?: boolean;
  now: number;
}

export interface PoolLimits {
  minSize: number;
  /** The most machines in service and in the pool together. */
  prepared: number;
}

const PENDING_TIMEOUT_MS = 3 * MINUTE;
/** Around a Spot deadline: from as long before it as a call may take, until the group has surely noticed. */
const RECLAIM = { beforeMs: 15 * SECOND, afterMs: 10 * MINUTE };

/** Machines that count toward the desired capacity, and that AWS has not been asked to remove. */
export const countedIn = (machines: readonly Machine[]): Machine[] =>
  machines.filter((machine) => isMember(machine) && (!machine.removal || isUnsent(machine.removal)));

/** The desired capacity for `count` machines: the weights of those that exist, and the least weight for the rest. */
function unitsFor(count: number, machines: readonly Machine[], size: CloudSize): number {
  const placed = countedIn(machines)
    .filter(({ removal }) => !removal || removal.surge)
    .sort((a, b) => weightOf(a) - weightOf(b))
    .slice(0, count);
  return unitsOf(placed) + (count - placed.length) * leastWeight(size);
}

export const wantedUnits = ({ ledger, machines, size }: Sizing): number =>
  unitsFor(wantedSize(ledger), machines, size);

export function raise(state: Sizing): SizeChange | undefined {
  const { ledger, machines, size, now } = state;
  const { desired, call } = awsLedgerOf(ledger);
  if (isParking(machines) || (call && call.to <= call.from)) return undefined;
  // During a back-off it rises only to cover the weight of machines that are there, which launches none.
  const limit = activeBackoff(ledger, now) ? unitsOf(countedIn(machines)) : size.max;
  // An absolute raise can be repeated, though never to a lower number: the first may have taken effect.
  const to = Math.min(Math.max(Math.min(wantedUnits(state), limit), call?.to ?? 0), size.max);
  return to > desired ? { from: desired, to, ids: [], byId: false } : undefined;
}

/** AWS would launch the next machine at once, whatever our back-off says. */
const awaitsBackoff = ({ ledger, now, rollingOut }: Sizing, machine: Machine): boolean =>
  failedToJoin(machine) && !rollingOut && activeBackoff(ledger, now) !== undefined;

/** Whether this removal should lower the desired capacity. */
function frees(state: Sizing, machine: Machine): boolean {
  const { ledger, machines, size } = state;
  const { desired } = awsLedgerOf(ledger);
  const { removal } = machine;
  if (removal?.state === "Unconfirmed" || desired - weightOf(machine) < size.min) return false;
  if (awaitsBackoff(state, machine) && unitsOf(countedIn(machines)) <= desired) return true;
  const others = machines.filter(({ id }) => id !== machine.id);
  return desired > unitsFor(wantedSize(ledger) - (removal?.surge ? 1 : 0), others, size);
}

/** AWS may have launched its replacement by the time our call arrives. A decrement would then cost another machine. */
const isNearSpotDeadline = ({ node }: Machine, now: number): boolean =>
  drainNotices(node).some(({ reason, deadline = "" }) => {
    const left = Date.parse(deadline) - now;
    return reason === "SpotInterruption" && left < RECLAIM.beforeMs && -left < RECLAIM.afterMs;
  });

/**
 * Undefined where that would only start another launch like the one that failed, its launch hook will decide, or
 * AWS is taking the machine anyway.
 */
export function terminate(state: Sizing, machine: Machine): SizeChange | undefined {
  const { desired } = awsLedgerOf(state.ledger);
  const freed = frees(state, machine) ? weightOf(machine) : 0;
  const inHook = failedToJoin(machine) && machine.cloudState === "Pending:Wait";
  if (freed && isNearSpotDeadline(machine, state.now)) return undefined;
  if (!freed && (inHook || awaitsBackoff(state, machine))) return undefined;
  return { from: desired, to: desired - freed, ids: [machine.id], byId: true };
}

/** Whatever it is removed for, such a machine would only have to be replaced once it was drawn again. */
const isSuspect = ({ id, node }: Machine, { renewal }: Ledger): boolean =>
  Boolean(
    renewal?.bad?.includes(id) ||
      (node && (isMarkedForReplacement(node) || (renewal && healthProblemOf(node)))),
  );

const isWorthKeeping = ({ removal, outdated, state, node }: Machine): boolean =>
  state === "running" &&
  isNodeReady(node) &&
  !outdated &&
  removal?.surge === true &&
  removal.reusable === true;

/** Those of the drained machines that the pool has room for once the size has fallen. A pooled group has no weights. */
export function parkable(state: Sizing, drained: readonly Machine[], pool: PoolLimits): Machine[] {
  const { ledger, machines, size, now } = state;
  const { desired } = awsLedgerOf(ledger);
  const stuck = ({ state, since = now }: Machine): boolean =>
    state === "starting" && now - since > PENDING_TIMEOUT_MS;
  if (desired < wantedSize(ledger) || countedIn(machines).length > desired || machines.some(stuck)) return [];
  // With unfilled capacity, the lowered size would take nothing out of service.
  if (countedIn(machines).length < desired && now - (ledger.grewAt ?? 0) > PENDING_TIMEOUT_MS) return [];

  const pooled = machines.filter(({ cloudState }) => /^Warmed:(?!Terminat)/.test(cloudState)).length;
  const candidates = drained.filter(
    (machine) => isWorthKeeping(machine) && !isSuspect(machine, ledger) && frees(state, machine),
  );
  // Those that find no room are terminated first, and lower the size too.
  const going = Math.min(candidates.length, desired - size.min);
  const room = Math.max(pool.minSize, pool.prepared - (desired - going)) - pooled;
  return candidates.slice(0, clamp(room, 0, going));
}

/** The size to fall to when the desired capacity counts machines that never launched and are no longer wanted. */
export function withoutUnfilledCapacity(state: Sizing): number | undefined {
  const to = Math.max(wantedUnits(state), unitsOf(countedIn(state.machines)), state.size.min);
  return to < awsLedgerOf(state.ledger).desired ? to : undefined;
}
