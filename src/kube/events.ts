import { randomBytes } from "node:crypto";
import { type Log, Outage } from "../runtime/log.ts";
import { type Clock, HOUR, MINUTE, SECOND, systemClock } from "../runtime/time.ts";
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

/** The same message about the same object, each time that it has been emitted. */
interface Series {
  report: EventReport;
  count: number;
  firstAt: number;
  lastAt: number;
  /** Nothing of it is posted before this. */
  nextPostAt: number;
  waitMs: number;
  /** It is in the backlog, or waits for `nextPostAt`. */
  pending: boolean;
}

const FIRST_WAIT_MS = 30 * SECOND;
/** The rate to which client-go's recorder settles. */
const MAX_WAIT_MS = 5 * MINUTE;
/** The API server keeps an Event for this long. */
const SERIES_ENDS_MS = HOUR;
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
  readonly #clock: Clock;
  readonly #recent = new Map<string, Series>();
  readonly #backlog: Series[] = [];
  readonly #senders = new Set<Promise<void>>();

  constructor(client: KubeClient, component: string, log: Log, clock: Clock = systemClock) {
    this.#client = client;
    this.#component = component;
    this.#outage = new Outage(log, "Posting Events");
    this.#clock = clock;
  }

  /**
   * Repeats are counted, and posted ever more rarely. Each post is a new Event with the count so far: client-go
   * patches the first, but the right to patch would cover everyone's Events.
   */
  emit(report: EventReport): void {
    if (this.#client.dryRun || this.#backlog.length >= MAX_BACKLOG) return;
    const series = this.#count(report);
    if (series.pending) return;
    series.pending = true;
    const waitMs = series.nextPostAt - series.lastAt;
    if (waitMs > 0) this.#clock.after(waitMs, () => this.#enqueue(series));
    else this.#enqueue(series);
  }

  /** Does not wait for a repeat that is not due yet. */
  async flush(): Promise<void> {
    await Promise.all(this.#senders);
  }

  #count(report: EventReport): Series {
    const key = identityOf(report);
    const now = this.#clock.now();
    const known = this.#recent.get(key);
    const series =
      known && now - known.lastAt < SERIES_ENDS_MS
        ? Object.assign(known, { report, count: known.count + 1, lastAt: now })
        : {
            report,
            count: 1,
            firstAt: now,
            lastAt: now,
            nextPostAt: 0,
            waitMs: FIRST_WAIT_MS,
            pending: false,
          };
    this.#recent.delete(key);
    this.#recent.set(key, series);
    if (this.#recent.size > REMEMBERED) this.#recent.delete(this.#recent.keys().next().value ?? "");
    return series;
  }

  #enqueue(series: Series): void {
    this.#backlog.push(series);
    if (this.#senders.size >= SENDERS) return;
    const sender: Promise<void> = this.#sendBacklog().finally(() => this.#senders.delete(sender));
    this.#senders.add(sender);
  }

  async #sendBacklog(): Promise<void> {
    for (let series = this.#backlog.shift(); series; series = this.#backlog.shift()) {
      series.pending = false;
      series.nextPostAt = this.#clock.now() + series.waitMs;
      series.waitMs = Math.min(2 * series.waitMs, MAX_WAIT_MS);
      try {
        await this.#post(series);
        this.#outage.succeeded();
      } catch (error) {
        series.nextPostAt = 0;
        this.#outage.failed(error);
      }
    }
  }

  async #post({ report, count, firstAt, lastAt }: Series): Promise<void> {
    const { kind, object, reason, message, warning, annotations, component } = report;
    const { name, namespace, uid } = object;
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
      firstTimestamp: new Date(firstAt).toISOString(),
      lastTimestamp: new Date(lastAt).toISOString(),
      count,
    });
  }
}
