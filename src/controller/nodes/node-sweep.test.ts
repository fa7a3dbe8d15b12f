import { expect, test } from "vitest";
import { machine, NOW, node } from "../../inventory/testing/machines.ts";
import { hasRestarted } from "./node-sweep.ts";

test.for([
  { name: "turned Ready since", options: { forMs: 1000 }, restarted: true },
  { name: "has been Ready from before", options: { forMs: 90_000 }, restarted: false },
  { name: "has fallen silent since", options: { forMs: 1000, ready: false }, restarted: false },
])("a pool member is listed as stopped, and its Node $name", ({ options, restarted }) => {
  const stopped = machine(1, { state: "warm", shutDown: true, since: NOW - 60_000 });
  expect(hasRestarted({ ...stopped, node: node(1, options) })).toBe(restarted);
});
