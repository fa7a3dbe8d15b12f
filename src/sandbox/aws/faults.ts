import type { Fault as AnyFault } from "../faults.ts";

/** `lostReply`: the call has its effect, and then the connection is cut. */
export type FaultKind = "rateLimit" | "serverError" | "expiredCredentials" | "lostReply";

/** Its `action` is an IAM action, such as `autoscaling:SetDesiredCapacity`. */
export type Fault = AnyFault & { kind: FaultKind };
