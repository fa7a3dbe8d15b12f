import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { Server as NetServer } from "node:net";
import { messageOf, UsageError } from "./errors.ts";

export interface Address {
  /** Absent: every interface. */
  host?: string;
  port: number;
}

/** Reads `HOST:PORT`, `[V6]:PORT` or `:PORT`. */
export function parseAddress(text: string): Address {
  const [, v6, name, port] = /^(?:\[([0-9a-fA-F:.]+)\]|([^:\s/]*)):(\d{1,5})$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535) throw new Error("use HOST:PORT, such as 127.0.0.1:8080");
  return { host: v6 ?? (name || undefined), port: Number(port) };
}

export function isLoopback(host: string | undefined): boolean {
  return host === "localhost" || host === "::1" || /^127(\.\d{1,3}){3}$/.test(host ?? "");
}

type Listening = Address & { flag: string; signal: AbortSignal };

/** `flag` is named in the error when the port is taken. The server closes with `signal`. */
export async function listen(server: NetServer, { flag, signal, ...address }: Listening): Promise<void> {
  await once(server.listen({ ...address, signal }), "listening").catch((error) => {
    throw new UsageError(`Cannot listen on port ${address.port}: ${messageOf(error)}. Change ${flag}.`);
  });
}

export async function serve(listener: RequestListener, where: Listening): Promise<Server> {
  const server = createServer(listener);
  await listen(server, where);
  return server;
}

export type Route = () => Promise<{ status?: number; type: string; body: string }>;

/** Answers a fixed set of paths, for probes and metrics. */
export function routes(table: Record<string, Route>): RequestListener {
  return async (request, response) => {
    const path = request.url?.split("?")[0] ?? "";
    const route = Object.hasOwn(table, path) ? table[path] : undefined;
    const reply = await route?.().catch((error) => ({
      status: 500,
      type: "text/plain",
      body: messageOf(error),
    }));
    const { status = 200, type, body } = reply ?? { status: 404, type: "text/plain", body: "Not found\n" };
    response.writeHead(status, { "content-type": type }).end(body);
  };
}
