import { randomBytes } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { messageOf } from "../runtime/errors.ts";
import { serveOnLoopback } from "./loopback.ts";
import { INTERRUPTION_KINDS, type InterruptionKind } from "./machine.ts";

interface Actions {
  interrupt(node: string, kind?: InterruptionKind): string;
  changeLoad(direction: "add" | "remove"): Promise<string>;
}

export interface ControlEndpoint {
  /** Ends in a secret, so that no web page and no other user of this computer can call it. */
  url: string;
  close(): Promise<void>;
}

async function interrupt(request: IncomingMessage, actions: Actions): Promise<string> {
  const { node, kind } = Object(await json(request));
  if (typeof node !== "string") throw new Error('Name the machine in "node".');
  if (kind !== undefined && !INTERRUPTION_KINDS.includes(kind)) {
    throw new Error(`"kind" must be one of ${INTERRUPTION_KINDS.join(", ")}.`);
  }
  return actions.interrupt(node, kind);
}

/** Every answer is `{"message": SENTENCE}`. */
export async function serveControl(actions: Actions): Promise<ControlEndpoint> {
  const base = `/${randomBytes(16).toString("hex")}`;
  const routes = new Map<string, (request: IncomingMessage) => Promise<string>>([
    [`GET ${base}`, async () => "The sandbox is running."],
    [`POST ${base}/interrupt`, (request) => interrupt(request, actions)],
    [`POST ${base}/load/add`, () => actions.changeLoad("add")],
    [`POST ${base}/load/remove`, () => actions.changeLoad("remove")],
  ]);
  const server = await serveOnLoopback((request, response) => {
    const answer = (status: number, message: string): unknown =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ message }));
    const route = routes.get(`${request.method} ${request.url}`);
    if (!route) answer(404, "The sandbox has no such action.");
    route?.(request).then(
      (message) => answer(200, message),
      (error) => answer(400, messageOf(error)),
    );
  });
  return { url: server.url + base, close: server.close };
}
