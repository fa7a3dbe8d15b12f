import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { SECOND } from "../runtime/time.ts";
import { VERSION } from "../runtime/version.ts";
import type { Destination } from "./destination.ts";

export interface Outcome {
  /** 0 when there was no answer. */
  status: number;
  /** An error's code, and never its message, which would name the host. */
  code?: string;
  retryAfterMs?: number;
  location?: string;
}

async function exchange(destination: Destination, body: string, signal: AbortSignal): Promise<Outcome> {
  const { url, headers, proxy } = destination;
  const agent = proxy ? (await import("./proxy.ts")).proxyAgent(url, proxy, signal) : false;
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(url, {
      method: "POST",
      headers: { "User-Agent": `nodetide/${VERSION}`, ...headers, "Content-Length": Buffer.byteLength(body) },
      agent,
      signal,
    });
    request.on("error", reject).on("close", reject);
    request.on("response", (response) => {
      const { location, "retry-after": seconds } = response.headers;
      resolve({ status: response.statusCode ?? 0, retryAfterMs: Number(seconds) * SECOND || 0, location });
      response.destroy();
    });
    request.end(body);
  });
}

/** One attempt. Never rejects. */
export async function post(destination: Destination, body: string, timeoutMs: number): Promise<Outcome> {
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    return await exchange(destination, body, signal);
  } catch (error) {
    const code = signal.aborted ? "ETIMEDOUT" : (error as NodeJS.ErrnoException | undefined)?.code;
    return { status: 0, code };
  }
}
