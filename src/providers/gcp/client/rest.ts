import { request as httpRequest, type IncomingMessage, type RequestOptions } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";
import { regionOfZone } from "../../../api/gce-marks.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { childController } from "../../../runtime/signals.ts";
import { backoffMs, SECOND, sleep } from "../../../runtime/time.ts";
import { VERSION } from "../../../runtime/version.ts";
import type { CloudAccess } from "../../access.ts";
import { egressAgent } from "../../egress.ts";
import { Credentials } from "./credentials.ts";
import { errorOfReply, GcpError, hasReason } from "./errors.ts";
import { Throttle } from "./throttle.ts";

export interface Call {
  /** The IAM permission that names the call, in errors and metrics. */
  permission: string;
  /** The segments below the API's own path, such as `/compute/v1/projects/`. */
  path: string[];
  query?: Record<string, string | undefined>;
  signal?: AbortSignal;
}

export interface Write extends Call {
  method: "POST" | "DELETE";
  body?: object;
}

const TIMEOUT_MS = 20 * SECOND;
const READ_RETRIES = 2;

/** Rate quotas are counted by project, region and kind of call. */
const quotaOf = ({ permission, path: [project, scope, place = ""] }: Call): string =>
  `${project} ${scope === "zones" ? regionOfZone(place) : scope} ${permission}`;

const COMPUTE_API = { host: "compute", path: "compute/v1/projects", scope: "compute" };
export const BILLING_API = { host: "cloudbilling", path: "v1/services", scope: "cloud-platform" };

/** HTTP to one of Google's APIs. */
export class Rest {
  readonly #access: CloudAccess;
  readonly #base: string;
  readonly #agent = egressAgent();
  readonly #credentials: Credentials;
  readonly #throttle: Throttle;

  constructor(access: CloudAccess, endpoint?: string, { host, path, scope } = COMPUTE_API) {
    this.#credentials = new Credentials(scope);
    this.#access = access;
    this.#throttle = new Throttle(access.clock);
    this.#base = `${(endpoint || `https://${host}.googleapis.com`).replace(/\/+$/, "")}/${path}/`;
  }

  /** Safe to repeat, so a failure that came quickly and is transient is retried. */
  async read<T>(call: Call): Promise<T> {
    const { clock } = this.#access;
    const giveUpAt = clock.now() + TIMEOUT_MS / 2;
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#send<T>(call);
      } catch (error) {
        const brief = hasReason(error, "Unavailable", "Unauthenticated") && clock.now() < giveUpAt;
        if (attempt >= READ_RETRIES || !brief) throw error;
        await sleep(backoffMs(attempt, 200, SECOND), call.signal);
      }
    }
  }

  /** Sent once. Undefined in a dry run, which sends nothing. */
  async write<T>(call: Write): Promise<T | undefined> {
    if (!this.#access.dryRun) return this.#send<T>(call);
    // Not the body, which can hold a join token.
    this.#access.log.info({ path: call.path.join("/") }, `Dry run: would call ${call.permission}`);
    return undefined;
  }

  async #send<T>(call: Call | Write): Promise<T> {
    const quota = quotaOf(call);
    this.#throttle.check(quota);
    const headers = await this.#credentials.headers();
    call.signal?.throwIfAborted();
    // Last of all: fetching a token can outlast the lease.
    if ("method" in call) this.#access.guard();
    const started = performance.now();
    const report = (error?: string): void =>
      this.#access.observe({ cloud: "gcp", action: call.permission, ms: performance.now() - started, error });
    try {
      const result = await this.#exchange<T>(call, headers);
      report();
      this.#throttle.accepted(quota);
      return result;
    } catch (cause) {
      const error = cause instanceof GcpError ? cause : unanswered(call, cause);
      if (error.reason === "Unauthenticated") this.#credentials.forget();
      if (error.reason === "Throttled") this.#throttle.refused(quota, error, "method" in call);
      report(error.reason);
      throw error;
    }
  }

  async #exchange<T>(call: Call & Partial<Write>, headers: Record<string, string>): Promise<T> {
    const url = new URL(this.#base + call.path.map(encodeURIComponent).join("/"));
    for (const [key, value] of Object.entries(call.query ?? {})) if (value) url.searchParams.set(key, value);
    const scope = childController(call.signal);
    const timer = setTimeout(
      () => scope.abort(new Error(`no answer in ${TIMEOUT_MS / SECOND} s`)),
      TIMEOUT_MS,
    );
    try {
      const response = await this.#request(url, call.body && JSON.stringify(call.body), {
        method: call.method,
        headers: { ...headers, "content-type": "application/json", "user-agent": `nodetide/${VERSION}` },
        signal: scope.signal,
      });
      const body = await text(response);
      const { statusCode = 0 } = response;
      if (statusCode >= 300) throw errorOfReply(call.permission, statusCode, body);
      return JSON.parse(body);
    } finally {
      clearTimeout(timer);
      scope.abort(null);
    }
  }

  #request(url: URL, body: string | undefined, options: RequestOptions): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const request =
        url.protocol === "https:"
          ? httpsRequest(url, { ...options, agent: this.#agent })
          : httpRequest(url, options);
      request.on("response", resolve).on("error", reject).end(body);
    });
  }
}

/** An aborted request keeps the reason in its cause. */
function unanswered({ permission }: Call, cause: unknown): GcpError {
  return new GcpError("Unavailable", `${permission} failed: ${messageOf(Object(cause).cause ?? cause)}`, {
    cause,
  });
}
