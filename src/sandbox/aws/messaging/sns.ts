import { randomUUID } from "node:crypto";
import { z } from "zod";
import { action, flag, QUERY_CODES, type Service, text } from "../action.ts";
import { arnOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { publish } from "./delivery.ts";

const noTopic = (): AwsError => new AwsError("NotFound", "Topic does not exist", 404);

// On the wire a map is a list of entries.
const subscriptionAttributes = z.preprocess(
  (given) => (Array.isArray(given) ? Object.fromEntries(given.map(({ key, value }) => [key, value])) : given),
  z.strictObject({ RawMessageDelivery: flag.optional() }),
);

export const sns: Service = {
  codes: { ...QUERY_CODES, invalid: ["InvalidParameter", 400], denied: ["AuthorizationError", 403] },
  resourcesOf: (_, { TopicArn }) => (TopicArn ? [{ arn: String(TopicArn) }] : []),
  actions: {
    CreateTopic: action({ Name: text.regex(/^[\w-]{1,256}$/) }, ({ Name }, { account: { topics } }) => {
      const TopicArn = arnOf("sns", Name);
      topics.set(TopicArn, topics.get(TopicArn) ?? []);
      return { TopicArn };
    }),

    DeleteTopic: action(
      { TopicArn: text },
      ({ TopicArn }, { account }) => void account.topics.delete(TopicArn),
    ),

    ListTopics: action({}, (_, { account }) => ({
      Topics: [...account.topics.keys()].map((TopicArn) => ({ TopicArn })),
    })),

    Subscribe: action(
      {
        TopicArn: text,
        Protocol: z.literal("sqs"),
        Endpoint: text,
        Attributes: subscriptionAttributes.optional(),
      },
      ({ TopicArn, Endpoint, Attributes }, { account }) => {
        const subscriptions = account.topics.get(TopicArn);
        if (!subscriptions) throw noTopic();
        const existing = subscriptions.find(({ queueArn }) => queueArn === Endpoint);
        const arn = existing?.arn ?? `${TopicArn}:${randomUUID()}`;
        if (!existing) {
          subscriptions.push({ arn, queueArn: Endpoint, raw: Attributes?.RawMessageDelivery ?? false });
        }
        return { SubscriptionArn: arn };
      },
    ),

    Publish: action(
      { TopicArn: text, Message: text.min(1), Subject: text.optional() },
      (params, { account }) => {
        const MessageId = publish(account, params.TopicArn, params.Message, params.Subject);
        if (!MessageId) throw noTopic();
        return { MessageId };
      },
    ),
  },
};
