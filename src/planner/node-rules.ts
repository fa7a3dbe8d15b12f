import type { Taint, Volume } from "../api/objects.ts";
import { NONE } from "./memo.ts";
import { isSidecar, type PodSpec } from "./resources.ts";

type NodeTerm = NonNullable<
  NonNullable<NonNullable<Volume["spec"]>["nodeAffinity"]>["required"]
>["nodeSelectorTerms"][number];
export type Requirement = NonNullable<NodeTerm["matchExpressions"]>[number];
export type Toleration = NonNullable<PodSpec["tolerations"]>[number];

interface Labelled {
  name: string;
  labels: Record<string, string>;
}

/** A node must match one of the terms. */
export interface NodeRule {
  terms: NodeTerm[];
  /** Completes "it …": `needs the label disk=ssd`. */
  text: string;
}

export const labelOf = (labels: Record<string, string>, key: string): string | undefined => {
  const value = labels[key];
  // A key such as "constructor" is a valid label.
  return typeof value === "string" ? value : undefined;
};

const integer = (text = ""): number => (/^[+-]?[0-9]+$/.test(text) ? Number(text) : Number.NaN);

function meets({ operator, values = [] }: Requirement, value: string | undefined): boolean {
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In") return values.includes(value);
  if (operator === "NotIn") return !values.includes(value);
  if (operator === "Gt") return integer(value) > integer(values[0]);
  if (operator === "Lt") return integer(value) < integer(values[0]);
  return operator === "Exists";
}

function matchesTerm({ matchExpressions = [], matchFields = [] }: NodeTerm, node: Labelled): boolean {
  for (const each of matchExpressions) if (!meets(each, labelOf(node.labels, each.key))) return false;
  for (const each of matchFields) if (!meets(each, node.name)) return false;
  return matchExpressions.length + matchFields.length > 0;
}

function matchesRule({ terms }: NodeRule, node: Labelled): boolean {
  for (const term of terms) if (matchesTerm(term, node)) return true;
  return false;
}

export function unmetRule(rules: readonly NodeRule[], node: Labelled): NodeRule | undefined {
  for (const rule of rules) if (!matchesRule(rule, node)) return rule;
  return undefined;
}

export function describeRequirement({ key, operator, values = [] }: Requirement): string {
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  if (operator === "In" && values.length === 1) return `${key}=${values[0]}`;
  return `${key} ${operator.toLowerCase()} (${values.join(", ")})`;
}

export function nodeRule(terms: NodeTerm[], source: string): NodeRule {
  const choices = terms.map(({ matchExpressions = [], matchFields = [] }) =>
    [...matchExpressions, ...matchFields].map(describeRequirement).join(" and "),
  );
  return { terms, text: `needs ${choices.join(" or ") || "an empty term"} for its ${source}` };
}

export function nodeRulesOf(spec: PodSpec): NodeRule[] {
  const rules = Object.entries(spec.nodeSelector ?? {}).map(([key, value]) =>
    nodeRule([{ matchExpressions: [{ key, operator: "In", values: [value] }] }], "node selector"),
  );
  const affinity = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return affinity ? [...rules, nodeRule(affinity.nodeSelectorTerms, "node affinity")] : rules;
}

export function tolerates({ key, operator, value = "", effect }: Toleration, taint: Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === "Exists" || ((operator || "Equal") === "Equal" && value === (taint.value ?? ""));
}

export function untolerated(tolerations: readonly Toleration[], taints: readonly Taint[]): Taint | undefined {
  for (const taint of taints)
    if (taint.effect !== "PreferNoSchedule" && !tolerations.some((one) => tolerates(one, taint)))
      return taint;
  return undefined;
}

export interface HostPort {
  /** Such as `8080/TCP`. */
  port: string;
  /** Undefined for every address. */
  ip: string | undefined;
}

export function hostPortsOf(spec: PodSpec): readonly HostPort[] {
  const ports: HostPort[] = [];
  for (const container of spec.initContainers?.filter(isSidecar).concat(spec.containers) ?? spec.containers) {
    for (const { hostPort, protocol, hostIP } of container.ports ?? []) {
      const ip = hostIP && hostIP !== "0.0.0.0" ? hostIP : undefined;
      if (hostPort) ports.push({ port: `${hostPort}/${protocol || "TCP"}`, ip });
    }
  }
  return ports.length > 0 ? ports : NONE;
}

export const takenPort = (wanted: readonly HostPort[], used: readonly HostPort[]): HostPort | undefined =>
  wanted.find((a) => used.some((b) => a.port === b.port && (!a.ip || !b.ip || a.ip === b.ip)));
