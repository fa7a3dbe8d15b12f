import { Counter, Gauge, type Registry } from "prom-client";
import { HANDLER_SCOPE, monitorErrorCounter } from "../../../termination/metrics.ts";

/** The termination handler's name for the queue, in metrics and webhook templates. */
export const MONITOR = "SQS_MONITOR";

export interface QueueMetrics {
  handled(result: "deleted" | "kept" | "unreadable"): void;
  failed(): void;
  tagged(counts: { instances: number; nodes: number }): void;
}

export function queueMetrics(registry: Registry): QueueMetrics {
  const registers = [registry];
  const countError = monitorErrorCounter(registry);
  const messages = new Counter({
    name: "nodetide_queue_messages_total",
    help: "Deliveries from the queue, by what became of the message",
    labelNames: ["result"],
    registers,
  });
  const gauge = (name: string, help: string): Gauge =>
    new Gauge({ name, help, labelNames: Object.keys(HANDLER_SCOPE), registers });
  const instances = gauge("nth_tagged_instances", "Instances that have the managed tag");
  const nodes = gauge("nth_tagged_nodes", "Nodes whose instance has the managed tag");
  return {
    handled: (result) => messages.inc({ result }),
    failed: () => countError(MONITOR),
    tagged(counts) {
      instances.set(HANDLER_SCOPE, counts.instances);
      nodes.set(HANDLER_SCOPE, counts.nodes);
    },
  };
}
