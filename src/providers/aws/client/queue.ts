import {
  type BatchResultErrorEntry,
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  ReceiveMessageCommand,
} from "@aws-sdk/client-sqs";
import { batched } from "../../../runtime/batch.ts";
import { chunks, eachOf } from "../../../runtime/collections.ts";
import type { Aws } from "./clients.ts";
import { explainFailure } from "./errors.ts";

export interface QueueMessage {
  id: string;
  body: string;
  /** Changes with each delivery, and only the latest is sure to work. */
  receipt: string;
  isRedelivery: boolean;
}

/** SQS's limits. */
const MAX_BATCH = 10;
const LONG_POLL_SECONDS = 20;

const REGION = /(?:^|[./])([a-z]{2,4}(?:-[a-z]+){1,2}-\d{1,2})(?=[./])/;

export const regionOfQueue = (url: string): string | undefined => REGION.exec(url)?.[1];

const entriesOf = (receipts: string[]): { Id: string; ReceiptHandle: string }[] =>
  receipts.map((ReceiptHandle, index) => ({ Id: String(index), ReceiptHandle }));

/** A batch is answered with 200 even when its entries fail. */
const failureOf = (action: string, { Code, Message = Code }: BatchResultErrorEntry): Error =>
  explainFailure(action, Object.assign(new Error(Message), { Code }));

/** One SQS queue. */
export class Queue {
  readonly visibilitySeconds: number;
  readonly #sqs: Aws["sqs"];
  readonly #url: string;
  readonly #deleteSoon = batched({
    waitMs: 50,
    maxKeys: MAX_BATCH,
    fetch: (receipts) => this.#deleteAll(receipts),
  });

  constructor({ sqs }: Aws, url: string, visibilitySeconds: number) {
    this.#sqs = sqs;
    this.#url = url;
    this.visibilitySeconds = visibilitySeconds;
  }

  async receive(abortSignal: AbortSignal): Promise<QueueMessage[]> {
    const command = new ReceiveMessageCommand({
      QueueUrl: this.#url,
      MaxNumberOfMessages: MAX_BATCH,
      WaitTimeSeconds: LONG_POLL_SECONDS,
      VisibilityTimeout: this.visibilitySeconds,
      MessageSystemAttributeNames: ["ApproximateReceiveCount"],
    });
    const { Messages = [] } = await this.#sqs.send(command, { abortSignal });
    return Messages.map(({ MessageId = "", Body = "", ReceiptHandle = "", Attributes }) => ({
      id: MessageId,
      body: Body,
      receipt: ReceiptHandle,
      isRedelivery: Number(Attributes?.ApproximateReceiveCount) > 1,
    }));
  }

  async delete(receipt: string): Promise<void> {
    const failure = await this.#deleteSoon(receipt);
    if (failure) throw failure;
  }

  /** Starts the visibility time-out afresh. A message that it is too late for is just delivered again. */
  keepHidden(receipts: string[]): Promise<void> {
    return eachOf(chunks(receipts, MAX_BATCH), 5, async (batch) => {
      const VisibilityTimeout = this.visibilitySeconds;
      const Entries = entriesOf(batch).map((entry) => ({ ...entry, VisibilityTimeout }));
      await this.#sqs.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: this.#url, Entries }));
    });
  }

  async #deleteAll(receipts: string[]): Promise<Map<string, Error>> {
    const command = new DeleteMessageBatchCommand({ QueueUrl: this.#url, Entries: entriesOf(receipts) });
    const { Failed = [] } = await this.#sqs.send(command);
    return new Map(
      Failed.map((entry) => [receipts[Number(entry.Id)] ?? "", failureOf("sqs:DeleteMessage", entry)]),
    );
  }
}
