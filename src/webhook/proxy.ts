// Loaded on demand. In the bundle, importing these CommonJS packages that way would lose their named exports.

import type { Agent } from "node:http";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";

/** The signal closes a connection to a proxy that never answers, which the request does not own yet. */
export function proxyAgent(url: URL, proxy: URL, signal: AbortSignal): Agent {
  return url.protocol === "https:"
    ? new HttpsProxyAgent(proxy, { signal })
    : new HttpProxyAgent(proxy, { signal });
}
