import type { IncomingMessage } from "node:http";
import type { KubeObject } from "../api/objects.ts";
import { backoffMs, sleep } from "../runtime/time.ts";
import type { TokenBucket } from "../runtime/token-bucket.ts";
import type { Connection } from "./connection.ts";
import { hasStatus, isConflict, isNotFound, KubeError } from "./errors.ts";
import { collectionPath, objectPath, type Ref, type Resource } from "./resources.ts";
import { type Call, type Query, Transport } from "./transport.ts";

export interface ClientOptions {
  /** The API server checks each write and stores nothing. */
  dryRun?: boolean;
  /** Called just before each write is sent. Throws to refuse it. */
  guard?: () => void;
  limit?: TokenBucket;
  maxSockets?: number;
}

interface CallOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
  subresource?: string;
}

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

type ListOptions = Selection & CallOptions & { resourceVersion?: string };

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string; remainingItemCount?: number };
}

export interface WatchEvent<T> {
  type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  object: T;
}

/** A JSON merge patch: null removes a key, and a list replaces the whole list. */
export type Patch = { metadata?: Record<string, unknown>; [field: string]: unknown };

const PAGE_SIZE = 500;
const MAX_CONFLICTS = 10;

async function readJson<T>(response: IncomingMessage): Promise<T> {
  const chunks: Buffer[] = [];
  for await (const chunk of response) chunks.push(chunk);
  return JSON.parse(Buffer.concat(chunks).toString());
}

function absentIfNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}

export class KubeClient {
  readonly namespace: string;
  readonly dryRun: boolean;
  readonly #transport: Transport;
  readonly #options: ClientOptions;

  constructor(connection: Connection, options: ClientOptions = {}) {
    this.namespace = connection.namespace;
    this.dryRun = options.dryRun ?? false;
    this.#transport = new Transport(connection, options.maxSockets ?? 32);
    this.#options = options;
  }

  /** Any call, sent once. */
  async request<T>(call: Call): Promise<T> {
    const { limit, guard } = this.#options;
    if (limit) await sleep(limit.reserveMs(), call.signal);
    if (call.method === "GET") return this.#transport.exchange(call, readJson<T>);
    if (!this.dryRun) return this.#transport.exchange(call, readJson<T>, guard);
    // A DELETE that has a body takes its options from there and ignores the query.
    const body = call.method === "DELETE" ? { ...Object(call.body), dryRun: ["All"] } : call.body;
    return this.#transport.exchange({ ...call, body, query: { ...call.query, dryRun: "All" } }, readJson<T>);
  }

  /** Undefined only when the API server says that there is no such object. */
  get<T extends KubeObject>(kind: Resource<T>, ref: Ref, options: CallOptions = {}): Promise<T | undefined> {
    const path = objectPath(kind, ref, options.subresource);
    return this.#read<T>({ ...options, method: "GET", path }).catch(absentIfNotFound);
  }

  async *pages<T extends KubeObject>(kind: Resource<T>, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, fieldSelector, resourceVersion } = options;
    let position: Query | undefined = { resourceVersion };
    while (position) {
      const query = { labelSelector, fieldSelector, limit: PAGE_SIZE, ...position };
      const page: Page<T> = await this.#read({
        ...options,
        method: "GET",
        path: collectionPath(kind, namespace),
        query,
      });
      yield page;
      position = page.metadata.continue ? { continue: page.metadata.continue } : undefined;
    }
  }

  async list<T extends KubeObject>(kind: Resource<T>, options: ListOptions = {}): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(kind, options)) items.push(...page.items);
    return items;
  }

  create<T extends KubeObject>(kind: Resource<T>, object: Patch, options: CallOptions = {}): Promise<T> {
    const path = collectionPath(kind, object.metadata?.namespace as string | undefined);
    const body = { apiVersion: kind.apiVersion, kind: kind.kind, ...object };
    return this.request({ ...options, method: "POST", path, body });
  }

  /** Refused with 409 unless the object's resourceVersion is current. */
  replace<T extends KubeObject>(kind: Resource<T>, object: T, options: CallOptions = {}): Promise<T> {
    const path = objectPath(kind, object.metadata, options.subresource);
    const body = { ...object, apiVersion: kind.apiVersion, kind: kind.kind };
    return this.request({ ...options, method: "PUT", path, body });
  }

  patch<T extends KubeObject>(
    kind: Resource<T>,
    ref: Ref,
    patch: Patch,
    options: CallOptions = {},
  ): Promise<T> {
    const path = objectPath(kind, ref, options.subresource);
    return this.request({
      ...options,
      method: "PATCH",
      path,
      body: patch,
      contentType: "application/merge-patch+json",
    });
  }

  /**
   * Compare-and-set: patches with the resourceVersion that `change` saw, and on a conflict reads and asks again.
   * `change` returns undefined for no write. Resolves to the latest object, or undefined when it is gone.
   */
  async update<T extends KubeObject>(
    kind: Resource<T>,
    ref: Ref,
    change: (current: T) => Patch | undefined,
    { known, ...options }: CallOptions & { known?: T } = {},
  ): Promise<T | undefined> {
    const tryOnce = async (seen: T | undefined): Promise<T | undefined> => {
      const current = seen ?? (await this.get(kind, ref, { signal: options.signal }));
      const patch = current && change(current);
      if (!current || !patch) return current;
      const metadata = { ...patch.metadata, resourceVersion: current.metadata.resourceVersion };
      return this.patch(kind, ref, { ...patch, metadata }, options).catch(absentIfNotFound);
    };
    for (let attempt = 0; ; attempt++) {
      try {
        return await tryOnce(attempt === 0 ? known : undefined);
      } catch (error) {
        if (!isConflict(error) || attempt >= MAX_CONFLICTS) throw error;
        if (attempt > 0) await sleep(backoffMs(attempt, 5, 200), options.signal);
      }
    }
  }

  /** False when it was gone already. A failed precondition is a 409. */
  async delete(
    kind: Resource,
    ref: Ref,
    options: CallOptions & {
      preconditions?: { uid?: string; resourceVersion?: string };
      gracePeriodSeconds?: number;
    } = {},
  ): Promise<boolean> {
    const { preconditions, gracePeriodSeconds } = options;
    const body = { apiVersion: "v1", kind: "DeleteOptions", preconditions, gracePeriodSeconds };
    const call: Call = { ...options, method: "DELETE", path: objectPath(kind, ref), body };
    return (await this.request(call).catch(absentIfNotFound)) !== undefined;
  }

  /** Resolves when the server ends the watch. One that outlives `seconds` has gone silent, and rejects. */
  watch<T extends KubeObject>(
    kind: Resource<T>,
    options: ListOptions & { seconds: number; onOpen?: () => void },
    onEvent: (event: WatchEvent<T>) => void,
  ): Promise<void> {
    const { namespace, labelSelector, fieldSelector, resourceVersion, seconds, signal } = options;
    const query = {
      watch: true,
      allowWatchBookmarks: true,
      timeoutSeconds: seconds,
      labelSelector,
      fieldSelector,
      resourceVersion,
    };
    const timeoutMs = seconds * 1000 + Math.min(seconds * 1000, 5000);
    const call: Call = { method: "GET", path: collectionPath(kind, namespace), query, signal, timeoutMs };
    return this.#transport.exchange(call, async (response) => {
      options.onOpen?.();
      let rest = "";
      for await (const chunk of response.setEncoding("utf8")) {
        const lines = (rest + chunk).split("\n");
        rest = lines.pop() ?? "";
        for (const line of lines) {
          const event = JSON.parse(line);
          if (event.type === "ERROR") throw new KubeError(event.object.code, JSON.stringify(event.object));
          onEvent(event);
        }
      }
    });
  }

  close(): void {
    this.#transport.close();
  }

  /** A read is safe to repeat, so one that was throttled or met a just-closed connection is. */
  async #read<T>(call: Call): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.request<T>(call);
      } catch (error) {
        const reset = (error as NodeJS.ErrnoException | null)?.code === "ECONNRESET";
        if (attempt >= 2 || !(reset || hasStatus(error, 429))) throw error;
        if (error instanceof KubeError) await sleep(error.retryAfterMs ?? 1000, call.signal);
      }
    }
  }
}
