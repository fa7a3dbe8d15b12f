import { expect, test } from "vitest";
import { TAINTS } from "../api/marks.ts";
import { group, NOW, node, pod } from "../planner/testing/objects.ts";
import { followConsolidations, withLaunch } from "./consolidation.ts";

const record = { id: "c", nodes: ["old"], launch: [{ group: "cheap", zone: "a" }] };
const MARKED = [{ key: TAINTS.outdated, effect: "PreferNoSchedule" }];
const machine = (name, more = {}) => ({
  id: name,
  state: "running",
  phase: "Ready",
  node: node(name),
  ...more,
});
const empty = { version: 2, target: 0, removals: [] };
const waiting = (consolidation = record) => ({
  ...empty,
  removals: [{ id: "old", state: "Verifying", since: NOW, consolidation }],
});

/** The ledgers after one look. */
function follow(dear, cheap, { joined = [], plan = {}, pods = [], taints = MARKED } = {}) {
  const old = machine("old", { node: node("old", { taints }), removal: dear.removals[0] });
  const groups = new Map([
    ["dear", { ledger: dear, machines: [old], plan: group("dear") }],
    [
      "cheap",
      {
        ledger: cheap,
        machines: joined.map((name) => machine(name)),
        plan: group("cheap", { consolidates: true, nodes: joined, ...plan }),
      },
    ],
  ]);
  const changes = followConsolidations({
    groups,
    now: NOW,
    isBusy: ({ id }) => pods.some(({ spec }) => spec.nodeName === id),
  });
  const ledgers = { dear, cheap };
  for (const { group, change } of changes) ledgers[group] = change(ledgers[group]);
  return { ...ledgers, record: ledgers.dear.removals[0]?.consolidation };
}

const launched = withLaunch(empty, "cheap", record, NOW);

test("launches once, and drains only when the machine is usable", () => {
  expect(follow(waiting(), empty).cheap).toMatchObject({ target: 1, launched: { id: "c" } });
  expect(withLaunch(launched, "cheap", record, NOW)).toBe(launched);
  expect(follow(waiting(), launched, { plan: { upcoming: [{ id: "new" }] } })).toMatchObject({
    cheap: launched,
    dear: waiting(),
  });
  expect(follow(waiting(), launched, { joined: ["new"], taints: [] }).record.turn).toBeUndefined();
  expect(follow(waiting(), launched, { joined: ["new"] }).record.turn).toBe(true);
});

test("a command that is recorded only in part launches nothing", () => {
  const after = follow(waiting({ ...record, nodes: ["old", "other"] }), empty);
  expect([after.cheap.target, after.record.abandoned.why]).toEqual([0, expect.stringContaining("other")]);
});

test("the others stay with a first node that stays, and go on after one that has gone", () => {
  const second = waiting({ ...record, nodes: ["first", "old"], begun: true });
  expect(follow(second, launched, { joined: ["first"] }).record.abandoned.why).toContain("first");
  expect(follow(second, launched, { joined: ["new"] }).record.turn).toBe(true);
});

test("afterwards a machine is given up only if it is idle and no spare", () => {
  const targetAfter = (options) => follow(empty, launched, { joined: ["new"], ...options }).cheap.target;
  expect(targetAfter({})).toBe(0);
  expect(targetAfter({ pods: [pod("moved", { on: "new" })] })).toBe(1);
  expect(targetAfter({ plan: { spareNodes: 1 } })).toBe(1);
});
