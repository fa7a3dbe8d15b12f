import { messageOf } from "../runtime/errors.ts";
import type { Log } from "../runtime/log.ts";
import { backoffMs, SECOND, sleep } from "../runtime/time.ts";
import { type Destination, type DestinationOptions, parseDestination } from "./destination.ts";
import { createComposer, type MessageOptions } from "./message.ts";
import type { Notification } from "./notification.ts";
import { type Outcome, post } from "./post.ts";

/** The flags' raw text; "" means not set. */
interface WebhookOptions extends DestinationOptions, MessageOptions {}

export interface Webhook {
  /** True when delivered. Never rejects; retries with back-off for a bounded time. */
  send(notification: Notification): Promise<boolean>;
}

// A Spot notice gives two minutes, and the message must leave before the machine does.
const RETRIES = {
  attemptMs: 5 * SECOND,
  firstWaitMs: SECOND / 2,
  longestWaitMs: 8 * SECOND,
  totalMs: 45 * SECOND,
};
const MAX_REDIRECTS = 3;

function isWorthRetrying(status: number): boolean {
  return status >= 500 || [0, 408, 425, 429].includes(status);
}

/** Follows only the redirects that keep the body, and only where the headers were meant to go. */
async function attempt(destination: Destination, body: string, timeoutMs: number): Promise<Outcome> {
  let { url } = destination;
  for (let redirects = 0; ; redirects++) {
    const outcome = await post({ ...destination, url }, body, timeoutMs);
    const location = [307, 308].includes(outcome.status) && outcome.location;
    if (!location || redirects === MAX_REDIRECTS || !URL.canParse(location, url)) return outcome;
    url = new URL(location, url);
    if (url.origin !== destination.url.origin) return outcome;
  }
}

/** Throws a UsageError that names the flag. With no URL, nothing is ever sent. */
export function createWebhook(options: WebhookOptions, log: Log, retries = RETRIES): Webhook {
  if (!options.url) return { send: async () => false };
  const destination = parseDestination(options);
  const compose = createComposer(options, log);

  async function deliver(body: string, about: object): Promise<boolean> {
    const giveUpAt = performance.now() + retries.totalMs;
    for (let attempts = 1; ; attempts++) {
      const { status, code, retryAfterMs = 0 } = await attempt(destination, body, retries.attemptMs);
      const fields = { ...about, attempts, ...(status ? { status } : { code }) };
      if (status >= 200 && status < 300) {
        log.info(fields, "Webhook delivered");
        return true;
      }
      const waitMs = Math.max(
        retryAfterMs,
        backoffMs(attempts - 1, retries.firstWaitMs, retries.longestWaitMs),
      );
      if (!isWorthRetrying(status) || performance.now() + waitMs > giveUpAt) {
        log.error(fields, "Webhook not delivered; check the receiver, --webhook-url and --webhook-headers");
        return false;
      }
      log.warn(fields, "Webhook failed; retrying");
      await sleep(waitMs);
    }
  }

  return {
    async send(notification) {
      const about = { node: notification.NodeName, eventId: notification.EventID };
      try {
        return await deliver(compose(notification), about);
      } catch (error) {
        log.error(
          { ...about, error: messageOf(error) },
          "Webhook not delivered: its message could not be made",
        );
        return false;
      }
    },
  };
}
