import type { Operation, Operations, OperationTarget } from "./operations.ts";
import type { Project } from "./project.ts";

export interface Request {
  project: Project;
  operations: Operations;
  caller: string;
  /** As the URL names it. */
  projectId: string;
  /** `zones/ZONE`, `regions/REGION`, `global` or `aggregated`. */
  scope: string;
  /** The collection or resource, such as `zones/ZONE/instances/NAME`, without the verb. */
  path: string;
  query: Record<string, string | undefined>;
  body: unknown;
  /** The zones that do not answer this call. */
  unreachableZones: readonly string[];
  /** Records that the call needs these permissions too, and refuses it if the caller lacks one. */
  need(...permissions: string[]): void;
  /** Answers with an operation that follows `work`. */
  operate(target: OperationTarget, work?: () => unknown): Operation;
}

export interface Route {
  /** The method and the path in the project, with `*` for each name: `POST zones/*\/instances/*\/stop`. */
  pattern: string;
  permission: string;
  /** The query parameters that are modelled. */
  parameters?: readonly string[];
  /** It also answers for other projects, as for public images. */
  anyProject?: boolean;
  handle(request: Request): object | Promise<object>;
}

export const WRITE_PARAMETERS = ["requestId"];
export const LIST_PARAMETERS = ["filter", "maxResults", "pageToken", "orderBy", "returnPartialSuccess"];

/** Each kind of scope, with the name of its operations in IAM. */
export const SCOPES = { "zones/*": "zone", "regions/*": "region", global: "global" };
