import { expect, test } from "vitest";
import { TAINTS } from "../../api/marks.ts";
import { takeInventory } from "../../inventory/inventory.ts";
import { lookup, machine, NOW, node } from "../../inventory/testing/machines.ts";
import { needsParkedTaint } from "./node-marks.ts";

const resumed = { joinBy: NOW + 1, fromPool: true };
const parked = { taint: TAINTS.parked };
const withPoolNotice = { ...parked, notice: "Lifecycle", drained: true };

test.each([
  ["is in the pool", { state: "warm" as const }, {}, true],
  ["is on its way into service", { ...resumed, state: "starting" as const }, parked, true],
  ["is in service before its agent has woken", resumed, withPoolNotice, true],
  ["is in service and its agent has lifted the notice", resumed, parked, false],
  ["is in service and its agent never woke", { ...resumed, joinBy: NOW }, withPoolNotice, false],
  ["was never in the pool", { state: "starting" as const }, {}, false],
])("the parked taint of a machine that %s", (_name, fields, marks, expected) => {
  const machines = takeInventory([], [machine(1, fields)], lookup([node(1, marks)]), NOW);
  expect(machines.map((one) => needsParkedTaint(one, NOW))).toEqual([expected]);
});
