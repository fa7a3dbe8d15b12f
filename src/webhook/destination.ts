import { validateHeaderName, validateHeaderValue } from "node:http";
import { UsageError } from "../runtime/errors.ts";

// All three hold secrets, so no error here quotes one, or carries a cause that might.
export interface DestinationOptions {
  url: string;
  headers: string;
  proxy: string;
}

export interface Destination {
  url: URL;
  headers: Record<string, string>;
  proxy?: URL;
}

function parseUrl(text: string, flag: string): URL {
  try {
    const url = new URL(text);
    // Node.js decodes these for each request, and throws on a stray percent sign.
    decodeURIComponent(`${url.username}:${url.password}`);
    if (url.protocol === "http:" || url.protocol === "https:") return url;
  } catch {
    // Reported below.
  }
  throw new UsageError(`Invalid ${flag}: use a URL that starts with http:// or https://.`);
}

function parseProxy(text: string): URL {
  const address = text.trim().replace(/^tcp:\/\//i, "");
  return parseUrl(address.includes("://") ? address : `http://${address}`, "--webhook-proxy");
}

function parseHeaders(text: string): Record<string, string> {
  let headers: unknown;
  try {
    headers = JSON.parse(text);
  } catch {
    // Reported below.
  }
  if (typeof headers !== "object" || headers === null || Array.isArray(headers)) {
    throw new UsageError(
      'Invalid --webhook-headers: use a JSON object, such as {"Content-type":"application/json"}.',
    );
  }
  return Object.fromEntries(Object.entries(headers).map(checkHeader));
}

function checkHeader([name, value]: [string, unknown], index: number): [string, string] {
  const invalid = (problem: string): UsageError =>
    new UsageError(`Invalid --webhook-headers: header ${index + 1} ${problem}.`);
  if (typeof value !== "string") throw invalid("needs its value in double quotes");
  try {
    validateHeaderName(name);
    validateHeaderValue(name, value.trim());
  } catch {
    throw invalid("has a character that HTTP does not allow, such as a line break, or a space in its name");
  }
  return [name, value.trim()];
}

export function parseDestination({ url, headers, proxy }: DestinationOptions): Destination {
  return {
    url: parseUrl(url, "--webhook-url"),
    headers: headers ? parseHeaders(headers) : { "Content-type": "application/json" },
    proxy: proxy ? parseProxy(proxy) : undefined,
  };
}
