import { expect, test } from "vitest";
import { storedInventory, takeInventory } from "./inventory.ts";
import { beingReplaced } from "./replaced.ts";
import { group, idOf, lookup, machine, NOW, node, removal } from "./testing/machines.ts";

const joining = { joinBy: NOW + 1 };
const overdue = { joinBy: NOW };

test.each([
  ["a pool member with a ghost Node", { state: "warm" }, { ready: false }, "Warm"],
  ["a machine filling the pool", { state: "warming" }, undefined, "Warming"],
  ["a machine returning to the pool with pods", { state: "warming" }, { notice: "Lifecycle" }, "Draining"],
  ["a pending instance", { state: "starting", ...joining }, undefined, "Launching"],
  ["a running instance with no Node yet", joining, undefined, "Joining"],
  ["a machine that never joined", overdue, undefined, "Failed"],
  ["a Ready node, however late", overdue, {}, "Joining"],
  ["a Ready node", {}, {}, "Ready"],
  ["a node that fell silent", {}, { ready: false }, "Failed"],
  ["a node with a Spot notice", {}, { notice: "SpotInterruption" }, "Draining"],
  ["a returning node with its old marks", { ...joining, fromPool: true }, { notice: "ScaleDown" }, "Joining"],
  ["a terminating instance", { state: "leaving" }, {}, "Draining"],
  ["a stopped VM", { state: "stopped" }, {}, "Failed"],
  ["a Node with no machine", { state: "gone" }, {}, "Gone"],
])("%s has its phase", (_, fields, nodeOptions, phase) => {
  const nodes = lookup(nodeOptions ? [node(1, nodeOptions)] : []);
  expect(takeInventory([], [machine(1, fields)], nodes, NOW)).toMatchObject([{ phase }]);
});

test("a removal in the ledger shows, with its reason", () => {
  const [found] = takeInventory([removal(1)], [machine(1)], lookup([node(1)]), NOW);
  expect(found).toMatchObject({ phase: "Draining", why: "it is idle" });
});

test("the stored inventory is the status's machines and the group's other Nodes", () => {
  const stored = group({}, { machines: [machine(1, { state: "warm" })] });
  const found = storedInventory(stored, lookup([node(1), node(2), node(3, { labelled: false })]), NOW);
  expect(found.map(({ id, phase }) => [id, phase])).toEqual([
    [idOf(1), "Warm"],
    [idOf(2), "Ready"],
  ]);
});

test("the next launch stands in for a machine that has no successor yet", () => {
  const machines = [
    { id: "small", removal: { since: 2, replacement: "new" } },
    { id: "large", removal: { since: 1 } },
  ];
  expect(beingReplaced(machines).map(({ id }) => id)).toEqual(["large", "small"]);
});
