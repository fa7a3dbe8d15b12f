import { createHash } from "node:crypto";
import { z } from "zod";
import type { Account } from "../account.ts";
import {
  type Action,
  action,
  int,
  list,
  optional,
  type Params,
  QUERY_CODES,
  type Service,
  text,
} from "../action.ts";
import { ACCOUNT_ID, arnOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { type Message, Queue, queueAttributes, receiptOf, visibilitySeconds } from "./queue.ts";

const MAX_BATCH = 10;
const at = { QueueUrl: text };

const md5 = (body: string): string => createHash("md5").update(body).digest("hex");
const nameIn = (url: string): string => url.slice(url.lastIndexOf("/") + 1);
const urlOf = ({ url }: Account, { name }: Queue): string => `${url}/${ACCOUNT_ID}/${name}`;

function find({ queues }: Account, urlOrName: string): Queue {
  const queue = queues.get(nameIn(urlOrName));
  if (!queue) throw new AwsError("QueueDoesNotExist", "The specified queue does not exist.");
  return queue;
}

function chosen(attributes: object, names: string[]): Record<string, string> | undefined {
  const entries = Object.entries(attributes).filter(
    ([name]) => names.includes("All") || names.includes(name),
  );
  return entries.length > 0
    ? Object.fromEntries(entries.map(([name, value]) => [name, String(value)]))
    : undefined;
}

function describeMessage(message: Message, names: string[]): object {
  const attributes = {
    SenderId: ACCOUNT_ID,
    SentTimestamp: message.sentAt,
    ApproximateReceiveCount: message.receiveCount,
    ApproximateFirstReceiveTimestamp: message.firstReceivedAt,
  };
  const { id, body } = message;
  return {
    MessageId: id,
    ReceiptHandle: receiptOf(message),
    Body: body,
    MD5OfBody: md5(body),
    Attributes: chosen(attributes, names),
  };
}

function checkBatch(ids: string[]): void {
  if (ids.length === 0) {
    throw new AwsError("EmptyBatchRequest", "The batch request doesn't contain any entries.");
  }
  if (ids.length > MAX_BATCH) {
    throw new AwsError(
      "TooManyEntriesInBatchRequest",
      `Maximum number of entries per request are ${MAX_BATCH}.`,
    );
  }
  if (new Set(ids).size < ids.length) {
    throw new AwsError("BatchEntryIdsNotDistinct", "Two or more batch entries have the same Id.");
  }
}

/** An action on one message, and its batch form, in which each entry succeeds or fails alone. */
function withBatch<Shape extends z.ZodRawShape>(
  name: string,
  shape: Shape,
  act: (queue: Queue, entry: Params<Shape>) => unknown,
): Record<string, Action> {
  const entry = z.strictObject({ ...(shape as object), Id: text.regex(/^[\w-]{1,80}$/) });
  const run = (queue: Queue, params: object): object => act(queue, params as Params<Shape>) ?? {};
  return {
    [name]: action({ ...(shape as object), ...at }, (params, { account }) =>
      run(find(account, params.QueueUrl), params),
    ),
    [`${name}Batch`]: action({ ...at, Entries: list(entry) }, ({ QueueUrl, Entries }, { account }) => {
      const queue = find(account, QueueUrl);
      checkBatch(Entries.map(({ Id }) => Id));
      const result = { Successful: [] as object[], Failed: [] as object[] };
      for (const one of Entries) {
        try {
          result.Successful.push({ Id: one.Id, ...run(queue, one) });
        } catch (error) {
          if (!(error instanceof AwsError)) throw error;
          result.Failed.push({ Id: one.Id, SenderFault: true, Code: error.code, Message: error.message });
        }
      }
      return result;
    }),
  };
}

const actions = {
  CreateQueue: action(
    { QueueName: text.regex(/^[\w-]{1,80}$/), Attributes: queueAttributes.default({}) },
    (params, { account }) => {
      const existing = account.queues.get(params.QueueName);
      const current: Record<string, unknown> = existing?.attributes ?? params.Attributes;
      if (Object.entries(params.Attributes).some(([name, value]) => current[name] !== value)) {
        throw new AwsError(
          "QueueNameExists",
          "A queue already exists with the same name and different attributes.",
        );
      }
      const queue = existing ?? new Queue(account, params.QueueName);
      Object.assign(queue.attributes, params.Attributes);
      account.queues.set(queue.name, queue);
      return { QueueUrl: urlOf(account, queue) };
    },
  ),

  GetQueueUrl: action({ QueueName: text }, ({ QueueName }, { account }) => ({
    QueueUrl: urlOf(account, find(account, QueueName)),
  })),

  ListQueues: action({ QueueNamePrefix: text.default("") }, ({ QueueNamePrefix }, { account }) => ({
    QueueUrls: [...account.queues.values()]
      .filter(({ name }) => name.startsWith(QueueNamePrefix))
      .map((queue) => urlOf(account, queue)),
  })),

  DeleteQueue: action(
    at,
    ({ QueueUrl }, { account }) => void account.queues.delete(find(account, QueueUrl).name),
  ),

  PurgeQueue: action(at, ({ QueueUrl }, { account }) => find(account, QueueUrl).purge()),

  SetQueueAttributes: action(
    { ...at, Attributes: queueAttributes },
    ({ QueueUrl, Attributes }, { account }) => {
      Object.assign(find(account, QueueUrl).attributes, Attributes);
    },
  ),

  GetQueueAttributes: action(
    { ...at, AttributeNames: list(text).default([]) },
    ({ QueueUrl, AttributeNames }, { account }) => {
      const queue = find(account, QueueUrl);
      const all = queue.messages();
      const hidden = all.filter(({ visibleAt }) => visibleAt > account.now());
      const inFlight = hidden.filter(({ receiveCount }) => receiveCount > 0).length;
      const attributes = {
        ...queue.attributes,
        QueueArn: queue.arn,
        ApproximateNumberOfMessages: all.length - hidden.length,
        ApproximateNumberOfMessagesNotVisible: inFlight,
        ApproximateNumberOfMessagesDelayed: hidden.length - inFlight,
      };
      return { Attributes: chosen(attributes, AttributeNames) };
    },
  ),

  // No message here has attributes of its sender's, so asking for them finds none.
  ReceiveMessage: action(
    {
      ...at,
      MaxNumberOfMessages: int(1, MAX_BATCH).default(1),
      ...optional({
        WaitTimeSeconds: int(0, 20),
        VisibilityTimeout: visibilitySeconds,
        AttributeNames: list(text),
        MessageSystemAttributeNames: list(text),
        MessageAttributeNames: list(text),
      }),
    },
    async (
      { QueueUrl, AttributeNames = [], MessageSystemAttributeNames = [], ...params },
      { account, signal },
    ) => {
      const want = {
        count: params.MaxNumberOfMessages,
        waitSeconds: params.WaitTimeSeconds,
        hideSeconds: params.VisibilityTimeout,
      };
      const messages = await find(account, QueueUrl).receive(want, signal);
      const names = [...AttributeNames, ...MessageSystemAttributeNames];
      return {
        Messages:
          messages.length > 0 ? messages.map((message) => describeMessage(message, names)) : undefined,
      };
    },
  ),

  ...withBatch(
    "SendMessage",
    { MessageBody: text.min(1).max(2 ** 20), DelaySeconds: int(0, 900).optional() },
    (queue, entry) => ({
      MessageId: queue.send(entry.MessageBody, entry.DelaySeconds).id,
      MD5OfMessageBody: md5(entry.MessageBody),
    }),
  ),
  ...withBatch("DeleteMessage", { ReceiptHandle: text }, (queue, entry) => queue.delete(entry.ReceiptHandle)),
  ...withBatch(
    "ChangeMessageVisibility",
    { ReceiptHandle: text, VisibilityTimeout: visibilitySeconds },
    (queue, entry) => queue.changeVisibility(entry.ReceiptHandle, entry.VisibilityTimeout),
  ),
};

export const sqs: Service = {
  actions,
  codes: { ...QUERY_CODES, invalid: ["InvalidParameterValue", 400], throttled: ["RequestThrottled", 403] },
  resourcesOf: (_, { QueueName, QueueUrl = QueueName }) =>
    QueueUrl ? [{ arn: arnOf("sqs", nameIn(String(QueueUrl))) }] : [],
};
