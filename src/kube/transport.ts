import { X509Certificate } from "node:crypto";
import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { childController, whenAborted } from "../runtime/signals.ts";
import { SECOND } from "../runtime/time.ts";
import { KubeError } from "./errors.ts";
import { Limiter } from "./limiter.ts";

export interface Connection {
  server: string;
  /** A name that its certificate may have in place of an IPv6 address. */
  serviceName?: string;
  /** The pod's own namespace, or the context's. */
  namespace: string;
  /** TLS material and the authorization header. Asked again every so often, because tokens rotate. */
  credentials(): Promise<RequestOptions>;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface Call {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Query;
  body?: unknown;
  contentType?: string;
  signal?: AbortSignal;
  /** For the whole exchange, body included. */
  timeoutMs?: number;
}

const CREDENTIALS_TTL_MS = 30 * SECOND;
const DEFAULT_TIMEOUT_MS = 20 * SECOND;

/** A request can wait long for a free socket and for its handshake; this is the last moment to hold it back. */
function whenConnected(request: ClientRequest, send: () => void): void {
  request.once("socket", (socket) => {
    if (socket.connecting) socket.once(request.protocol === "https:" ? "secureConnect" : "connect", send);
    else send();
  });
}

/** Some releases of Node.js, such as 24.17 and 24.18, match no IPv6 address in a certificate. */
function identityCheck({ serviceName }: Connection): typeof tls.checkServerIdentity {
  return (host, peer) => {
    const certificate = isIPv6(host) ? new X509Certificate(peer.raw) : undefined;
    const matches = certificate?.checkIP(host) ?? (serviceName && certificate?.checkHost(serviceName));
    return matches ? undefined : tls.checkServerIdentity(host, peer);
  };
}

/** HTTP to the API server: kept-alive connections, rotating credentials, and a deadline on every call. */
export class Transport {
  readonly #connection: Connection;
  readonly #scheme: typeof http | typeof https;
  readonly #calls: http.Agent;
  // Watches hold their sockets, so they must not use up the pool that calls share.
  readonly #watches: http.Agent;
  readonly #limiter: Limiter;
  #credentials?: { value: Promise<RequestOptions>; at: number };

  constructor(connection: Connection, maxSockets: number) {
    this.#connection = connection;
    this.#scheme = connection.server.startsWith("http:") ? http : https;
    const keep = {
      keepAlive: true,
      keepAliveMsecs: 10 * SECOND,
      timeout: 60 * SECOND,
      checkServerIdentity: identityCheck(connection),
    };
    this.#calls = new this.#scheme.Agent({ ...keep, maxSockets });
    this.#watches = new this.#scheme.Agent(keep);
    this.#limiter = new Limiter(maxSockets);
  }

  /** Hands a 2xx response to `read`, and throws a KubeError for any other. `beforeSend` may throw. */
  exchange<T>(
    call: Call,
    read: (response: IncomingMessage) => Promise<T>,
    beforeSend?: () => void,
  ): Promise<T> {
    const timed = (): Promise<T> => this.#exchangeInTime(call, read, beforeSend);
    if (call.query?.watch) return timed();
    // The time-out starts when the call does. If waiting counted, each call of a long backlog would time out just
    // as it was sent. Patches go first, so that no cordon waits for the drains of other nodes.
    return this.#limiter.run(timed, { urgent: call.method === "PATCH", signal: call.signal });
  }

  async #exchangeInTime<T>(
    call: Call,
    read: (response: IncomingMessage) => Promise<T>,
    beforeSend?: () => void,
  ): Promise<T> {
    const timeoutMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const scope = childController(call.signal);
    const timer = setTimeout(() => {
      scope.abort(new Error(`The API server gave no answer in ${Math.round(timeoutMs / SECOND)} s`));
      this.#dropIdleSockets();
    }, timeoutMs);
    try {
      let response = await this.#send(call, scope.signal, beforeSend);
      if (response.statusCode === 401) {
        response.resume();
        this.#credentials = undefined;
        response = await this.#send(call, scope.signal, beforeSend);
      }
      const { statusCode = 0, headers } = response;
      if (statusCode >= 300) throw new KubeError(statusCode, await text(response), headers["retry-after"]);
      return await read(response);
    } catch (error) {
      throw scope.signal.aborted ? scope.signal.reason : error;
    } finally {
      clearTimeout(timer);
      scope.abort(null);
    }
  }

  close(): void {
    this.#calls.destroy();
    this.#watches.destroy();
  }

  async #send(call: Call, signal: AbortSignal, beforeSend?: () => void): Promise<IncomingMessage> {
    // A kubeconfig's credential plugin can hang.
    const credentials = (await Promise.race([this.#currentCredentials(), whenAborted(signal)])) ?? {};
    signal.throwIfAborted();
    const url = new URL(this.#connection.server.replace(/\/$/, "") + call.path);
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }
    const body = call.body === undefined ? undefined : Buffer.from(JSON.stringify(call.body));
    const headers = {
      ...credentials.headers,
      accept: "application/json",
      "user-agent": "nodetide",
      ...(body && { "content-type": call.contentType ?? "application/json", "content-length": body.length }),
    };
    const agent = credentials.agent ?? (call.query?.watch ? this.#watches : this.#calls);
    return new Promise((resolve, reject) => {
      const request = this.#scheme.request(
        url,
        { ...credentials, method: call.method, headers, agent },
        resolve,
      );
      const cancel = (): void => {
        reject(signal.reason);
        // A no-op once the response has been read, so the socket stays in the pool.
        request.destroy();
      };
      signal.addEventListener("abort", cancel, { once: true });
      whenConnected(request.on("error", reject), () => {
        try {
          beforeSend?.();
          request.end(body);
        } catch (error) {
          request.destroy(error as Error);
        }
      });
    });
  }

  /** When one connection has gone silent, the idle ones mostly have too, and each would cost a time-out. */
  #dropIdleSockets(): void {
    for (const agent of [this.#calls, this.#watches]) {
      for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
    }
  }

  #currentCredentials(): Promise<RequestOptions> {
    if (!this.#credentials || performance.now() - this.#credentials.at > CREDENTIALS_TTL_MS) {
      const value = this.#connection.credentials();
      this.#credentials = { value, at: performance.now() };
      value.catch(() => {
        this.#credentials = undefined;
      });
    }
    return this.#credentials.value;
  }
}
