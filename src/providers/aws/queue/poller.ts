import { type Log, Outage } from "../../../runtime/log.ts";
import { backoffMs, SECOND, sleep } from "../../../runtime/time.ts";
import { isDenied } from "../client/errors.ts";
import type { Queue, QueueMessage } from "../client/queue.ts";

export interface PollerOptions {
  queue: Queue;
  /** Resolves to whether the message may be deleted. After `keepHidden`, it stays hidden until then. Never rejects. */
  handle(message: QueueMessage, keepHidden: () => void): Promise<boolean>;
  onFailure(error: unknown): void;
  log: Log;
  signal: AbortSignal;
}

/** A poll brings ten messages at most, and often fewer. */
const POLLERS = 4;

/** Takes messages as fast as they come, however long the work on earlier ones lasts. */
export class QueuePoller {
  readonly #options: PollerOptions;
  /** By message id. */
  readonly #open = new Map<string, { receipt: string; hidden: boolean }>();
  readonly #receiving: Outage;
  readonly #deleting: Outage;

  constructor(options: PollerOptions) {
    this.#options = options;
    this.#receiving = new Outage(options.log, "Reading the queue");
    this.#deleting = new Outage(options.log, "Deleting from the queue");
  }

  async run(): Promise<void> {
    await Promise.all([this.#keepHidden(), ...Array.from({ length: POLLERS }, () => this.#poll())]);
  }

  async #poll(): Promise<void> {
    const { queue, signal, onFailure } = this.#options;
    for (let failures = 0; !signal.aborted; ) {
      try {
        const messages = await queue.receive(signal);
        this.#receiving.succeeded();
        failures = 0;
        for (const message of messages) void this.#take(message);
        // An endpoint that does not wait for messages must not be hammered.
        if (messages.length === 0) await sleep(SECOND / 4, signal);
      } catch (error) {
        if (signal.aborted) return;
        this.#receiving.failed(error);
        onFailure(error);
        await sleep(backoffMs(failures++, SECOND / 2, 5 * SECOND), signal);
      }
    }
  }

  async #take(message: QueueMessage): Promise<void> {
    const { queue, handle, signal, onFailure } = this.#options;
    const known = this.#open.get(message.id);
    if (known) {
      known.receipt = message.receipt;
      return;
    }
    const entry = { receipt: message.receipt, hidden: false };
    this.#open.set(message.id, entry);
    const isDone = await handle(message, () => {
      entry.hidden = true;
    });
    this.#open.delete(message.id);
    if (!isDone || signal.aborted) return;
    try {
      await queue.delete(entry.receipt);
      this.#deleting.succeeded();
    } catch (error) {
      if (signal.aborted) return;
      this.#deleting.failed(error);
      onFailure(error);
    }
  }

  async #keepHidden(): Promise<void> {
    const { queue, log, signal } = this.#options;
    const outage = new Outage(log, "Keeping messages hidden");
    for (;;) {
      await sleep((queue.visibilitySeconds * SECOND) / 3, signal);
      if (signal.aborted) return;
      try {
        await queue.keepHidden(
          [...this.#open.values()].flatMap(({ hidden, receipt }) => (hidden ? receipt : [])),
        );
        outage.succeeded();
      } catch (error) {
        if (isDenied(error)) break;
        if (!signal.aborted) outage.failed(error);
      }
    }
    log.info(
      "A message is delivered again while its drain lasts, which does no harm. With sqs:ChangeMessageVisibility, it stays hidden",
    );
  }
}
