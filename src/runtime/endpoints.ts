// The probe and metrics ports of the agent and the controller, under the termination handler's flags.

import type { Registry } from "prom-client";
import { type Route, routes, serve } from "./serve.ts";
import { integer, text, toggle, type Values } from "./settings.ts";

const PORT = { min: 1, max: 65_535 };

export const endpointSettings = {
  enableProbesServer: toggle("Answer a liveness probe"),
  probesServerPort: integer("The probe's port", 8080, PORT),
  probesServerEndpoint: text("The probe's path", "PATH", "/healthz"),
  enablePrometheusServer: toggle("Serve /metrics"),
  prometheusServerPort: integer("The port of /metrics", 9092, PORT),
};

export type EndpointValues = Values<typeof endpointSettings>;

interface Served {
  registry: Registry | undefined;
  /** Adds /readyz beside the probe. */
  isReady?(): boolean;
  signal: AbortSignal;
}

export async function serveEndpoints(
  values: EndpointValues,
  { registry, isReady, signal }: Served,
): Promise<void> {
  const ports = new Map<number, { flag: string; table: Record<string, Route> }>();
  const add = (port: number, flag: string, path: string, route: Route): unknown =>
    ports.set(port, { flag, table: { ...ports.get(port)?.table, [path]: route } });
  if (values.enableProbesServer) {
    const health = { type: "application/json", body: '{"health":"OK"}' };
    const starting = { status: 503, type: "application/json", body: '{"health":"STARTING"}' };
    const probe = (path: string, route: Route): unknown =>
      add(values.probesServerPort, "--probes-server-port", path, route);
    if (isReady) probe("/readyz", async () => (isReady() ? health : starting));
    probe(values.probesServerEndpoint, async () => health);
  }
  if (registry && values.enablePrometheusServer) {
    const metrics: Route = async () => ({ type: registry.contentType, body: await registry.metrics() });
    add(values.prometheusServerPort, "--prometheus-server-port", "/metrics", metrics);
  }
  for (const [port, { flag, table }] of ports) await serve(routes(table), { port, flag, signal });
}
