import type { CloudCall } from "../machine.ts";

/** `lostReply`: the call has its effect, and then the connection is cut. */
export type FaultKind = "rateLimit" | "serverError" | "expiredCredentials" | "lostReply";

/** A field that is left out matches everything. */
export interface Fault {
  kind: FaultKind;
  /** An IAM action, such as `autoscaling:SetDesiredCapacity`. */
  action?: string;
  caller?: string;
  probability?: number;
  /** How many more calls it hits. Left out: no end. */
  count?: number;
}

export function drawFault(faults: Fault[], call: CloudCall, random: () => number): FaultKind | undefined {
  for (const fault of faults) {
    const applies =
      (fault.action ?? call.action) === call.action && (fault.caller ?? call.caller) === call.caller;
    if (!applies || fault.count === 0 || random() >= (fault.probability ?? 1)) continue;
    if (fault.count) fault.count--;
    return fault.kind;
  }
  return undefined;
}
