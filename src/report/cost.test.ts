import { expect, test } from "vitest";
import { describeTotalCost, unrequestedPercentOf } from "./cost.ts";

test("the unrequested share is weighted by price, and a machine with no Node is all unrequested", () => {
  const machines = [{ hourlyCost: 3, cpuPercent: 100, memoryPercent: 60 }, { hourlyCost: 1 }];
  expect(unrequestedPercentOf(4, machines)).toBe(40);
});

test("the total says that it is at list prices, and what it leaves out", () => {
  const groups = [
    { hourlyCost: 3, unrequestedPercent: 10, machines: [{}] },
    { hourlyCost: 1.5, unrequestedPercent: 40, machines: [{}] },
    { machines: [{}] },
    { machines: [] },
  ];
  expect(describeTotalCost(groups)).toBe(
    "$4.50 an hour, or $3,285 a month, at list prices. 20% of that is unrequested. This leaves out 1 group with no known price.",
  );
  expect(describeTotalCost(groups.slice(2))).toBe("");
});
