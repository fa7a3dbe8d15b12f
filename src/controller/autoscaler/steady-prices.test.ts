import { expect, test } from "vitest";
import { group, snapshot } from "../../planner/testing/objects.ts";
import { SteadyPrices } from "./steady-prices.ts";

test("a Spot price stands until it has moved far, and an On-Demand price never does", () => {
  const steady = new SteadyPrices();
  const seen = (price) => {
    const prices = { templatePrices: new Map([["a", price]]), nodePrices: new Map([["node", price]]) };
    const given = snapshot({ groups: [group("spot", prices), group("regular", prices)] });
    const [spot, regular] = (steady.asBefore(given, new Set(["spot"])) ?? given).groups;
    expect([regular.templatePrices.get("a"), spot.nodePrices.get("node")]).toEqual([
      price,
      spot.templatePrices.get("a"),
    ]);
    return spot.templatePrices.get("a");
  };
  expect([1, 1.3, 0.7, 1.6, 1.7, 1.3].map(seen)).toEqual([1, 1, 1, 1, 1.7, 1.7]);
  steady.forget();
  expect(seen(1.3)).toBe(1.3);
});
