import { resourceName } from "./catalog.ts";

/** A call refused at once. */
export class ApiError extends Error {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string, message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }

  get body(): object {
    const { status, reason, message } = this;
    const domain = reason === "rateLimitExceeded" ? "usageLimits" : "global";
    return { error: { code: status, message, errors: [{ message, domain, reason }] } };
  }
}

/** A call that was accepted and failed later. Its operation ends `DONE`, with this error. */
export class OperationError extends Error {
  readonly status: number;
  readonly code: string;
  readonly errorDetails?: object[];

  constructor(status: number, code: string, message: string, errorDetails?: object[]) {
    super(message);
    this.status = status;
    this.code = code;
    this.errorDetails = errorDetails;
  }

  get body(): { errors: { code: string; message: string; errorDetails?: object[] }[] } {
    const { code, message, errorDetails } = this;
    return { errors: [{ code, message, errorDetails }] };
  }
}

export function invalid(field: string, value: unknown, why: string): ApiError {
  const shown = typeof value === "string" ? value : (JSON.stringify(value) ?? "");
  return new ApiError(400, "invalid", `Invalid value for field '${field}': '${shown.slice(0, 200)}'. ${why}`);
}

export function notFound(path: string): ApiError {
  return new ApiError(404, "notFound", `The resource '${resourceName(path)}' was not found`);
}

export function alreadyExists(path: string): ApiError {
  return new ApiError(409, "alreadyExists", `The resource '${resourceName(path)}' already exists`);
}

export function unavailable(): ApiError {
  return new ApiError(503, "backendError", "The service is currently unavailable.");
}

/** 400, because a client would take 404 for absence and would retry 501. */
export function notModelled(what: string): ApiError {
  return new ApiError(400, "notModelled", `The sandbox does not model ${what}.`);
}

export function found<T>(resource: T | undefined, path: string): T {
  if (resource === undefined) throw notFound(path);
  return resource;
}
