import { Counter, Histogram, type Registry } from "prom-client";
import { SECOND } from "../runtime/time.ts";
import type { CloudAccess } from "./access.ts";

function resultOf(error: string | undefined): string {
  if (error === undefined) return "ok";
  if (/throttl|rateLimit|RequestLimit/i.test(error)) return "throttled";
  return /denied|unauthorized|forbidden/i.test(error) ? "denied" : "error";
}

export function cloudCallMetrics(registry: Registry): CloudAccess["observe"] {
  const calls = new Counter({
    name: "nodetide_cloud_calls_total",
    help: "Calls to the clouds' APIs, by result: ok, throttled, denied or error",
    labelNames: ["cloud", "action", "result"],
    registers: [registry],
  });
  const seconds = new Histogram({
    name: "nodetide_cloud_call_duration_seconds",
    help: "How long calls to the clouds' APIs take",
    labelNames: ["cloud", "action"],
    buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    registers: [registry],
  });
  return ({ cloud, action, ms, error }) => {
    calls.inc({ cloud, action, result: resultOf(error) });
    seconds.observe({ cloud, action }, ms / SECOND);
  };
}
