import { randomUUID } from "node:crypto";
import type { Account } from "../account.ts";

export interface Subscription {
  arn: string;
  queueArn: string;
  /** The message goes as it is, without SNS's envelope. */
  raw: boolean;
}

function sendToQueue({ queues, settings }: Account, arn: string, body: string): boolean {
  const queue = [...queues.values()].find((one) => one.arn === arn);
  for (let copy = 0; copy < settings.eventCopies; copy++) queue?.send(body);
  return queue !== undefined;
}

/** Returns the message's id, or undefined if there is no such topic. */
export function publish(
  account: Account,
  TopicArn: string,
  Message: string,
  Subject?: string,
): string | undefined {
  const subscriptions = account.topics.get(TopicArn);
  const MessageId = randomUUID();
  const envelope = JSON.stringify({
    Type: "Notification",
    MessageId,
    TopicArn,
    Subject,
    Message,
    Timestamp: account.date(),
  });
  for (const { queueArn, raw } of subscriptions ?? []) {
    sendToQueue(account, queueArn, raw ? Message : envelope);
  }
  return subscriptions && MessageId;
}

/** Returns false if no queue or topic has this ARN. */
export function deliver(account: Account, arn: string, body: string): boolean {
  return publish(account, arn, body) !== undefined || sendToQueue(account, arn, body);
}
