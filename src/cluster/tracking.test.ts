import { expect, test } from "vitest";
import { TAINTS } from "../api/marks.ts";
import { takeInventory } from "../inventory/inventory.ts";
import { group, idOf, lookup, machine, NOW, node } from "../inventory/testing/machines.ts";
import { joinedIdsOf, toStore, track } from "./tracking.ts";

const tracked = (stored, read, nodes) =>
  track(group({}, { machines: stored }), read, lookup(nodes), { now: NOW, joinMs: 1000 });

test("a new machine gets a time to join by, and keeps it", () => {
  const [first] = tracked([], [machine(1)], []).machines;
  expect(first).toMatchObject({ since: NOW, joinBy: NOW + 1000 });
  expect(tracked([{ ...first, joinBy: NOW + 5 }], [machine(1)], []).machines[0].joinBy).toBe(NOW + 5);
});

test("time in the warm pool does not count against the time to join", () => {
  const [promoted] = tracked([machine(1, { state: "warm", since: 0 })], [machine(1)], []).machines;
  expect(promoted).toMatchObject({ joinBy: NOW + 1000, fromPool: true });
});

test("it has joined only once its Node is rid of parking and start-up taints", () => {
  const stored = [machine(1, { since: NOW - 300, joinBy: NOW + 1, fromPool: true })];
  for (const taint of [TAINTS.parked, "node.cilium.io/agent-not-ready"]) {
    expect(tracked(stored, [machine(1)], [node(1, { taint })]).joins).toEqual([]);
  }
  expect(tracked(stored, [machine(1)], [node(1)]).joins).toEqual([
    { id: idOf(1), at: NOW, ms: 300, warm: true },
  ]);
});

test("a node that was Ready once is lost, not late", () => {
  expect(tracked([], [machine(1)], [node(1, { ready: false })]).machines[0].joinBy).toBeUndefined();
});

test("a labelled Node whose machine is not listed is gone", () => {
  expect(tracked([], [], [node(1)]).machines).toMatchObject([{ id: idOf(1), state: "gone" }]);
});

test("so is one that vanished before its Node was labelled", () => {
  const { machines } = tracked([machine(1, { joinBy: NOW + 1 })], [], [node(1, { labelled: false })]);
  expect(machines).toMatchObject([{ id: idOf(1), state: "gone" }]);
});

test("a machine that loses its Node while its zone cannot be read is still known to have joined", () => {
  const machines = takeInventory([], [machine(1), machine(3, { state: "warm" })], lookup([node(1)]), NOW);
  expect(joinedIdsOf(machines, [1, 2, 3].map(idOf).join(" "))).toBe(`${idOf(1)} ${idOf(2)}`);
  expect(joinedIdsOf(machines)).toBe(idOf(1));
});

test("the status lists only the machines that their Nodes do not describe", () => {
  const nodes = lookup([node(1), node(2, { labelled: false })]);
  const machines = takeInventory([], [machine(1), machine(2), machine(3, { state: "warm" })], nodes, NOW);
  expect(toStore(group(), machines)).toEqual([machine(3, { state: "warm" }), machine(2)]);
});
