import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { overrideFor, parseOverrides, unmatchedKeys } from "./price-overrides.ts";

const of = (rules, instanceType, lifecycle = "on-demand") => overrideFor(rules, { instanceType, lifecycle });

test("the manual's file means what the manual says", () => {
  const [, text] = /```yaml\n(.*?)```/s.exec(readFileSync("docs/how-to/prices.md", "utf8"));
  const { prices, discounts } = parseOverrides(text);
  expect([of(prices, "m5.large"), of(prices, "m5.large", "spot")]).toEqual([0.081, undefined]);
  expect(of(prices, "g5.xlarge", "spot")).toBe(0.42);
  expect([of(discounts, "m6i.large"), of(discounts, "m6in.large")]).toEqual([28, 10]);
  expect(of(discounts, "m6i.large", "spot")).toBe(5);
});

test.for([
  '{"prices": {"m5.large": 8E-02}}',
  "prices: # ours\r  m5.large: 0.08\r",
  "prices:\r\n  M5.Large: $0.08\r\ndiscounts:\r\n",
  "prices:\n  m5.large: {on-demand: .08 USD/h}",
  "prices:\n  m5.*: 1\n  m5.large: '0.080'",
])("%j gives m5.large a price", (text) => {
  expect(of(parseOverrides(text).prices, "m5.large")).toBe(0.08);
});

test.for([
  ["prices: {m5.large: 0}", /prices.m5.large is "0": no machine is free/],
  ["prices:\n  m5.large: 0,08", /prices.m5.large is "0,08": .* decimal point/],
  ["prices:\n  m5.large:", /prices.m5.large is ""/],
  ["prices: {m5: 1}", /prices.m5 names no instance type: .* m5\.\*/],
  ["prices: {m5.large: {reserved: 1}}", /prices.m5.large.reserved is not a field: use onDemand or spot/],
  ["prices: {m5.large: 1, M5.large: 2}", /given twice/],
  ["discounts: {default: 0.28}", /write 28% or 0.28%/],
  ["discounts: {default: 100}", /below 100/],
  ["discounts: {default: -20%}", /percentage taken off/],
  ["discounts: {spot: 20}", /under "default"/],
  ["discounts: 20", /discounts must hold names with values, such as "default: 20%"/],
  ["m5.large: 0.08", /put it under "prices"/],
  ["prices:\n  m5.large:\u00a01\n  c5.large: 1", /" {2}m5.large:<no-break space>1"/],
  ["prices: {m5.large: 1}\n---\ndiscounts: {default: 5}", /several documents/],
  ["prices:\n\tm5.large: 1", /not YAML or JSON: .*line 2/],
])("%j is refused", ([text, message]) => {
  expect(() => parseOverrides(text)).toThrow(message);
});

test("names the keys that match no type", () => {
  const overrides = parseOverrides(
    'prices: {m5.2xlrage: 0.1}\ndiscounts: {"m6.*": 30%, "m5.*": 5%, default: 1%}',
  );
  expect(unmatchedKeys(overrides, ["m5.2xlarge"])).toEqual(["m5.2xlrage", "m6.*"]);
});
