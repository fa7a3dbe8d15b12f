import { randomUUID } from "node:crypto";
import { z } from "zod";
import { SECOND } from "../../../runtime/time.ts";
import type { Account } from "../account.ts";
import { flag, int, optional, text } from "../action.ts";
import { arnOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";

export const visibilitySeconds = int(0, 43_200);
export const queueAttributes = z.strictObject(
  optional({
    VisibilityTimeout: visibilitySeconds,
    MessageRetentionPeriod: int(60, 1_209_600),
    DelaySeconds: int(0, 900),
    ReceiveMessageWaitTimeSeconds: int(0, 20),
    SqsManagedSseEnabled: flag,
    Policy: text,
  }),
);

export interface Message {
  id: string;
  body: string;
  sentAt: number;
  visibleAt: number;
  receiveCount: number;
  firstReceivedAt?: number;
}

/** A handle names one receipt of one message. */
export function receiptOf({ id, receiveCount }: Message): string {
  return Buffer.from(`${id} ${receiveCount}`).toString("base64");
}

/** A standard queue. */
export class Queue {
  readonly name: string;
  readonly arn: string;
  readonly attributes = {
    VisibilityTimeout: 30,
    MessageRetentionPeriod: 345_600,
    DelaySeconds: 0,
    ReceiveMessageWaitTimeSeconds: 0,
  };
  readonly #account: Account;
  readonly #messages = new Map<string, Message>();
  readonly #pollers = new Set<() => void>();

  constructor(account: Account, name: string) {
    this.#account = account;
    this.name = name;
    this.arn = arnOf("sqs", name);
  }

  messages(): Message[] {
    const oldest = this.#account.now() - this.attributes.MessageRetentionPeriod * SECOND;
    for (const { id, sentAt } of this.#messages.values()) if (sentAt < oldest) this.#messages.delete(id);
    return [...this.#messages.values()];
  }

  send(body: string, delaySeconds = this.attributes.DelaySeconds): Message {
    const message = { id: randomUUID(), body, sentAt: this.#account.now(), visibleAt: 0, receiveCount: 0 };
    this.#messages.set(message.id, message);
    this.#hide(message, delaySeconds);
    return message;
  }

  /** A caller that has hung up takes nothing. */
  async receive(
    want: { count: number; waitSeconds?: number; hideSeconds?: number },
    signal?: AbortSignal,
  ): Promise<Message[]> {
    const {
      count,
      waitSeconds = this.attributes.ReceiveMessageWaitTimeSeconds,
      hideSeconds = this.attributes.VisibilityTimeout,
    } = want;
    const deadline = this.#account.now() + waitSeconds * SECOND;
    while (!signal?.aborted) {
      const now = this.#account.now();
      const all = this.messages();
      const taken = all.filter(({ visibleAt }) => visibleAt <= now).slice(0, count);
      for (const message of taken) {
        message.receiveCount++;
        message.firstReceivedAt ??= now;
        message.visibleAt = now + hideSeconds * SECOND;
      }
      if (taken.length > 0 || now >= deadline) return structuredClone(taken);
      await this.#changeOr(all.reduce((soonest, { visibleAt }) => Math.min(soonest, visibleAt), deadline));
    }
    return [];
  }

  /** With the handle of an earlier receipt it succeeds and deletes nothing, as SQS may. */
  delete(receipt: string): void {
    this.#messages.delete(this.#holding(receipt)?.id ?? "");
  }

  changeVisibility(receipt: string, seconds: number): void {
    const message = this.#holding(receipt);
    if (!message || message.visibleAt <= this.#account.now()) {
      throw new AwsError(
        "InvalidParameterValue",
        "Message does not exist or is not available for visibility timeout change.",
      );
    }
    this.#hide(message, seconds);
  }

  purge(): void {
    this.#messages.clear();
  }

  #holding(receipt: string): Message | undefined {
    const [, id] = /^(\S{36}) \d+$/.exec(Buffer.from(receipt, "base64").toString()) ?? [];
    if (!id) {
      throw new AwsError(
        "ReceiptHandleIsInvalid",
        `The input receipt handle "${receipt}" is not a valid receipt handle.`,
        404,
      );
    }
    const message = this.#messages.get(id);
    return message && receiptOf(message) === receipt ? message : undefined;
  }

  #hide(message: Message, seconds: number): void {
    message.visibleAt = this.#account.now() + seconds * SECOND;
    for (const wake of this.#pollers) wake();
  }

  #changeOr(time: number): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#pollers.delete(wake);
        resolve();
      };
      this.#pollers.add(wake);
      this.#account.after((time - this.#account.now()) / SECOND, wake);
    });
  }
}
