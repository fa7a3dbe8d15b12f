import { instanceIdsWithTag } from "../client/instance-facts.ts";
import { Queue, type QueueMessage } from "../client/queue.ts";
import { Outage } from "../../../runtime/log.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import type { LeaderContext } from "../../context.ts";
import { Inbox } from "./inbox.ts";
import { readMessage } from "./message.ts";
import { MONITOR, type QueueMetrics } from "./metrics.ts";
import type { News } from "./news.ts";
import { Responder, type ResponderOptions } from "./responder.ts";

export interface QueueOptions extends ResponderOptions {
  url: string;
  /** The Node that this process runs on, where the termination handler posts its failures. */
  ownNode: string;
}

const CENSUS_MS = 30 * SECOND;

/** Reads the queue until the term ends. */
export function runQueue(term: LeaderContext, options: QueueOptions, metrics: QueueMetrics): Promise<void> {
  const { aws, cache, retirer, log, signal } = term;
  const onFailure = (error: unknown): void => {
    metrics.failed();
    const node = cache.nodes.get(options.ownNode);
    if (node) retirer.monitorFailed(node, MONITOR, error);
  };
  const responder = new Responder(term, options, onFailure);

  function read(message: QueueMessage): News[] | undefined {
    try {
      return readMessage(message, Date.now());
    } catch (error) {
      const fields = { "message-id": message.id, error };
      log[message.isRedelivery ? "debug" : "warn"](fields, "Leaving an unreadable message on the queue");
      metrics.handled("unreadable");
      onFailure(error);
      return undefined;
    }
  }

  async function handle(message: QueueMessage, hold: () => void): Promise<boolean> {
    const verdicts = read(message)?.map(async (news) => {
      const { action, why } = await responder.respond(news, hold);
      // A message that waits is worth a line. One for each other instance in the account is not.
      const level = action === "keep" && !message.isRedelivery && !signal.aborted ? "info" : "debug";
      const fields = { "message-id": message.id, "instance-id": news.instanceId, kind: news.kind };
      log[level](fields, `${action === "keep" ? "Leaving" : "Done with"} a message: ${why}`);
      return action;
    });
    if (!verdicts) return false;
    const isDone = !(await Promise.all(verdicts)).includes("keep");
    metrics.handled(isDone ? "deleted" : "kept");
    return isDone;
  }

  log.info({ queue: options.url }, "Reading the queue");
  const queue = new Queue(aws, options.url, options.visibilitySeconds);
  return new Inbox({ queue, handle, onFailure, log, signal }).run();
}

/** Keeps the termination handler's two gauges current until the term ends. */
export async function countTagged(term: LeaderContext, tag: string, metrics: QueueMetrics): Promise<void> {
  const { aws, cache, log, signal } = term;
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
    await sleep(CENSUS_MS, signal);
  }
}
