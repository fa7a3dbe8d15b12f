// The way out to a cloud's API. Node.js and the AWS SDK ignore HTTPS_PROXY, which the tools that we replace honour.

import type { ClientRequest } from "node:http";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { Agent, type AgentConnectOpts } from "agent-base";
import { HttpsProxyAgent } from "https-proxy-agent";
import { SECOND } from "../runtime/time.ts";

type Env = Record<string, string | undefined>;

const TUNNEL_MS = 10 * SECOND;
const LOOPBACK = /^(localhost|127(\.\d+){3}|::1)$/;

const proxyText = (env: Env): string => (env.HTTPS_PROXY || env.https_proxy || "").trim();

/** As Go reads NO_PROXY: a name covers itself and all below it, and one with a leading dot only those below. */
function isExempt(host: string, port: number, env: Env): boolean {
  const entries = (env.NO_PROXY || env.no_proxy || "").toLowerCase().split(",");
  return entries.some((entry) => {
    const name = entry
      .trim()
      .replace(new RegExp(`:${port}$`), "")
      .replace(/^\*\./, ".");
    return name === "*" || name === host || (name !== "" && host.endsWith(name.replace(/^\.?/, ".")));
  });
}

export function proxyFor(host: string, port: number, env: Env): URL | undefined {
  const text = proxyText(env);
  if (!text || LOOPBACK.test(host) || isExempt(host.toLowerCase(), port, env)) return undefined;
  const address = text.includes("://") ? text : `http://${text}`;
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  // The value is not shown: it can hold a password.
  throw new Error("HTTPS_PROXY is not a proxy's address: use http://HOST:PORT or https://HOST:PORT");
}

class Egress extends Agent {
  /** The base class guesses from a stack trace, and then fails to reuse the AWS SDK's connections. */
  override isSecureEndpoint(): boolean {
    return true;
  }

  async connect(request: ClientRequest, options: AgentConnectOpts): Promise<Duplex> {
    const proxy = proxyFor(options.host ?? "", options.port, process.env);
    if (!proxy) return connect(options);
    // Until the tunnel stands, the request has no socket that its own time-out could close.
    const tunnel = new AbortController();
    const timer = setTimeout(() => tunnel.abort(), TUNNEL_MS);
    try {
      return await new HttpsProxyAgent(proxy, { signal: tunnel.signal }).connect(request, options);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** For HTTPS requests. Undefined, which leaves a client its own agent, where no proxy is set. */
export const egressAgent = ({ keepAlive = true } = {}): Agent | undefined =>
  proxyText(process.env) ? new Egress({ keepAlive }) : undefined;
