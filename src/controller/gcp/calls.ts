// What a reading says of the inserts and deletes on record.

import type { GcpCall } from "../../api/gcp-ledger.ts";
import { isStarting } from "../../cloud/gcp/resources.ts";
import { MINUTE } from "../../runtime/time.ts";
import type { GcpGroup } from "./reading.ts";

export type Evidence = Pick<GcpGroup, "vms" | "outcomes">;
export type Failure = NonNullable<GcpCall["failure"]>;

export type Fate =
  | { kind: "pending" }
  | { kind: "started" }
  | { kind: "failed"; failure: Failure }
  /** Its name is retired. Should the VM appear after all, its labels bring it into the group. */
  | { kind: "abandoned" };

/** Google does not say how long it remembers a request id, so an insert is repeated only briefly. */
const REPEAT_MS = 2 * MINUTE;
const OPERATION_MS = 10 * MINUTE;

export const isUnanswered = ({ operation, failure }: GcpCall): boolean => !operation && !failure;

function failureOf(call: GcpCall, { outcomes }: Evidence): Failure | undefined {
  const error = outcomes.get(call.requestId)?.error;
  return call.failure ?? (error && { reason: error.reason, why: error.message });
}

export function fateOf(launch: GcpCall, evidence: Evidence, now: number): Fate {
  const vm = evidence.vms.get(launch.name);
  if (vm?.status === "RUNNING") return { kind: "started" };
  const failure = failureOf(launch, evidence);
  if (failure) return { kind: "failed", failure };
  const ended = evidence.outcomes.has(launch.requestId);
  const overdue = now - launch.at > (launch.operation || vm ? OPERATION_MS : REPEAT_MS);
  if (ended || overdue) return { kind: "abandoned" };
  // With no operation to ask, a VM that has stopped already is all that we will learn.
  return vm && !isStarting(vm) && !launch.operation ? { kind: "abandoned" } : { kind: "pending" };
}

/** The deletions whose VM is still there, each with its failure if it has had one. */
export function settleDeletions(deletions: readonly GcpCall[], evidence: Evidence): GcpCall[] {
  return deletions
    .filter(({ name }) => evidence.vms.has(name))
    .map((call) => {
      const outlived = evidence.outcomes.has(call.requestId)
        ? { reason: "Refused", why: "The VM is still there, though its deletion has ended." }
        : undefined;
      return { ...call, failure: failureOf(call, evidence) ?? outlived };
    });
}
