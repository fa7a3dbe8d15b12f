import { randomBytes } from "node:crypto";
import { type Log, Outage } from "../runtime/log.ts";
import { MINUTE } from "../runtime/time.ts";
import { shortened } from "../runtime/words.ts";
import type { KubeClient } from "./client.ts";
import { EVENTS, type Resource } from "./resources.ts";

export interface EventReport {
  kind: Resource;
  object: { name: string; namespace?: string; uid?: string };
  reason: string;
  message: string;
  warning?: boolean;
  annotations?: Record<string, string>;
  /** Overrides the recorder's own. */
  component?: string;
}

const REPEAT_AFTER_MS = 10 * MINUTE;
const REMEMBERED = 5000;
const MAX_BACKLOG = 5000;
const SENDERS = 4;
const MAX_MESSAGE = 1024;

const identityOf = ({ kind, object, reason, message }: EventReport): string =>
  [kind.kind, object.namespace, object.name, object.uid, reason, message].join("\n");

/** Posts Events in the background, a few at a time: they never delay the work itself. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #component: string;
  readonly #outage: Outage;
  readonly #recent = new Map<string, number>();
  readonly #backlog: EventReport[] = [];
  readonly #senders = new Set<Promise<void>>();

  constructor(client: KubeClient, component: string, log: Log) {
    this.#client = client;
    this.#component = component;
    this.#outage = new Outage(log, "Posting Events");
  }

  /** The same message about the same object is posted once in ten minutes. */
  emit(report: EventReport): void {
    if (this.#client.dryRun || this.#backlog.length >= MAX_BACKLOG || this.#isRepeat(report)) return;
    this.#backlog.push(report);
    if (this.#senders.size >= SENDERS) return;
    const sender: Promise<void> = this.#sendBacklog().finally(() => this.#senders.delete(sender));
    this.#senders.add(sender);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#senders);
  }

  #isRepeat(report: EventReport): boolean {
    const key = identityOf(report);
    if (performance.now() - (this.#recent.get(key) ?? -Infinity) < REPEAT_AFTER_MS) return true;
    this.#recent.delete(key);
    this.#recent.set(key, performance.now());
    if (this.#recent.size > REMEMBERED) this.#recent.delete(this.#recent.keys().next().value ?? "");
    return false;
  }

  async #sendBacklog(): Promise<void> {
    for (let report = this.#backlog.shift(); report; report = this.#backlog.shift()) {
      try {
        await this.#post(report);
        this.#outage.succeeded();
      } catch (error) {
        this.#recent.delete(identityOf(report));
        this.#outage.failed(error);
      }
    }
  }

  async #post(report: EventReport): Promise<void> {
    const { kind, object, reason, message, warning, annotations, component } = report;
    const { name, namespace, uid } = object;
    const now = new Date().toISOString();
    const prefix = name.slice(0, 200).replace(/[.-]+$/, "");
    await this.#client.create(EVENTS, {
      metadata: {
        name: `${prefix}.${randomBytes(8).toString("hex")}`,
        namespace: namespace ?? "default",
        annotations,
      },
      involvedObject: { apiVersion: kind.apiVersion, kind: kind.kind, name, namespace, uid },
      type: warning ? "Warning" : "Normal",
      reason,
      message: shortened(message, MAX_MESSAGE),
      source: { component: component ?? this.#component },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    });
  }
}
