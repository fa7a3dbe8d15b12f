import { Counter, Histogram, Registry } from "prom-client";
import { SECOND } from "../runtime/time.ts";
import type { Action } from "./handler-names.ts";
import type { Notice, Outcome } from "./notice.ts";

export { Registry };

export interface TerminationMetrics {
  noticed(notice: Notice): void;
  acted(action: Action, notice: Notice & { since?: number }, succeeded: boolean): void;
  podDeleted(): void;
  ended(notice: Notice, outcome: Outcome): void;
}

/** On each of the termination handler's series. */
export const HANDLER_SCOPE = { otel_scope_name: "aws.node.termination.handler", otel_scope_version: "" };

/** Starts with a zero sample, as the handler's do, so that alerts on a missing series stay quiet. */
function handlerCounter(registry: Registry, name: string, help: string, labels: string[]): Counter {
  const known = registry.getSingleMetric(name);
  if (known instanceof Counter) return known;
  const labelNames = [...labels, ...Object.keys(HANDLER_SCOPE)];
  const counter = new Counter({ name, help, labelNames, registers: [registry] });
  counter.inc(HANDLER_SCOPE, 0);
  return counter;
}

/** Counts a source's failures in `events_error_total`, under the handler's name for that monitor. */
export function monitorErrorCounter(registry: Registry): (monitor: string) => void {
  const errors = handlerCounter(registry, "events_error_total", "Failures to read a source of events", [
    "event_error_where",
  ]);
  return (monitor) => errors.inc({ ...HANDLER_SCOPE, event_error_where: monitor });
}

/** The controller outlives any number of nodes, and each would leave its series behind. */
const MAX_NODE_SERIES = 2000;

export function terminationMetrics(registry: Registry): TerminationMetrics {
  const registers = [registry];
  const labels = ["node_action", "node_status"];
  const actions = handlerCounter(registry, "actions_total", "Actions taken on nodes", labels);
  const nodeActions = handlerCounter(registry, "actions_node_total", "Actions taken, by node and event", [
    ...labels,
    "node_name",
    "node_event_id",
  ]);
  const nodeSeries: Record<string, string>[] = [];
  const counter = (name: string, help: string, labelNames: string[] = []): Counter =>
    new Counter({ name, help, labelNames, registers });
  const notices = counter("nodetide_retirements_total", "Notices acted on", ["reason", "action"]);
  const drains = new Histogram({
    name: "nodetide_drain_duration_seconds",
    help: "Time from a notice to an empty node",
    labelNames: ["reason"],
    buckets: [1, 5, 15, 30, 60, 120, 300, 900, 3600],
    registers,
  });
  const outcomes = counter(
    "nodetide_drain_outcomes_total",
    "How drains ended: drained, failed, cordoned, withdrawn, gone or abandoned",
    ["reason", "outcome"],
  );
  const deletions = counter(
    "nodetide_blocked_pods_deleted_total",
    "Pods deleted because their eviction was still refused as the deadline came",
  );
  return {
    noticed: ({ reason, action }) => notices.inc({ reason, action }),
    ended: ({ reason }, { result }) => outcomes.inc({ reason, outcome: result }),
    podDeleted: () => deletions.inc(),
    acted(action, { nodeName, eventId, reason, since }, succeeded) {
      const common = { ...HANDLER_SCOPE, node_action: action, node_status: succeeded ? "success" : "error" };
      const series = { ...common, node_name: nodeName, node_event_id: eventId };
      actions.inc(common);
      nodeActions.inc(series);
      if (nodeSeries.push(series) > MAX_NODE_SERIES) nodeActions.remove(nodeSeries.shift() ?? {});
      if (action === "cordon-and-drain" && succeeded && since)
        drains.observe({ reason }, (Date.now() - since) / SECOND);
    },
  };
}
