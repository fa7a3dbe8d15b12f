import { messageOf, TerminalError } from "../../../runtime/errors.ts";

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

const MAX_QUOTED = 300;

/** Without the token that EC2 appends, which is long and differs each time. */
const quote = (cause: unknown): string =>
  `"${messageOf(cause)
    .replace(/\s*Encoded authorization failure message.*/s, "")
    .slice(0, MAX_QUOTED)}"`;

function whyDenied(action: string, cause: unknown): string {
  const text = messageOf(cause);
  // Allowing the action would not help with these, so only AWS's own words can.
  const elsewhere = /explicit deny|service control policy|permissions boundary|VPC endpoint|launch template/i;
  const [, named = action] = /not authorized to perform:? ([\w-]+:\w+)/.exec(text) ?? [];
  return elsewhere.test(text) || named !== action
    ? `AWS denied ${action}: ${quote(cause)}`
    : `AWS denied ${action}. Allow it in the IAM policy of nodetide's role.`;
}

/** The SDK hides which source of credentials failed, but EKS sets each one's variables. */
function whyNoCredentials(cause: unknown, refusedBySts: boolean): string {
  const { AWS_ROLE_ARN: role, AWS_CONTAINER_CREDENTIALS_FULL_URI: agent } = process.env;
  if (refusedBySts) {
    const { code } = new AwsError("", cause);
    const fix = DENIED.test(code)
      ? "The role's trust policy must name whoever assumes it: with IRSA, this pod's namespace and service account."
      : "Check the role's trust policy and, with IRSA, that IAM has the cluster's OIDC provider.";
    return `STS gave no credentials${role ? ` for ${role}` : ""}: ${quote(cause)}. ${fix}`;
  }
  return agent
    ? `No AWS credentials came from ${agent}. EKS Pod Identity needs the eks-pod-identity-agent add-on on this node, and a role that trusts pods.eks.amazonaws.com.`
    : "No AWS credentials were found. Give nodetide an IAM role.";
}

/**
 * Turns what the SDK threw into an error that names the action and, where there is one, the fix.
 * An answer to a call that was never `sent` is STS's, to the SDK's request for credentials.
 */
export function explainFailure(action: string, cause: unknown, sent = true): Error {
  const error = new AwsError(action, cause);
  const terminal = (reason: string, message: string): Error =>
    new TerminalError(reason, message, { cause: error });
  if (/^Region is missing/.test(messageOf(cause))) {
    return terminal("NoRegion", "No AWS region is set. Set AWS_REGION or --aws-region.");
  }
  if (sent) return DENIED.test(error.code) ? terminal("PermissionDenied", whyDenied(action, cause)) : error;
  if (Object(cause).name?.endsWith("ProviderError")) {
    return terminal("NoCredentials", whyNoCredentials(cause, false));
  }
  if (error.status && error.status < 500 && !isThrottle(cause)) {
    return terminal("NoCredentials", whyNoCredentials(cause, true));
  }
  return Object(cause).$metadata
    ? new Error(`${action} was not sent, as STS gave no credentials: ${messageOf(cause)}`, { cause })
    : error;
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
