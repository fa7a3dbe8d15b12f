import { collectDefaultMetrics, Gauge, Histogram, type Registry } from "prom-client";
import type { Join } from "../api/node-group.ts";
import type { ReplicaContext } from "../providers/context.ts";
import { registerGauges } from "../report/gauges.ts";
import { readState } from "../report/read-state.ts";
import { buildReport } from "../report/report.ts";
import { throttled } from "../report/throttled.ts";
import { SECOND } from "../runtime/time.ts";
import type { Leadership } from "./leadership.ts";

/** The metrics that are computed on each scrape. */
export function registerCollectors({ registry, cache, clock }: ReplicaContext, leadership: Leadership): void {
  collectDefaultMetrics({ register: registry });
  const leader: Gauge = new Gauge({
    name: "nodetide_leader",
    help: "1 on the replica that leads",
    registers: [registry],
    collect: () => leader.set(Number(leadership.isLeader)),
  });
  // A scrape must not start a pod watch.
  const report = () => buildReport(readState({ cache, workloads: cache.workloadsIfWatched }, clock.now()));
  registerGauges(registry, throttled(report, SECOND));
}

export function timeToReadyMetric(registry: Registry): (group: string, join: Join) => void {
  const timeToReady = new Histogram({
    name: "nodetide_time_to_ready_seconds",
    help: "From the first sight of a starting machine to its usable Node",
    labelNames: ["group", "start"],
    buckets: [5, 10, 20, 30, 45, 60, 90, 120, 180, 300, 600],
    registers: [registry],
  });
  return (group, { ms, warm }) => timeToReady.observe({ group, start: warm ? "warm" : "cold" }, ms / SECOND);
}
