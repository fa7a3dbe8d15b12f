import type { Backoff, LaunchFailure, Ledger } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { HOUR } from "../runtime/time.ts";

export const NEVER_JOINED = "NeverJoined";

/** After this many attempts with machines that never joined, more would only cost money. */
const MAX_JOIN_FAILURES = 3;
const MAX_FACTOR = 30;
const FORGOTTEN_MS = 3 * HOUR;

/** Only our own planner gives machines up. A fixed size stands, and cluster-autoscaler does it itself. */
export const givesUpLaunches = ({ spec }: NodeGroup, { rollout }: CloudGroup): boolean =>
  spec.autoscaling?.engine === "Builtin" && !rollout;

const isHalted = (backoff: Backoff): boolean => backoff.joinFailures >= MAX_JOIN_FAILURES;

/** The back-off that forbids new launches now, if one does. */
export function activeBackoff({ backoff }: Ledger, now: number): Backoff | undefined {
  return backoff && (now < backoff.until || isHalted(backoff)) ? backoff : undefined;
}

export interface Attempt {
  now: number;
  basis: string;
  firstMs: number;
}

/** Failures during a back-off belong to the attempt that began it. */
export function backOff(ledger: Ledger, failure: LaunchFailure, { now, basis, firstMs }: Attempt): Ledger {
  if (activeBackoff(ledger, now)) return ledger;
  const { failures = 0, joinFailures = 0 } = ledger.backoff ?? {};
  const backoff: Backoff = {
    ...failure,
    failures: failures + 1,
    joinFailures: joinFailures + (failure.reason === NEVER_JOINED ? 1 : 0),
    at: now,
    until: now + firstMs * Math.min(2 ** failures, MAX_FACTOR),
    basis,
  };
  return { ...ledger, backoff };
}

/** Forgets past failures once a later launch has joined, the set-up has changed, or they are long ago. */
export function removeBackoff(ledger: Ledger, { now, basis }: Attempt, joined: boolean): Ledger {
  const { backoff } = ledger;
  if (!backoff) return ledger;
  const old = !isHalted(backoff) && now > backoff.until + FORGOTTEN_MS;
  const over = backoff.basis !== basis || (joined && now >= backoff.until) || old;
  return over ? { ...ledger, backoff: undefined } : ledger;
}

export function describeBackoff(backoff: Backoff): string {
  if (!isHalted(backoff))
    return `${backoff.why} nodetide asks for no new machine before ${new Date(backoff.until).toISOString()}.`;
  return `${backoff.why} That has happened ${backoff.joinFailures} times in a row, so nodetide has stopped asking for machines. Fix the machines' start-up, then change the launch template or any field of the spec.`;
}
