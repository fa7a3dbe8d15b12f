import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { isLoopback } from "../runtime/serve.ts";

export interface Hosts {
  /** Absent: every interface. */
  listening: string | undefined;
  allowed: string[];
}

const hostnameOf = (host: string): string | undefined =>
  /^(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?$/.exec(host.toLowerCase())?.slice(1).find(Boolean);

/** Another site can point its own name at this address, and would then be allowed to read the answers. */
export function isOwnHost(header: string | undefined, { listening, allowed }: Hosts): boolean {
  const name = hostnameOf(header ?? "");
  if (!name) return false;
  if (isLoopback(name) || (isIP(name) !== 0 && !isLoopback(listening))) return true;
  return [listening ?? "", ...allowed].some((host) => hostnameOf(host) === name);
}

/** False for a request that a page of another site made. */
export function isOwnPage({ origin, host, "sec-fetch-site": site }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site === "same-origin" || site === "none";
  return origin === undefined || URL.parse(origin)?.host === host;
}

/** No form can send this type, and a script of another site needs a CORS preflight, which always fails. */
export const isJson = (headers: IncomingHttpHeaders): boolean =>
  /^application\/json(;|$)/.test(headers["content-type"] ?? "");

export const SECURITY_HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};
