import { createServer } from "node:net";
import { type handleUnaryCall, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { Counter, type Registry } from "prom-client";
import { messageOf } from "../runtime/errors.ts";
import { type Address, listen } from "../runtime/serve.ts";
import { whenAborted } from "../runtime/signals.ts";
import { SECOND } from "../runtime/time.ts";
import { type Handler, handlersOf } from "./handlers.ts";
import { Provider, type ProviderDeps } from "./provider.ts";
import { Refusal } from "./refusal.ts";
import { mutualTlsServer, type TlsFiles } from "./tls.ts";
import { METHODS } from "./wire.ts";

interface ServerOptions {
  address: Address;
  /** Absent: plain text. */
  tls?: TlsFiles;
  gpuLabel: string;
}

export type ServerDeps = ProviderDeps & { registry: Registry; signal: AbortSignal };

/** cluster-autoscaler waits 5 s for an answer. Work is cancelled first, so that it may still report success. */
const WORK_MS = 3 * SECOND;
const ANSWER_MS = 4 * SECOND;

async function inTime(handler: Handler, request: object): Promise<unknown> {
  const work = new AbortController();
  const late = new Refusal("DEADLINE_EXCEEDED", "The Kubernetes API server did not answer in time");
  const timers = [setTimeout(() => work.abort(late), WORK_MS)];
  const overdue = new Promise((_, reject) => timers.push(setTimeout(reject, ANSWER_MS, late)));
  try {
    return await Promise.race([handler(request as never, work.signal), overdue]);
  } finally {
    timers.forEach(clearTimeout);
  }
}

function grpcServer(handlers: Record<string, Handler>, { registry, log }: ServerDeps): Server {
  const calls = new Counter({
    name: "nodetide_externalgrpc_calls_total",
    help: "Calls from cluster-autoscaler, by the gRPC status of the answer",
    labelNames: ["method", "code"],
    registers: [registry],
  });
  const unary =
    (method: string, handler: Handler): handleUnaryCall<object, unknown> =>
    async ({ request }, reply) => {
      try {
        reply(null, (await inTime(handler, request)) ?? {});
        calls.inc({ method, code: "OK" });
      } catch (error) {
        const code = error instanceof Refusal ? error.code : "UNAVAILABLE";
        reply({ code: status[code], details: messageOf(error) });
        calls.inc({ method, code });
        if (code !== "UNIMPLEMENTED") log.warn({ error }, `Refused cluster-autoscaler's ${method}`);
      }
    };
  const server = new Server({ "grpc.enable_channelz": 0 });
  const entries = Object.entries(handlers).map(([method, handler]) => [method, unary(method, handler)]);
  server.addService(METHODS, Object.fromEntries(entries));
  return server;
}

/** Serves until `deps.signal` aborts. */
export async function serveExternalGrpc(
  { address, tls, gpuLabel }: ServerOptions,
  deps: ServerDeps,
): Promise<void> {
  const { log, signal } = deps;
  const grpc = grpcServer(handlersOf(new Provider(deps), gpuLabel), deps);
  // TLS ends in a listener of our own, whose certificates can be replaced while it runs.
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const listener = tls ? await mutualTlsServer(tls, log, signal) : createServer();
  listener.on(tls ? "secureConnection" : "connection", (socket) => {
    injector.injectConnection(socket.setNoDelay());
  });
  await listen(listener, { ...address, flag: "--externalgrpc-address", signal });
  log.info({ ...address, mutualTls: tls !== undefined }, "Serving cluster-autoscaler");
  void whenAborted(signal).then(() => grpc.tryShutdown(() => {}));
}
