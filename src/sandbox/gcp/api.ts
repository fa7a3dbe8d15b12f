// What every Compute call goes through: routing, faults, permissions, repeats and the record of calls.

import type { IncomingMessage, ServerResponse } from "node:http";
import { messageOf } from "../../runtime/errors.ts";
import { MINUTE } from "../../runtime/time.ts";
import { drawFault, type FaultKind, seededRandom } from "../faults.ts";
import type { CloudCall } from "../machine.ts";
import { skusRoute } from "./billing.ts";
import { lastSegment, resourceName, ZONES } from "./catalog.ts";
import { ApiError, OperationError, unavailable } from "./errors.ts";
import { groupRoutes } from "./groups.ts";
import { hardwareRoutes } from "./hardware.ts";
import { imageRoutes } from "./images.ts";
import { instanceRoutes } from "./instances.ts";
import { type Operations, operationRoutes } from "./operations.ts";
import type { Project } from "./project.ts";
import type { Request } from "./route.ts";
import { checkAddress, type Match, matchRoute } from "./router.ts";
import { templateRoutes } from "./templates.ts";

const MAX_CALLS = 50_000;
const MAX_BODY_BYTES = 2 * 1024 * 1024;

const REFUSALS: Partial<Record<FaultKind, () => ApiError>> = {
  rateLimit: () => new ApiError(403, "rateLimitExceeded", "Rate Limit Exceeded"),
  serverError: unavailable,
  expiredCredentials: () => new ApiError(401, "authError", "Request had invalid authentication credentials."),
};

function failOperation(): never {
  throw new OperationError(503, "INTERNAL_ERROR", "Internal error. Please try again.");
}

async function readJson(request: IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request) {
    size += chunk.length;
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  if (size > MAX_BODY_BYTES) throw new ApiError(413, "requestTooLarge", "The request is larger than 2 MiB.");
  try {
    return JSON.parse(Buffer.concat(chunks).toString() || "{}");
  } catch {
    throw new ApiError(400, "parseError", "Invalid JSON payload received.");
  }
}

const asApiError = (error: unknown): ApiError =>
  error instanceof ApiError
    ? error
    : new ApiError(500, "internalError", `The sandbox failed: ${messageOf(error)}`);

function reply(response: ServerResponse, result: object): void {
  const [status, body] = result instanceof ApiError ? [result.status, result.body] : [200, result];
  response.writeHead(status, { "Content-Type": "application/json; charset=UTF-8" }).end(JSON.stringify(body));
}

export class ComputeApi {
  readonly calls: CloudCall[] = [];
  readonly #routes = [
    ...instanceRoutes,
    ...templateRoutes,
    ...operationRoutes,
    ...hardwareRoutes,
    ...imageRoutes,
    ...groupRoutes(),
  ];
  readonly #project: Project;
  readonly #operations: Operations;
  /** Apart from the project's own, so that a fault does not change the ids that a seed gives. */
  readonly #random: () => number;
  readonly #spent = new Map<string, { minute: number; calls: number }>();

  constructor(project: Project, operations: Operations) {
    this.#project = project;
    this.#operations = operations;
    this.#random = seededRandom(project.random() * 2 ** 32);
  }

  handle(request: IncomingMessage, response: ServerResponse): void {
    this.#serve(request, response).catch((error) => reply(response, asApiError(error)));
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { settings } = this.#project;
    const { method = "", url = "", headers } = request;
    const body = await readJson(request);
    const match = matchRoute(this.#routes, method, new URL(`http://compute${url}`));
    const call: CloudCall = {
      action: match.route.permission,
      caller: headers.authorization?.match(/^Bearer +(.+)$/i)?.[1] ?? "anonymous",
      params: { method, path: match.path, ...match.query, body },
      at: this.#project.now,
    };
    await settings.beforeCall?.(call);

    const fault = this.#faultOf(call, lastSegment(match.scope));
    const records = [call];
    this.#record(call);
    let result: object;
    try {
      result = await this.#perform(match, records, call, fault);
    } catch (error) {
      const refusal = asApiError(error);
      for (const record of records) record.error = refusal.reason;
      result = refusal;
    }
    await settings.afterCall?.(call);
    if (fault === "lostReply") response.destroy();
    else reply(response, result);
  }

  #faultOf(call: CloudCall, place: string): FaultKind | undefined {
    const { faults, zoneFaults, callsPerMinute } = this.#project.settings;
    const minute = Math.floor(call.at / MINUTE);
    const spent = this.#spent.get(call.action);
    const calls = spent?.minute === minute ? spent.calls + 1 : 1;
    this.#spent.set(call.action, { minute, calls });
    if (calls > (callsPerMinute[call.action] ?? Infinity)) return "rateLimit";
    for (const { zone, kind, action = call.action } of zoneFaults) {
      if (zone === place && action === call.action && kind !== "neverJoins") return kind;
    }
    return drawFault(faults, call, this.#random)?.kind;
  }

  #perform(match: Match, records: CloudCall[], call: CloudCall, fault?: FaultKind): object | Promise<object> {
    const { route, projectId, scope, path, query } = match;
    const { caller } = call;
    const refusal = fault && REFUSALS[fault];
    if (refusal) throw refusal();
    checkAddress(match);
    if (route !== skusRoute) this.#authorize(call, path);
    const unreachableZones = this.#unreachableZones(scope, fault);
    if (unreachableZones.includes(lastSegment(scope))) throw unavailable();

    const { requestId } = query;
    const repeatKey = requestId && `${route.pattern} ${path} ${requestId}`;
    const need: Request["need"] = (...permissions) => {
      for (const action of permissions) {
        const record = { ...call, action };
        records.push(record);
        this.#record(record);
        this.#authorize(record, path);
      }
    };
    const operations = this.#operations;
    const operate: Request["operate"] = (target, work) =>
      operations.begin(
        { ...target, caller, requestId, repeatKey },
        fault === "failedOperation" ? failOperation : work,
      );
    const context = { project: this.#project, operations, caller, body: call.params.body, unreachableZones };
    return (
      operations.repeated(repeatKey) ??
      route.handle({ ...context, projectId, scope, path, query, need, operate })
    );
  }

  #unreachableZones(scope: string, fault?: FaultKind): readonly string[] {
    const { unreachableZones } = this.#project.settings;
    if (fault !== "partialListing" || scope !== "aggregated") return unreachableZones;
    const unlucky = Math.floor(this.#random() * ZONES.length);
    return ZONES.filter((zone, index) => index === unlucky || unreachableZones.includes(zone));
  }

  #authorize({ action, caller }: CloudCall, path: string): void {
    const { permissions } = this.#project.settings;
    if (!Object.hasOwn(permissions, caller) || permissions[caller]?.includes(action)) return;
    throw new ApiError(403, "forbidden", `Required '${action}' permission for '${resourceName(path)}'`);
  }

  #record(call: CloudCall): void {
    if (this.calls.push(call) > MAX_CALLS) this.calls.splice(0, MAX_CALLS / 10);
  }
}
