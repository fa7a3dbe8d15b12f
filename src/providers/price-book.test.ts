import { pino } from "pino";
import { expect, test } from "vitest";
import { TerminalError } from "../runtime/errors.ts";
import { MINUTE } from "../runtime/time.ts";
import { PriceBook } from "./price-book.ts";
import { parseOverrides } from "./price-overrides.ts";

/** A group in the zone "a", with one machine of each of `running`. */
function scene({ list = {}, types = ["small"], running = types, lifecycle = "spot", status = {}, own = "" }) {
  let now = 0;
  const book = new PriceBook(parseOverrides(own), {
    log: pino({ enabled: false }),
    clock: { now: () => now },
  });
  const source = {
    instanceTypes: async () => types,
    lifecycle: () => lifecycle ?? undefined,
    listPrice: async (_, offering) => {
      const price = list[`${offering.instanceType} ${offering.lifecycle}`] ?? list[offering.instanceType];
      if (price instanceof Error) throw price;
      return price;
    },
    isBilled: () => true,
  };
  const cloud = { name: "g", zones: ["a"], shapeKey: "" };
  const machines = running.map((instanceType) => ({ instanceType, zone: "a" }));
  const atOnce = () => Object.assign(status, book.statusOf(source, { cloud, machines, status }));
  async function later() {
    now += 10 * MINUTE;
    atOnce();
    await book.settled();
    return structuredClone(atOnce());
  }
  return { atOnce, later };
}

test("a price that never comes holds nothing up", () => {
  expect(scene({ list: { small: new Promise(() => {}) } }).atOnce().hourlyCost).toBeUndefined();
});

test("a machine of an unlisted type leaves the cost unknown, and the others' prices known", async () => {
  const status = await scene({ list: { small: 1 }, running: ["small", "odd"] }).later();
  expect(status.hourlyCost).toBeUndefined();
  expect(status.prices.offerings).toEqual({ "small/a/spot": 1 });
});

test("a new machine of a mixed group costs the most that it may, and is unknown while one price is refused", async () => {
  const list = { "small spot": 1, small: 3, "large spot": 2, large: 5 };
  const { later } = scene({ list, types: ["small", "large"], lifecycle: null });
  expect((await later()).prices.launch).toEqual({ a: 5 });
  list.large = new TerminalError("PermissionDenied", "Denied.");
  const status = await later();
  expect([status.prices.launch, status.pricesRefused]).toEqual([{}, "Denied."]);
});

test("a Spot price's wobble changes no status, and its drift does", async () => {
  const list = { small: 1 };
  const { later } = scene({ list });
  const first = await later();
  for (list.small of [1.015, 0.985]) expect(await later()).toEqual(first);
  list.small = 1.03;
  expect((await later()).hourlyCost).toBe("1.03");
});

test("prices outlast an outage and a restart, but not a change of the user's file", async () => {
  const list = { small: 2 };
  const { later } = scene({ list });
  const status = await later();
  list.small = new Error("unreachable");
  expect(await later()).toEqual(status);
  const restarted = scene({ list, status: structuredClone(status) });
  expect(restarted.atOnce()).toEqual(status);
  expect(await restarted.later()).toEqual(status);
  const changed = scene({ list, status, own: "discounts: {default: {spot: 50}}" });
  expect((await changed.later()).hourlyCost).toBeUndefined();
});

test("the user's own price needs no cloud, and takes no discount", async () => {
  const own = "{prices: {default: 0.5}, discounts: {default: 50}}";
  const list = { small: new TerminalError("PermissionDenied", "Denied.") };
  expect((await scene({ list, own, lifecycle: "on-demand" }).later()).hourlyCost).toBe("0.5");
});
