import { STATUS_CODES } from "node:http";
import { link, timestamp } from "./catalog.ts";
import { found, OperationError } from "./errors.ts";
import { listOf } from "./listing.ts";
import type { Project } from "./project.ts";
import { LIST_PARAMETERS, type Route, SCOPES } from "./route.ts";

export interface Operation {
  kind: "compute#operation";
  id: string;
  name: string;
  selfLink: string;
  zone?: string;
  region?: string;
  operationType: string;
  targetLink: string;
  targetId: string;
  clientOperationId?: string;
  user: string;
  status: "RUNNING" | "DONE";
  statusMessage?: string;
  progress: number;
  insertTime: string;
  startTime: string;
  endTime?: string;
  httpErrorStatusCode?: number;
  httpErrorMessage?: string;
  error?: OperationError["body"];
}

export interface OperationTarget {
  type: string;
  /** The path of the resource. */
  target: string;
  targetId: string;
}

interface Origin extends OperationTarget {
  caller: string;
  requestId?: string;
  /** Equal for a call and its repeats. */
  repeatKey?: string;
  statusMessage?: string;
}

interface Entry {
  operation: Operation;
  done: Promise<void>;
  repeatKey?: string;
}

const RETAINED = 20_000;
const FILTER_FIELDS =
  "id name zone operationType targetLink targetId clientOperationId user status insertTime endTime".split(
    " ",
  );

async function follow(project: Project, operation: Operation, work?: () => unknown): Promise<void> {
  try {
    await work?.();
  } catch (error) {
    if (!(error instanceof OperationError)) throw error;
    operation.httpErrorStatusCode = error.status;
    operation.httpErrorMessage = STATUS_CODES[error.status]?.toUpperCase();
    operation.error = error.body;
  }
  Object.assign(operation, { status: "DONE", progress: 100, endTime: timestamp(project.now) });
}

export class Operations {
  readonly #project: Project;
  readonly #byPath = new Map<string, Entry>();
  readonly #byRepeatKey = new Map<string | undefined, Operation>();

  constructor(project: Project) {
    this.#project = project;
  }

  /** Starts `work` at once, and returns the operation as it was before that. */
  begin(origin: Origin, work?: () => unknown): Operation {
    const { now } = this.#project;
    const id = this.#project.newId();
    const name = `operation-${now}-${BigInt(id).toString(16)}`;
    const scope = origin.target.match(/^(zones|regions)\/[^/]+/)?.[0] ?? "global";
    const path = `${scope}/operations/${name}`;
    const operation: Operation = {
      kind: "compute#operation",
      id,
      name,
      selfLink: link(path),
      ...(scope.startsWith("zones/") && { zone: link(scope) }),
      ...(scope.startsWith("regions/") && { region: link(scope) }),
      operationType: origin.type,
      targetLink: link(origin.target),
      targetId: origin.targetId,
      clientOperationId: origin.requestId,
      user: origin.caller,
      status: "RUNNING",
      statusMessage: origin.statusMessage,
      progress: 0,
      insertTime: timestamp(now),
      startTime: timestamp(now),
    };
    const accepted = { ...operation };
    const { repeatKey } = origin;
    this.#byPath.set(path, { operation, repeatKey, done: follow(this.#project, operation, work) });
    if (repeatKey) this.#byRepeatKey.set(repeatKey, operation);
    this.#forgetOldest();
    return accepted;
  }

  repeated(repeatKey: string | undefined): Operation | undefined {
    return this.#byRepeatKey.get(repeatKey);
  }

  get(path: string): Entry {
    return found(this.#byPath.get(path), path);
  }

  all(): Operation[] {
    return [...this.#byPath.values()].map(({ operation }) => operation);
  }

  #forgetOldest(): void {
    for (const [path, { repeatKey }] of this.#byPath) {
      if (this.#byPath.size <= RETAINED) return;
      this.#byPath.delete(path);
      this.#byRepeatKey.delete(repeatKey);
    }
  }
}

export const operationRoutes: Route[] = Object.entries(SCOPES).flatMap(([scope, word]): Route[] => [
  {
    pattern: `GET ${scope}/operations/*`,
    permission: `compute.${word}Operations.get`,
    handle: ({ operations, path }) => operations.get(path).operation,
  },
  {
    pattern: `POST ${scope}/operations/*/wait`,
    permission: `compute.${word}Operations.get`,
    async handle({ project, operations, path }) {
      const { operation, done } = operations.get(path);
      await Promise.race([done, project.wait(project.settings.operationWaitSeconds)]);
      return operation;
    },
  },
  {
    pattern: `GET ${scope}/operations`,
    permission: `compute.${word}Operations.list`,
    parameters: LIST_PARAMETERS,
    handle: (request) => listOf(request, "operation", request.operations.all(), FILTER_FIELDS),
  },
]);
