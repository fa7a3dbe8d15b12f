// A small HTTP service, and steady requests to it that are routed as kube-proxy routes them.
import { get } from "node:http";
import { Informer } from "../../../src/kube/informer.ts";
import { resource } from "../../../src/kube/resources.ts";
import { SECOND, sleep } from "../../../src/runtime/time.ts";
import type { Cluster } from "../../../src/sandbox/cluster.ts";
import { deployment } from "../../../src/sandbox/manifests.ts";
import { waitFor } from "../../support/wait.ts";
import { NODE, NODETIDE } from "./images.ts";

const ENDPOINT_SLICES = resource("discovery.k8s.io/v1", "EndpointSlice");
const PORT = 8000;
const INTERVAL_MS = 50;
const MOST_REQUESTS = 3600;

const SERVER = `
const server = require("node:http").createServer((_, response) => setTimeout(() => response.end("ok"), 100));
server.listen(${PORT});
process.on("SIGTERM", () => server.close(() => process.exit(0)));`;

interface ServiceOptions {
  replicas: number;
  /** Time for the routes to change before the server stops listening. */
  preStopSeconds: number;
  affinity: object;
}

export function httpService(name: string, { replicas, preStopSeconds, affinity }: ServiceOptions) {
  const container = {
    name: "main",
    // For its Node.js.
    image: NODETIDE,
    command: [NODE, "--eval", SERVER],
    resources: { requests: { cpu: "20m", memory: "64Mi" } },
    readinessProbe: { httpGet: { port: PORT }, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 10 },
    lifecycle: preStopSeconds ? { preStop: { sleep: { seconds: preStopSeconds } } } : undefined,
  };
  return [
    deployment(name, { replicas, spec: { containers: [container], affinity } }),
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name },
      spec: { selector: { app: name }, ports: [{ port: PORT }] },
    },
  ];
}

/** On a new connection, and never repeated. Gives the reason if it fails. */
const ask = (host: string | undefined) =>
  new Promise<string | undefined>((resolve) => {
    if (!host) return resolve("no endpoint");
    const fail = (error: NodeJS.ErrnoException) => resolve(error.code);
    get({ host, port: PORT, agent: false, signal: AbortSignal.timeout(10 * SECOND) }, (response) => {
      const outcome = response.statusCode === 200 ? undefined : `status ${response.statusCode}`;
      response
        .on("error", fail)
        .on("end", () => resolve(outcome))
        .resume();
    }).on("error", fail);
  });

/** Starts once the service has `replicas` endpoints. The function that it returns ends it. */
export async function sendRequests({ kube, log, signal }: Cluster, service: string, replicas: number) {
  const ended = new AbortController();
  const going = AbortSignal.any([signal, ended.signal]);
  const slices = new Informer(kube, ENDPOINT_SLICES, {
    log,
    labelSelector: `kubernetes.io/service-name=${service}`,
  });
  void slices.run(going);
  const addresses = (condition: "ready" | "serving") =>
    slices
      .list()
      .flatMap(({ endpoints }) => endpoints ?? [])
      .filter(({ conditions }) => conditions[condition])
      .map((endpoint) => endpoint.addresses[0]);
  await waitFor(() => addresses("ready").length === replicas);

  const outcomes: Promise<string | undefined>[] = [];
  const sending = (async () => {
    while (!going.aborted && outcomes.length < MOST_REQUESTS) {
      // With none ready, those that are terminating but still serve are better than none.
      const targets = addresses("ready").length > 0 ? addresses("ready") : addresses("serving");
      outcomes.push(ask(targets[outcomes.length % targets.length]));
      await sleep(INTERVAL_MS, going);
    }
  })();
  return async () => {
    ended.abort();
    await sending;
    if (outcomes.length === MOST_REQUESTS) throw new Error(`The requests to ${service} ran out too early.`);
    return { sent: outcomes.length, failures: (await Promise.all(outcomes)).filter(Boolean) };
  };
}
