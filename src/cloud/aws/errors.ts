import { messageOf, TerminalError } from "../../runtime/errors.ts";

/** A call to AWS that failed. `status` is absent when no answer came. */
export class AwsError extends Error {
  readonly action: string;
  readonly code: string;
  readonly status: number | undefined;

  constructor(action: string, cause: unknown) {
    super(`${action} failed: ${messageOf(cause)}`, { cause });
    const { name = "Error", code, Code, $metadata } = Object(cause);
    this.action = action;
    this.code = Code ?? (name === "Error" ? (code ?? name) : name);
    this.status = $metadata?.httpStatusCode;
  }
}

const DENIED = /^(AccessDenied(Exception)?|UnauthorizedOperation)$/;

const THROTTLED = /^(Throttling(Exception)?|RequestLimitExceeded|RequestThrottled|TooManyRequestsException)$/;

/** Of what the SDK threw. */
export function isThrottle(cause: unknown): boolean {
  const { code, status } = new AwsError("", cause);
  return status === 429 || THROTTLED.test(code);
}

/** Turns what the SDK threw into an error that names the action and, where there is one, the fix. */
export function explainFailure(action: string, cause: unknown): Error {
  const error = new AwsError(action, cause);
  const terminal = (reason: string, message: string): Error =>
    new TerminalError(reason, message, { cause: error });
  if (DENIED.test(error.code)) {
    return terminal(
      "PermissionDenied",
      `AWS denied ${action}. Allow it in the IAM policy of nodetide's role.`,
    );
  }
  if (error.code === "CredentialsProviderError") {
    return terminal("NoCredentials", "No AWS credentials were found. Give nodetide an IAM role.");
  }
  if (/^Region is missing/.test(messageOf(cause))) {
    return terminal("NoRegion", "No AWS region is set. Set AWS_REGION or --aws-region.");
  }
  return error;
}

export function awsErrorOf(error: unknown): AwsError | undefined {
  const inner = error instanceof TerminalError ? error.cause : error;
  return inner instanceof AwsError ? inner : undefined;
}

/** Auto Scaling tells most refusals apart by their text alone. */
export function isRefusal(error: unknown, text: RegExp): boolean {
  return awsErrorOf(error)?.code === "ValidationError" && text.test(messageOf(error));
}

export const isDenied = (error: unknown): boolean =>
  error instanceof TerminalError && error.reason === "PermissionDenied";

/** Whether a write that failed may have taken effect all the same. Only a refusal proves that it did not. */
export function mayHaveActed(error: unknown): boolean {
  if (!(error instanceof AwsError)) return false;
  return error.status === undefined || error.status < 400 || error.status >= 500;
}
