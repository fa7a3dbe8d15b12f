interface Status {
  kind?: string;
  reason?: string;
  message?: string;
  details?: { causes?: { reason?: string; message?: string }[] };
}

/** A refusal by the API server, or by something in front of it. */
export class KubeError extends Error {
  readonly status: number;
  /** From the Status object. Empty when the reply was not one, as from a proxy. */
  readonly reason: string;
  readonly causes: { reason?: string; message?: string }[];
  readonly retryAfterMs: number | undefined;

  constructor(status: number, body: string, retryAfter?: string) {
    const parsed = parseStatus(body);
    super(parsed?.message ?? `The API server answered ${status}: ${body.slice(0, 200).trim()}`);
    this.status = status;
    this.reason = parsed?.reason ?? "";
    this.causes = parsed?.details?.causes ?? [];
    this.retryAfterMs = Number(retryAfter) > 0 ? Number(retryAfter) * 1000 : undefined;
  }
}

function parseStatus(body: string): Status | undefined {
  try {
    const status: Status | null = JSON.parse(body);
    return status?.kind === "Status" ? status : undefined;
  } catch {
    return undefined;
  }
}

export const hasStatus = (error: unknown, status: number): error is KubeError =>
  error instanceof KubeError && error.status === status;

/** Only the API server's own answer counts: a proxy's 404 is no proof of absence. */
export const isNotFound = (error: unknown): boolean => hasStatus(error, 404) && error.reason === "NotFound";
export const isConflict = (error: unknown): boolean => hasStatus(error, 409);
export const isForbidden = (error: unknown): boolean => hasStatus(error, 403);
