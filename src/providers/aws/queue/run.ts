import { Outage } from "../../../runtime/log.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import { instanceIdsWithTag } from "../client/instance-facts.ts";
import { Queue, type QueueMessage } from "../client/queue.ts";
import type { AwsLeaderContext } from "../context.ts";
import { type Message, readMessage } from "./message.ts";
import { MessageHandler, type MessageHandlerOptions } from "./message-handler.ts";
import { MONITOR, type QueueMetrics } from "./metrics.ts";
import { QueuePoller } from "./poller.ts";

export interface QueueOptions extends MessageHandlerOptions {
  url: string;
  /** The Node that this process runs on, where the termination handler posts its failures. */
  ownNode: string;
}

const COUNT_EVERY_MS = 30 * SECOND;

/** Reads the queue for as long as this replica leads. */
export function runQueue(
  context: AwsLeaderContext,
  options: QueueOptions,
  metrics: QueueMetrics,
): Promise<void> {
  const { aws, cache, clock, terminator, log, signal } = context;
  const onFailure = (error: unknown): void => {
    metrics.failed();
    const node = cache.nodes.get(options.ownNode);
    if (node) terminator.monitorFailed(node, MONITOR, error);
  };
  const handler = new MessageHandler(context, options, onFailure);

  function read(message: QueueMessage): Message[] | undefined {
    try {
      return readMessage(message, clock.now());
    } catch (error) {
      const fields = { "message-id": message.id, error };
      log[message.isRedelivery ? "debug" : "warn"](fields, "Leaving an unreadable message on the queue");
      metrics.handled("unreadable");
      onFailure(error);
      return undefined;
    }
  }

  async function handle(message: QueueMessage, keepHidden: () => void): Promise<boolean> {
    const decisions = read(message)?.map(async (parsed) => {
      const { action, why } = await handler.handle(parsed, keepHidden);
      // A message that waits is worth a line. One for each other instance in the account is not.
      const level = action === "keep" && !message.isRedelivery && !signal.aborted ? "info" : "debug";
      const fields = { "message-id": message.id, "instance-id": parsed.instanceId, kind: parsed.kind };
      log[level](fields, `${action === "keep" ? "Leaving" : "Done with"} a message: ${why}`);
      return action;
    });
    if (!decisions) return false;
    const isDone = !(await Promise.all(decisions)).includes("keep");
    metrics.handled(isDone ? "deleted" : "kept");
    return isDone;
  }

  log.info({ queue: options.url }, "Reading the queue");
  const queue = new Queue(aws, options.url, options.visibilitySeconds);
  return new QueuePoller({ queue, handle, onFailure, log, signal }).run();
}

/** Keeps the termination handler's two gauges current for as long as this replica leads. */
export async function countTagged(
  context: AwsLeaderContext,
  tag: string,
  metrics: QueueMetrics,
): Promise<void> {
  const { aws, cache, log, signal } = context;
  const outage = new Outage(log, "Counting tagged instances");
  while (!signal.aborted) {
    try {
      const ids = await instanceIdsWithTag(aws, tag);
      const nodes = ids.filter((id) => cache.nodesOfMachine(id).length > 0);
      metrics.tagged({ instances: ids.length, nodes: nodes.length });
      outage.succeeded();
    } catch (error) {
      outage.failed(error);
    }
    await sleep(COUNT_EVERY_MS, signal);
  }
}
