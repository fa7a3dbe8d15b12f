// The `--prices` file: what the user pays, where that is not the list price.

import type { Offering } from "../api/prices.ts";
import { messageOf } from "../runtime/errors.ts";
import { readLimited } from "../runtime/files.ts";
import { shortHash } from "../runtime/hash.ts";
import type { Setting } from "../runtime/settings.ts";
import { decodeText } from "../runtime/text.ts";
import { parseDocuments } from "../runtime/yaml.ts";

interface Rule {
  /** An instance type, or the start of some followed by `*`. */
  pattern: string;
  lifecycle: Offering["lifecycle"];
  value: number;
}

export interface PriceOverrides {
  /** Both have the most specific rule first. */
  prices: Rule[];
  discounts: Rule[];
  digest?: string;
}

const NO_OVERRIDES: PriceOverrides = { prices: [], discounts: [] };

const AMOUNT = String.raw`((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)`;
const PRICE = new RegExp(String.raw`^(?:\$|USD)?\s*${AMOUNT}\s*(?:\$|USD)?(?:\s*/\s*(?:h|hr|hour))?$`, "i");
const PERCENT = new RegExp(String.raw`^${AMOUNT}\s*(%?)$`);

function parsePrice(text: string, field: string): number {
  const price = Number(PRICE.exec(text)?.[1]);
  if (price > 0) return price;
  const fix =
    price === 0
      ? "no machine is free; give a prepaid one a small price, such as 0.001"
      : "use US dollars an hour with a decimal point, such as 0.096";
  throw new Error(`${field} is "${text}": ${fix}`);
}

function parseDiscount(text: string, field: string): number {
  const [, amount, sign] = PERCENT.exec(text) ?? [];
  const percent = Number(amount);
  if (percent > 0 && percent < 1 && !sign)
    throw new Error(`${field} is "${text}": write ${Number((percent * 100).toFixed(4))}% or ${text}%`);
  if (percent < 100) return percent;
  throw new Error(`${field} is "${text}": use the percentage taken off, from 0 to below 100, such as 27.5%`);
}

function entriesOf(value: unknown, field: string, example: string): [string, unknown][] {
  if (!value) return [];
  if (typeof value === "object" && !Array.isArray(value)) return Object.entries(value);
  throw new Error(`${field} must hold names with values, such as "${example}"`);
}

function lifecycleOf(key: string): Offering["lifecycle"] | undefined {
  if (/^on[-_ ]?demand$/i.test(key)) return "on-demand";
  return /^spot$/i.test(key) ? "spot" : undefined;
}

function patternOf(key: string, section: string): string {
  const pattern = key.trim().toLowerCase();
  if (pattern === "default" || pattern === "*") return "*";
  if (lifecycleOf(pattern))
    throw new Error(`${section}.${key} names no instance type: put it under a type, or under "default"`);
  if (/^[a-z][a-z\d.-]*(\*|[.-][a-z\d]+)$/.test(pattern)) return pattern;
  throw new Error(
    `${section}.${key} names no instance type: use a type such as m5.large, a prefix such as m5.* or n2-*, or "default"`,
  );
}

/** A bare value is On-Demand's, as Savings Plans and commitments do not cover Spot. */
function valuesOf(
  given: unknown,
  field: string,
  example: string,
): Record<"key" | "text" | "field", string>[] {
  if (typeof given === "string") return [{ key: "onDemand", text: given, field }];
  return entriesOf(given, field, example).map(([key, value]) => ({
    key,
    text: typeof value === "string" ? value : JSON.stringify(value),
    field: `${field}.${key}`,
  }));
}

function rulesOf(value: unknown, section: string, example: string, parse: typeof parsePrice): Rule[] {
  const rules = new Map<string, Rule>();
  for (const [type, given] of entriesOf(value, section, example)) {
    const pattern = patternOf(type, section);
    for (const { key, text, field } of valuesOf(given, `${section}.${type}`, example)) {
      const lifecycle = lifecycleOf(key);
      if (!lifecycle) throw new Error(`${field} is not a field: use onDemand or spot`);
      if (rules.has(`${pattern} ${lifecycle}`)) throw new Error(`${field} is given twice: remove one`);
      const amount = parse(text.trim(), field);
      rules.set(`${pattern} ${lifecycle}`, { pattern, lifecycle, value: amount });
    }
  }
  const rank = ({ pattern }: Rule): number => (pattern.endsWith("*") ? pattern.length : 1000);
  return [...rules.values()].sort(
    (a, b) => rank(b) - rank(a) || (a.pattern + a.lifecycle).localeCompare(b.pattern + b.lifecycle),
  );
}

export function parseOverrides(text: string): PriceOverrides {
  // Every value stays text, so that an error can quote it as it was typed.
  const [document, ...others] = parseDocuments(text, { schema: "failsafe" });
  if (others.length > 0) throw new Error('it holds several documents: remove the "---" between them');
  const sections = Object.fromEntries(entriesOf(document, "the file", "prices: {m5.large: 0.081}"));
  const stray = Object.keys(sections).find((key) => key !== "prices" && key !== "discounts");
  if (stray !== undefined) throw new Error(`${stray} is not a field: put it under "prices" or "discounts"`);
  const prices = rulesOf(sections.prices, "prices", "m5.large: 0.081", parsePrice);
  const discounts = rulesOf(sections.discounts, "discounts", "default: 20%", parseDiscount);
  if (prices.length + discounts.length === 0) return NO_OVERRIDES;
  return { prices, discounts, digest: shortHash(JSON.stringify([prices, discounts]), 16) };
}

const matches = ({ pattern }: Rule, instanceType: string): boolean =>
  pattern.endsWith("*") ? instanceType.startsWith(pattern.slice(0, -1)) : pattern === instanceType;

export const overrideFor = (rules: Rule[], { instanceType, lifecycle }: Offering): number | undefined =>
  rules.find((rule) => rule.lifecycle === lifecycle && matches(rule, instanceType))?.value;

/** The keys that name none of these types, as a misspelt one does. */
export function unmatchedKeys({ prices, discounts }: PriceOverrides, types: readonly string[]): string[] {
  const unmatched = [...prices, ...discounts].filter((rule) => !types.some((type) => matches(rule, type)));
  return [...new Set(unmatched.map(({ pattern }) => pattern))];
}

function readText(path: string): string {
  try {
    return decodeText(readLimited(path, { allowPipe: true }));
  } catch (cause) {
    throw new Error(`cannot read it: ${messageOf(cause)}`, { cause });
  }
}

export const pricesSetting: Setting<PriceOverrides> = {
  help: "A YAML or JSON file of your own prices by instance type, and discounts in percent",
  placeholder: "FILE",
  default: NO_OVERRIDES,
  parse: (path) => (path ? parseOverrides(readText(path)) : NO_OVERRIDES),
};
