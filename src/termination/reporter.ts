import { TAINTS } from "../api/marks.ts";
import { keyOf, type Node, type Pod } from "../api/objects.ts";
import type { EventRecorder, EventReport } from "../kube/events.ts";
import { NODES, PODS } from "../kube/resources.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import type { Webhook } from "../webhook/webhook.ts";
import { ACTIONS, type Action, HANDLER, HANDLER_NAMES } from "./handler-names.ts";
import type { TerminationMetrics } from "./metrics.ts";
import type { Notice, Outcome } from "./notice.ts";
import { eventAnnotationsOf, notificationOf } from "./notification.ts";
import type { Timed } from "./timing.ts";

export interface ReporterOptions {
  log: Log;
  events: Pick<EventRecorder, "emit">;
  /** Present when the termination handler's Events are wanted beside our own. */
  handlerEvents?: { annotations: Record<string, string> };
  metrics?: TerminationMetrics;
  webhook?: Webhook;
}

const DONE: Record<Action, string> = {
  "pre-drain": "Node successfully marked",
  cordon: "Node successfully cordoned",
  "cordon-and-drain": "Node successfully cordoned and drained",
  "post-drain": "Post-drain task successfully executed",
  uncordon: "The notice is over, and its cordon and taints are removed",
};

const fieldsOf = ({ nodeName, eventId }: Notice): object => ({ node_name: nodeName, "event-id": eventId });

/** Logs, Events, metrics and the webhook. Nothing here delays a drain. */
export class Reporter {
  readonly #options: ReporterOptions;
  readonly #deliveries = new Set<Promise<unknown>>();

  constructor(options: ReporterOptions) {
    this.#options = options;
  }

  get hasWebhook(): boolean {
    return this.#options.webhook !== undefined;
  }

  noticed(notice: Notice, node: Node): void {
    const { kind, eventReason } = HANDLER_NAMES[notice.reason];
    const fields = {
      "event-id": notice.eventId,
      kind,
      "node-name": notice.nodeName,
      "instance-id": notice.instanceId,
      "provider-id": node.spec?.providerID ?? "",
      description: notice.description,
    };
    this.#options.log.info(fields, `Requesting instance ${notice.action}`);
    this.#options.metrics?.noticed(notice);
    this.#handlerEvent(notice, node, { reason: eventReason, message: notice.description });
  }

  acted(action: Action, notice: Notice & Partial<Timed>, node: Node, error?: unknown): void {
    const { log, metrics } = this.#options;
    const message = error ? `There was a problem with ${action}: ${messageOf(error)}` : DONE[action];
    log[error ? "warn" : "info"](fieldsOf(notice), message);
    metrics?.acted(action, notice, !error);
    const reason = `${ACTIONS[action]}${error ? "Error" : ""}`;
    if (error) this.#warn(node, "RetirementProblem", message);
    this.#handlerEvent(notice, node, { reason, message, warning: Boolean(error) });
  }

  ended(notice: Notice, outcome: Outcome): Outcome {
    this.#options.metrics?.ended(notice, outcome);
    return outcome;
  }

  stopped(notice: Notice, { result, why }: Outcome, node: Node | undefined): void {
    this.#options.log.info({ ...fieldsOf(notice), result }, why);
    if (node && result === "abandoned") this.#warn(node, "DrainAbandoned", `The node stays. ${why}`);
    if (node && result === "withdrawn")
      this.#handlerEvent(notice, node, { reason: "CancelDrain", message: why });
  }

  failed(notice: Notice, node: Node, why: string): void {
    const message = `The drain failed. ${why}`;
    this.#options.log.warn(fieldsOf(notice), message);
    this.#options.metrics?.acted("cordon-and-drain", notice, false);
    this.#warn(node, "DrainFailed", message);
    this.#handlerEvent(notice, node, { reason: "CordonAndDrainError", message, warning: true });
  }

  monitorFailed(node: Node, monitor: string, error: unknown): void {
    const { events, handlerEvents } = this.#options;
    if (!handlerEvents) return;
    const message = `There was a problem monitoring for events in monitor '${monitor}': ${messageOf(error)}`;
    const event = { reason: "MonitorError", message, warning: true, annotations: handlerEvents.annotations };
    events.emit({ ...event, kind: NODES, object: node.metadata, component: HANDLER });
  }

  blocked(node: Node, message: string, pod?: Pod): void {
    this.#options.log.info({ node_name: node.metadata.name }, message);
    this.#warn(node, "DrainBlocked", message, pod);
  }

  podEvicted(node: Node, pod: Pod): void {
    const { log, events, handlerEvents } = this.#options;
    const { name } = node.metadata;
    log.debug({ node_name: name, pod: keyOf(pod) }, "Pod evicted");
    if (!handlerEvents) return;
    events.emit({
      kind: PODS,
      object: pod.metadata,
      component: HANDLER,
      reason: "PodEviction",
      message: `Pod evicted due to node drain (node ${name})`,
      annotations: { ...pod.metadata.labels, node: name },
    });
  }

  podDeleted(node: Node, pod: Pod, why: string): void {
    const message = `Deleted pod ${keyOf(pod)}, so that it can stop before its machine does. Its eviction was refused: ${why}`;
    this.#options.log.warn({ node_name: node.metadata.name }, message);
    this.#options.metrics?.podDeleted();
    this.#warn(node, "BlockedPodDeleted", message, pod);
  }

  tainted(notice: Notice, node: Node): void {
    const message = `No controller is draining the node, so the taint ${TAINTS.evicting}:NoExecute evicts its pods, whatever their disruption budgets`;
    this.#options.log.warn(fieldsOf(notice), message);
    this.#warn(node, "EvictingByTaint", message);
  }

  notify(notice: Notice & Timed, node: Node, podNames: string[]): void {
    const delivery = this.#options.webhook?.send({ ...notificationOf(notice, node), Pods: podNames });
    if (!delivery) return;
    this.#deliveries.add(delivery);
    void delivery.then(() => this.#deliveries.delete(delivery));
  }

  async flush(): Promise<void> {
    await Promise.all(this.#deliveries);
  }

  #warn(node: Node, reason: string, message: string, pod?: Pod): void {
    const { events } = this.#options;
    events.emit({ kind: NODES, object: node.metadata, reason, message, warning: true });
    if (pod) events.emit({ kind: PODS, object: pod.metadata, reason, message, warning: true });
  }

  #handlerEvent(notice: Notice, node: Node, event: Omit<EventReport, "kind" | "object">): void {
    const { events, handlerEvents } = this.#options;
    if (!handlerEvents) return;
    const annotations = { ...eventAnnotationsOf(notificationOf(notice, node)), ...handlerEvents.annotations };
    events.emit({ ...event, kind: NODES, object: node.metadata, component: HANDLER, annotations });
  }
}
