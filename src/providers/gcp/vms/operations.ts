// The status of the inserts and deletes in the ledger.

import type { GcpCall, GcpLaunch } from "../../../api/gcp-ledger.ts";
import { MINUTE, SECOND } from "../../../runtime/time.ts";
import type { GcpError } from "../client/errors.ts";
import { isStarting, type Vm } from "../client/resources.ts";

/** How an operation has ended. One that is still running, or could not be read, has no outcome. */
export interface Outcome {
  error?: GcpError;
}

export interface Observed {
  /** By name. */
  vms: ReadonlyMap<string, Vm>;
  /** By request id. Each was read before the VM that it concerns. */
  outcomes: ReadonlyMap<string, Outcome>;
}

export type Failure = NonNullable<GcpCall["failure"]>;

export type LaunchStatus =
  | { kind: "pending" }
  | { kind: "started" }
  | { kind: "failed"; failure: Failure }
  /** Its name is not used again. Should the VM appear after all, its labels bring it into the group. */
  | { kind: "abandoned" };

/** Google does not say how long it remembers a request id, so an insert is repeated only briefly. */
const REPEAT_MS = 2 * MINUTE;
/** A zone that only returns errors is given up sooner, as another may work. */
const ERRORS_MS = 30 * SECOND;
const OPERATION_MS = 10 * MINUTE;
/** How long the last drain check is valid. After that the VM may be in use again, as after a restore from backup. */
const DRAIN_CHECK_MS = 15 * SECOND;

export const isUnanswered = ({ operation, failure }: GcpCall): boolean => !operation && !failure;

function failureOf(call: GcpCall, { outcomes }: Observed): Failure | undefined {
  const error = outcomes.get(call.requestId)?.error;
  return call.failure ?? (error && { reason: error.reason, why: error.message });
}

/** Why a launch that has not ended is taken as its zone's failure, if it is. */
function whyStalled(
  { at, operation, trouble, name }: GcpLaunch,
  exists: boolean,
  now: number,
): string | undefined {
  if (exists || operation)
    return exists && now - at > OPERATION_MS ? `${name} has not started in 10 minutes.` : undefined;
  return now - at > ERRORS_MS ? trouble : undefined;
}

export function launchStatusOf(launch: GcpLaunch, observed: Observed, now: number): LaunchStatus {
  const vm = observed.vms.get(launch.name);
  if (vm?.status === "RUNNING") return { kind: "started" };
  const failure = failureOf(launch, observed);
  if (failure) return { kind: "failed", failure };
  const ended = observed.outcomes.has(launch.requestId);
  const why = !ended && (!vm || isStarting(vm)) && whyStalled(launch, vm !== undefined, now);
  if (why) return { kind: "failed", failure: { reason: "Unavailable", why } };
  const overdue = now - launch.at > (launch.operation || vm ? OPERATION_MS : REPEAT_MS);
  if (ended || overdue) return { kind: "abandoned" };
  // With no operation to ask, a VM that has stopped already is all that we will learn.
  return vm && !isStarting(vm) && !launch.operation ? { kind: "abandoned" } : { kind: "pending" };
}

/** The deletions whose VM is still there, each with its failure if it has had one. */
export function settleDeletions(deletions: readonly GcpCall[], observed: Observed, now: number): GcpCall[] {
  return deletions
    .filter(({ name }) => observed.vms.has(name))
    .map((call) => {
      const outlived = observed.outcomes.has(call.requestId)
        ? { reason: "Refused", why: "The VM is still there, though its deletion has ended." }
        : undefined;
      const timedOut =
        isUnanswered(call) && now - call.at > DRAIN_CHECK_MS
          ? { reason: "Unavailable", why: "Compute Engine has not answered." }
          : undefined;
      return { ...call, failure: failureOf(call, observed) ?? outlived ?? timedOut };
    });
}
