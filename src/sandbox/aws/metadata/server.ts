import { randomBytes } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { SECOND } from "../../../runtime/time.ts";
import { serveOnLoopback } from "../../loopback.ts";
import type { Account } from "../account.ts";
import type { Instance } from "../ec2/instance.ts";
import { metadataAt } from "./values.ts";

export interface MetadataFault {
  /** `hang`: no reply ever comes. `reset`: the connection is cut. `malformed`: a 200 with junk. */
  kind: "hang" | "reset" | "notFound" | "serverError" | "malformed";
  /** Hits only paths that contain this, such as `spot/instance-action` or `api/token`. */
  path?: string;
  /** The junk. */
  body?: string;
}

const TTL_HEADER = "x-aws-ec2-metadata-token-ttl-seconds";
const MAX_TTL_SECONDS = 21_600;

function misbehave({ kind, body = '{"time": <html>' }: MetadataFault, response: ServerResponse): void {
  if (kind === "reset") response.destroy();
  if (kind === "notFound") response.writeHead(404).end();
  if (kind === "serverError") response.writeHead(500).end();
  if (kind === "malformed") response.end(body);
}

/** One instance's metadata service. It requires tokens unless the instance was launched with them optional. */
export class MetadataServer {
  url = "";
  /** Set or clear it at any time. */
  fault: MetadataFault | undefined;
  readonly listening: Promise<{ close(): Promise<void> }>;
  readonly #instance: Instance;
  readonly #account: Account;
  readonly #tokenExpiries = new Map<string, number>();
  readonly #requests = new Map<string, number>();

  constructor(instance: Instance, account: Account) {
    this.#instance = instance;
    this.#account = account;
    this.listening = serveOnLoopback((request, response) => this.#handle(request, response)).then(
      (server) => {
        this.url = server.url;
        return server;
      },
    );
  }

  /** How many requests have come for paths that contain `path`. */
  requestCount(path = ""): number {
    return [...this.#requests].reduce((sum, [asked, count]) => sum + (asked.includes(path) ? count : 0), 0);
  }

  revokeTokens(): void {
    this.#tokenExpiries.clear();
  }

  async close(): Promise<void> {
    await (await this.listening).close();
  }

  #handle(request: IncomingMessage, response: ServerResponse): void {
    const path = request.url ?? "";
    this.#requests.set(path, (this.#requests.get(path) ?? 0) + 1);
    const fault = [this.fault, this.#account.settings.metadataFault].find(
      (one) => one && path.includes(one.path ?? ""),
    );
    const { state, data } = this.#instance;
    response.setHeader("server", "EC2ws").setHeader("content-type", "text/plain");
    if (state === "stopped" || state === "pending") response.destroy();
    else if (fault) misbehave(fault, response);
    else if (data.MetadataOptions?.HttpEndpoint === "disabled") response.writeHead(403).end();
    else if (request.method !== (path === "/latest/api/token" ? "PUT" : "GET")) response.writeHead(405).end();
    else if (request.method === "PUT") this.#issueToken(request, response);
    else if (!this.#admits(request)) response.writeHead(401).end();
    else {
      const value = metadataAt(this.#instance, path);
      response.statusCode = value === undefined ? 404 : 200;
      response.end(value ?? "404 - Not Found");
    }
  }

  #issueToken({ headers }: IncomingMessage, response: ServerResponse): void {
    const ttl = Number(headers[TTL_HEADER]);
    if (headers["x-forwarded-for"]) response.writeHead(403).end();
    else if (!Number.isInteger(ttl) || ttl < 1 || ttl > MAX_TTL_SECONDS) response.writeHead(400).end();
    else {
      const token = randomBytes(42).toString("base64url");
      this.#tokenExpiries.set(token, this.#account.now() + ttl * SECOND);
      response.setHeader(TTL_HEADER, ttl).end(token);
    }
  }

  #admits({ headers }: IncomingMessage): boolean {
    const token = headers["x-aws-ec2-metadata-token"];
    if (token === undefined) return this.#instance.data.MetadataOptions?.HttpTokens === "optional";
    return (this.#tokenExpiries.get(String(token)) ?? 0) > this.#account.now();
  }
}
