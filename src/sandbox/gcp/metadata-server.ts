import type { IncomingMessage, ServerResponse } from "node:http";
import { MAX_TIMER_MS, SECOND } from "../../runtime/time.ts";
import { serveOnLoopback } from "../loopback.ts";
import { type MetadataValues, type Rendered, render, SAMPLE_VALUES } from "./metadata-values.ts";

/** `unavailable` answers 503; `hang` accepts a request and never answers it. */
export type MetadataFault = "unavailable" | "hang";

const ROOT = "/computeMetadata/v1/";
const PARAMETERS = ["alt", "recursive", "wait_for_change", "last_etag", "timeout_sec", "scopes"];

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "Content-Type": "text/plain" }).end(`${message}\n`);
}

function send(response: ServerResponse, answer: Rendered | undefined): void {
  if (answer) response.writeHead(200, { "Content-Type": answer.type, ETag: answer.etag }).end(answer.body);
  else refuse(response, 404, "Not found.");
}

function refusalOf({ method, headers }: IncomingMessage, url: URL): [number, string] | undefined {
  if (headers["x-forwarded-for"] !== undefined) return [403, "Request had an X-Forwarded-For header."];
  if (url.pathname !== "/" && headers["metadata-flavor"] !== "Google") {
    return [403, "Missing Metadata-Flavor:Google header."];
  }
  if (method !== "GET") return [405, "Method not allowed."];
  const unknown = [...url.searchParams.keys()].find((name) => !PARAMETERS.includes(name));
  if (unknown) return [400, `The sandbox does not model the parameter '${unknown}'.`];
  if (!/^\d+$/.test(url.searchParams.get("timeout_sec") ?? "0")) return [400, "timeout_sec must be whole."];
  return undefined;
}

/** One VM's metadata server, on a loopback port of its own. */
export class MetadataServer {
  /** `http://127.0.0.1:PORT` */
  url = "";
  /** Whether `maintenance-event` has been read: only then is a live migration announced. */
  maintenanceWatched = false;
  #values: MetadataValues;
  #fault?: MetadataFault;
  #close?: () => Promise<void>;
  readonly #sharedFault: () => MetadataFault | undefined;
  readonly #polls = new Set<() => void>();

  private constructor(values: MetadataValues, sharedFault: () => MetadataFault | undefined) {
    this.#values = values;
    this.#sharedFault = sharedFault;
  }

  static async start(
    values: Partial<MetadataValues> = {},
    sharedFault: () => MetadataFault | undefined = () => undefined,
  ): Promise<MetadataServer> {
    const server = new MetadataServer({ ...SAMPLE_VALUES, ...values }, sharedFault);
    const { url, close } = await serveOnLoopback((request, response) => server.#handle(request, response));
    server.url = url;
    server.#close = close;
    return server;
  }

  /** The form that `GCE_METADATA_HOST` takes. */
  get host(): string {
    return new URL(this.url).host;
  }

  /** How many requests are waiting for a change. */
  get waiting(): number {
    return this.#polls.size;
  }

  update(changes: Partial<MetadataValues>): void {
    this.#values = { ...this.#values, ...changes };
    for (const check of this.#polls) check();
  }

  /** Also strikes the requests that are waiting. With no argument, ends the fault. */
  setFault(fault?: MetadataFault): void {
    this.#fault = fault;
    this.update({});
  }

  async close(): Promise<void> {
    await this.#close?.();
  }

  #struck(response: ServerResponse): boolean {
    const fault = this.#fault ?? this.#sharedFault();
    if (fault === "unavailable") refuse(response, 503, "Service unavailable.");
    return fault !== undefined;
  }

  #handle(request: IncomingMessage, response: ServerResponse): void {
    response.setHeader("Metadata-Flavor", "Google");
    if (this.#struck(response)) return;
    const url = new URL(this.url + (request.url?.startsWith("/") ? request.url : "/"));
    const refusal = refusalOf(request, url);
    if (refusal) refuse(response, ...refusal);
    else if (url.pathname === "/") response.end("computeMetadata/\n");
    else if (url.pathname.startsWith(ROOT)) this.#get(url, response);
    else send(response, undefined);
  }

  #get({ pathname, search, searchParams: query }: URL, response: ServerResponse): void {
    const path = pathname.slice(ROOT.length);
    const read = (): Rendered | undefined => render(this.#values, path, query);
    const now = read();
    if (path === "instance/maintenance-event") this.maintenanceWatched = true;

    if (!now && render(this.#values, `${path}/`, query)) {
      response.writeHead(301, { Location: `${pathname}/${search}` }).end();
    } else if (now && query.get("wait_for_change")?.toLowerCase() === "true") {
      this.#poll(response, read, query.get("last_etag") ?? now.etag, Number(query.get("timeout_sec")));
    } else {
      send(response, now);
    }
  }

  #poll(response: ServerResponse, read: () => Rendered | undefined, etag: string, seconds: number): void {
    const stop = (): void => {
      this.#polls.delete(check);
      clearTimeout(timer);
    };
    const check = (timedOut = false): void => {
      const answer = read();
      if (this.#struck(response)) stop();
      else if (timedOut || answer?.etag !== etag) {
        stop();
        send(response, answer);
      }
    };
    const timer = setTimeout(check, Math.min(seconds * SECOND || MAX_TIMER_MS, MAX_TIMER_MS), true);
    this.#polls.add(check);
    response.once("close", stop);
    check();
  }
}
