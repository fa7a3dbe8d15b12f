import { expect, test } from "vitest";
import { awsPrices } from "./prices.ts";

const known = { get: async () => new Map([["us-gov-west-1a", 0.04]]) };
const priceIn = (zone, lifecycle) =>
  awsPrices({ cache: known }).listPrice({}, { instanceType: "m5.large", zone, lifecycle }, false);

test.for([
  ["us-gov-west-1a", "on-demand", /GovCloud has no Price List API/],
  ["cn-north-1a", "on-demand", /yuan/],
  ["cn-north-1a", "spot", /yuan/],
  ["eusc-de-east-1a", "spot", /sovereign/],
])("%s has no %s price, and the refusal names --prices", async ([zone, lifecycle, why]) => {
  const { message, reason } = await priceIn(zone, lifecycle).catch((error) => error);
  expect([message, reason]).toEqual([expect.stringMatching(why), "Refused"]);
  expect(message).toContain("--prices");
});

test("GovCloud has Spot prices", async () => {
  expect(await priceIn("us-gov-west-1a", "spot")).toBe(0.04);
});
