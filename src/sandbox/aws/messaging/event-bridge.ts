// The default bus, with queues and topics as targets.

import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Account, BusEvent } from "../account.ts";
import { action, JSON_CODES, list, optional, type Service, text } from "../action.ts";
import { ACCOUNT_ID, arnOf, REGION } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { wholeSeconds } from "../metadata/values.ts";
import { deliver } from "./delivery.ts";
import { compilePattern, type Matcher } from "./event-pattern.ts";

export interface Rule {
  described: { Name: string; Arn: string; EventPattern: string; State: string; Description?: string };
  matches: Matcher;
  /** ARNs by target id. */
  targets: Map<string, string>;
}

export function putEvent(account: Account, { source, type, resources, detail }: BusEvent): void {
  const time = wholeSeconds(account.date());
  const event = {
    version: "0",
    id: randomUUID(),
    "detail-type": type,
    source,
    account: ACCOUNT_ID,
    time,
    region: REGION,
    resources,
    detail,
  };
  for (const { described, matches, targets } of account.rules.values()) {
    if (described.State !== "ENABLED" || !matches(event)) continue;
    for (const arn of targets.values()) deliver(account, arn, JSON.stringify(event));
  }
}

function find({ rules }: Account, name: string): Rule {
  const rule = rules.get(name);
  if (!rule) {
    throw new AwsError("ResourceNotFoundException", `Rule ${name} does not exist on EventBus default.`);
  }
  return rule;
}

const bus = { EventBusName: z.literal("default").optional() };
const target = z.strictObject({
  Id: text,
  Arn: text.regex(/^arn:aws:(sqs|sns):/, "only queues and topics are modelled"),
});
const NO_FAILURES = { FailedEntryCount: 0, FailedEntries: [] };

export const events: Service = {
  codes: JSON_CODES,
  resourcesOf: (_, { Rule, Name = Rule }) => (Name ? [{ arn: arnOf("events", `rule/${Name}`) }] : []),
  actions: {
    PutRule: action(
      {
        Name: text.regex(/^[\w.-]{1,64}$/),
        EventPattern: text.max(4096),
        State: z.enum(["ENABLED", "DISABLED"]).default("ENABLED"),
        ...optional({ Description: text }),
        ...bus,
      },
      (params, { account: { rules } }) => {
        const Arn = arnOf("events", `rule/${params.Name}`);
        const targets = rules.get(params.Name)?.targets ?? new Map();
        rules.set(params.Name, {
          described: { ...params, Arn },
          matches: compilePattern(params.EventPattern),
          targets,
        });
        return { RuleArn: Arn };
      },
    ),

    DescribeRule: action({ Name: text, ...bus }, ({ Name }, { account }) => find(account, Name).described),

    ListRules: action({ NamePrefix: text.default(""), ...bus }, ({ NamePrefix }, { account }) => ({
      Rules: [...account.rules.values()]
        .map(({ described }) => described)
        .filter(({ Name }) => Name.startsWith(NamePrefix)),
    })),

    DeleteRule: action({ Name: text, ...bus }, ({ Name }, { account: { rules } }) => {
      if (rules.get(Name)?.targets.size) {
        throw new AwsError("ValidationException", "Rule can't be deleted since it has targets.");
      }
      rules.delete(Name);
    }),

    PutTargets: action({ Rule: text, Targets: list(target, 5), ...bus }, ({ Rule, Targets }, { account }) => {
      const { targets } = find(account, Rule);
      for (const { Id, Arn } of Targets) targets.set(Id, Arn);
      return NO_FAILURES;
    }),

    RemoveTargets: action({ Rule: text, Ids: list(text), ...bus }, ({ Rule, Ids }, { account }) => {
      const { targets } = find(account, Rule);
      for (const id of Ids) targets.delete(id);
      return NO_FAILURES;
    }),

    ListTargetsByRule: action({ Rule: text, ...bus }, ({ Rule }, { account }) => ({
      Targets: [...find(account, Rule).targets].map(([Id, Arn]) => ({ Id, Arn })),
    })),
  },
};
