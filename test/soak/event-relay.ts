// Brings AWS's events to the controllers' queue as SQS may: repeated, late and out of order.

import type { SimulatedAws } from "../../src/sandbox/aws/cloud.ts";
import { seededRandom } from "../../src/sandbox/faults.ts";
import { createEventQueue, MANAGED } from "../../src/sandbox/termination-handler.ts";
import { pick } from "./script.ts";

/** For each copy of an event, the delays to draw from, in seconds. The last may outlast a stay in the pool. */
const COPIES = [
  [0, 0, 1, 3],
  [0, 2, 5, undefined],
  [10, 20, undefined],
];

const EVENTS = { source: ["aws.ec2", "aws.autoscaling"] };

/** The others would be deleted unread, and draw the kills that are meant for writes. */
function isAboutManaged(aws: SimulatedAws, body: string): boolean {
  const [tag] = Object.keys(MANAGED);
  return aws.instances().some(({ id, tags }) => tag in tags && body.includes(id));
}

/** Resolves to the URL of the queue that it feeds. */
export async function startEventRelay(aws: SimulatedAws, until: AbortSignal): Promise<string> {
  const source = await createEventQueue(aws, "events", EVENTS);
  const { QueueUrl } = await aws.call("sqs", "CreateQueue", { QueueName: "interruptions" });
  const random = seededRandom(1);

  async function pass({ Body: MessageBody, ReceiptHandle }) {
    await aws.call("sqs", "DeleteMessage", { QueueUrl: source.url, ReceiptHandle });
    if (!isAboutManaged(aws, MessageBody)) return;
    for (const DelaySeconds of COPIES.flatMap((delays) => pick(delays, random()) ?? []))
      await aws.call("sqs", "SendMessage", { QueueUrl, MessageBody, DelaySeconds });
  }

  async function run() {
    const poll = { QueueUrl: source.url, WaitTimeSeconds: 1, MaxNumberOfMessages: 10 };
    while (!until.aborted) {
      const { Messages = [] } = await aws.call("sqs", "ReceiveMessage", poll);
      for (const message of Messages) await pass(message);
    }
  }

  void run();
  return QueueUrl;
}
