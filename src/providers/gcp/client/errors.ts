import { TerminalError } from "../../../runtime/errors.ts";
import type { Operation } from "./resources.ts";

export type GcpErrorReason =
  | "NotFound"
  | "AlreadyExists"
  | "PermissionDenied"
  | "NoCredentials"
  /** The token was refused. */
  | "Unauthenticated"
  | "QuotaExceeded"
  | "OutOfStock"
  | "SubnetFull"
  | "Throttled"
  /** The request itself is wrong, or an operation failed for another reason. */
  | "Refused"
  /** No answer, or none that says what happened: a write may have taken effect. */
  | "Unavailable";

export class GcpError extends Error {
  readonly reason: GcpErrorReason;

  constructor(reason: GcpErrorReason, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

export const hasReason = (error: unknown, ...reasons: GcpErrorReason[]): error is GcpError =>
  error instanceof GcpError && reasons.includes(error.reason);

/** A retry may succeed. */
export const isTransient = (error: unknown): boolean =>
  hasReason(error, "Unavailable", "Throttled", "Unauthenticated");

/** For `catch`: throws a permanent failure as a TerminalError, whose reason goes into the condition. */
export function rethrowTerminal(error: unknown): never {
  if (!(error instanceof GcpError) || isTransient(error)) throw error;
  // To the reconciler "NotFound" says that the group is gone, and a missing project says no such thing.
  const reason = error.reason === "NotFound" ? "Refused" : error.reason;
  throw new TerminalError(reason, error.message, { cause: error });
}

function parseReply(body: string): { reason?: string; message?: string } {
  try {
    const { error } = JSON.parse(body);
    return { reason: error.errors?.[0]?.reason, message: error.message };
  } catch {
    return {};
  }
}

function reasonOf(status: number, reason = ""): GcpErrorReason {
  // Rate limits come as 403, like a missing permission.
  if (status === 429 || /rateLimitExceeded/i.test(reason)) return "Throttled";
  if (reason === "quotaExceeded") return "QuotaExceeded";
  if (status === 401) return "Unauthenticated";
  if (status === 403) return "PermissionDenied";
  // A proxy's 404 is no proof of absence.
  if (status === 404) return reason === "notFound" ? "NotFound" : "Unavailable";
  if (reason === "alreadyExists") return "AlreadyExists";
  return status >= 400 && status < 500 && status !== 408 ? "Refused" : "Unavailable";
}

/** `permission` is the one that the call needs first; the reply may name another. */
export function errorOfReply(permission: string, status: number, body: string): GcpError {
  const { reason, message = `HTTP ${status}: ${body.slice(0, 200).trim()}` } = parseReply(body);
  const problem = reasonOf(status, reason);
  const missing = /Required '([\w.]+)' permission/.exec(message)?.[1];
  const fix =
    problem === "PermissionDenied" && missing ? ` Grant ${missing} to nodetide's service account.` : "";
  return new GcpError(problem, `${permission} failed: ${message.replace(/\.?$/, ".")}${fix}`);
}

const OPERATION_REASONS: [code: RegExp, problem: GcpErrorReason][] = [
  [/RESOURCE_POOL_EXHAUSTED|INSUFFICIENT_CAPACITY/, "OutOfStock"],
  [/IP_SPACE_EXHAUSTED/, "SubnetFull"],
  [/QUOTA/, "QuotaExceeded"],
  [/^(PERMISSIONS_ERROR|SERVICE_ACCOUNT_ACCESS_DENIED)/, "PermissionDenied"],
  [/^(RATE_LIMIT_EXCEEDED|RESOURCE_OPERATION_RATE_EXCEEDED)/, "Throttled"],
];

/** Undefined while the operation runs, and when it has succeeded. */
export function errorOfOperation({ status, error }: Operation): GcpError | undefined {
  if (status !== "DONE" || !error) return undefined;
  const { code = "UNKNOWN", message = "" } = error.errors?.[0] ?? {};
  // A zone that takes a Spot VM back before it has started has none to spare, and nor has a full reservation.
  if (/due to preemption|not have available resources|No available resources/.test(message))
    return new GcpError("OutOfStock", message);
  const [, problem = "Refused"] = OPERATION_REASONS.find(([pattern]) => pattern.test(code)) ?? [];
  return new GcpError(problem, `${code}: ${message}`);
}
