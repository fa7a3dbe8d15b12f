import http from "node:http";
import https from "node:https";

export interface Reply {
  status: number;
  body: string;
  etag?: string;
}

const TIMEOUT_MS = 2000;
const MAX_BODY_LENGTH = 256 * 1024;

/** Plain HTTP to a metadata service: never through a proxy, and cheap enough to call many times a second. */
export class MetadataHttp {
  readonly #scheme: typeof http | typeof https;
  readonly #prefix: string;
  readonly #target: http.RequestOptions;

  constructor(baseUrl: string) {
    const { protocol, hostname, port, pathname } = new URL(baseUrl);
    this.#scheme = protocol === "https:" ? https : http;
    this.#prefix = pathname.replace(/\/$/, "");
    const agent = new this.#scheme.Agent({ keepAlive: true });
    this.#target = { host: hostname.replace(/^\[|\]$/g, ""), port, agent };
  }

  send(
    method: string,
    path: string,
    headers: http.OutgoingHttpHeaders,
    timeoutMs = TIMEOUT_MS,
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const request = this.#scheme.request({ ...this.#target, method, path: this.#prefix + path, headers });
      const fail = (error: Error): void => {
        clearTimeout(timer);
        reject(error);
        request.destroy();
      };
      const timer = setTimeout(
        () => fail(new Error("The metadata service gave no answer in time")),
        timeoutMs,
      );
      request.on("error", fail).on("response", (response) => {
        let body = "";
        response.setEncoding("utf8").on("error", fail);
        response.on("data", (chunk) => {
          body += chunk;
          if (body.length > MAX_BODY_LENGTH) fail(new Error("The metadata service's answer is too long"));
        });
        response.on("end", () => {
          clearTimeout(timer);
          resolve({ status: response.statusCode ?? 0, body: body.trim(), etag: response.headers.etag });
        });
      });
      request.end();
    });
  }
}

/** Undefined for a 404. */
export function bodyOf(path: string, { status, body }: Reply): string | undefined {
  if (status === 200) return body;
  if (status === 404) return undefined;
  throw new Error(`The metadata service answered ${status} for ${path}`);
}

export function required(path: string, body: string | undefined): string {
  if (body === undefined) throw new Error(`The metadata service answered 404 for ${path}`);
  return body;
}
