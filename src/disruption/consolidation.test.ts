import { expect, test } from "vitest";
import { group, NOW, node, pod, snapshot } from "../planner/testing/objects.ts";
import { followConsolidations, withLaunch } from "./consolidation.ts";

const record = { id: "c", nodes: ["old"], launch: [{ group: "cheap", zone: "a" }] };
const machine = (name) => ({ id: name, state: "running", phase: "Ready", node: node(name) });
const empty = { version: 2, target: 0, removals: [] };
const waiting = (consolidation = record) => ({
  ...empty,
  removals: [{ id: "old", state: "Verifying", since: NOW, consolidation }],
});

/** The ledgers after one look. The pod `web` runs on `old`. */
function follow(dear, cheap, { joined = [], plan = {}, pods = [] } = {}) {
  const groups = new Map([
    ["dear", { ledger: dear, machines: [machine("old")], plan: group("dear") }],
    [
      "cheap",
      {
        ledger: cheap,
        machines: joined.map(machine),
        plan: group("cheap", { consolidates: true, nodes: joined, ...plan }),
      },
    ],
  ]);
  const changes = followConsolidations({
    groups,
    snapshot: snapshot({
      nodes: ["old", ...joined].map((name) => node(name)),
      pods: [pod("web", { on: "old" }), ...pods],
      groups: [...groups.values()].map((one) => one.plan),
    }),
    isBusy: ({ id }) => pods.some(({ spec }) => spec.nodeName === id),
    readyAt: () => 0,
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
  expect(follow(waiting(), launched, { joined: ["new"] }).record.turn).toBe(true);
});

test("a command that is recorded only in part launches nothing", () => {
  const after = follow(waiting({ ...record, nodes: ["old", "other"] }), empty);
  expect([after.cheap.target, after.record.abandoned.why]).toEqual([0, expect.stringContaining("other")]);
});

test("it is abandoned if other pods have taken the room", () => {
  const after = follow(waiting(), launched, {
    joined: ["new"],
    pods: [pod("late", { on: "new", cpu: "2" })],
  });
  expect(after.record.abandoned).toEqual({ why: "pod default/web would no longer find room", backOff: true });
});

test("afterwards a machine is given up only if it is idle and no spare", () => {
  const targetAfter = (options) => follow(empty, launched, { joined: ["new"], ...options }).cheap.target;
  expect(targetAfter({})).toBe(0);
  expect(targetAfter({ pods: [pod("moved", { on: "new" })] })).toBe(1);
  expect(targetAfter({ plan: { spareNodes: 1 } })).toBe(1);
});
