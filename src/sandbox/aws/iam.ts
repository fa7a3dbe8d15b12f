// Identity policies, evaluated as IAM does: an explicit Deny wins, and nothing is allowed unless stated.

import type { Resource } from "./action.ts";
import { notModelled } from "./errors.ts";
import { anyOf } from "./listing.ts";

type Values = string | string[];

interface Statement {
  Sid?: string;
  Effect: string;
  Action: Values;
  Resource: Values;
  Condition?: Record<string, Record<string, Values | boolean>>;
}

export interface PolicyDocument {
  Version?: string;
  Statement: Statement | Statement[];
}

export interface AccessRequest {
  action: string;
  resource: Resource;
  /** The tags that the call writes or deletes. */
  tags: { Key?: string; Value?: string }[];
}

const listOf = <Item>(value: Item | Item[]): Item[] => (Array.isArray(value) ? value : [value]);

function valuesOf(key: string, { action, resource, tags }: AccessRequest): string[] {
  const [, prefix, kind, tag = ""] = /^(\w+):(ResourceTag|RequestTag)\/(.+)$/s.exec(key) ?? [];
  if (key === "aws:TagKeys") return tags.flatMap(({ Key }) => Key ?? []);
  if (prefix === "aws" && kind === "RequestTag") {
    return tags.flatMap(({ Key, Value }) => (Key === tag ? (Value ?? []) : []));
  }
  if (kind !== "ResourceTag") throw notModelled(`the IAM condition key "${key}"`);
  // A service's own form of the key, which only EC2 and Auto Scaling have, is absent from other services' calls.
  const known =
    prefix === "aws" || (/^(ec2|autoscaling)$/.test(prefix ?? "") && action.startsWith(`${prefix}:`));
  return known ? listOf(resource.tags?.get(tag) ?? []) : [];
}

function holds(operator: string, expected: string[], actual: string[]): boolean {
  if (operator === "Null") return expected.includes(String(actual.length === 0));
  const parts = /^(ForAllValues:|ForAnyValue:)?String(Not)?(Equals|Like)(IfExists)?$/.exec(operator);
  if (!parts) throw notModelled(`the IAM condition operator "${operator}"`);
  const [, set, negated, comparison, ifExists] = parts;
  const matches = comparison === "Like" ? anyOf(expected) : (value: string) => expected.includes(value);
  const passes = (value: string): boolean => matches(value) !== Boolean(negated);
  if (set === "ForAllValues:") return actual.every(passes);
  if (actual.length === 0) return Boolean(ifExists || (negated && !set));
  return actual.some(passes);
}

function applies(statement: Statement, request: AccessRequest): boolean {
  const { Sid: _, Effect: __, Action, Resource, Condition = {}, ...others } = statement;
  const [other] = Object.keys(others);
  if (other) throw notModelled(`the IAM policy element "${other}"`);
  return (
    anyOf(listOf(Action).map((name) => name.toLowerCase()))(request.action.toLowerCase()) &&
    anyOf(listOf(Resource))(request.resource.arn) &&
    Object.entries(Condition).every(([operator, keys]) =>
      Object.entries(keys).every(([key, values]) =>
        holds(operator, listOf<string | boolean>(values).map(String), valuesOf(key, request)),
      ),
    )
  );
}

export function isAllowed(policies: PolicyDocument[], request: AccessRequest): boolean {
  const matching = policies
    .flatMap(({ Statement }) => listOf(Statement))
    .filter((statement) => applies(statement, request));
  return matching.length > 0 && matching.every(({ Effect }) => Effect === "Allow");
}
