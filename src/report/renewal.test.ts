import { describe, expect, test } from "vitest";
import { ANNOTATIONS } from "../api/marks.ts";
import { storedInventory } from "../inventory/inventory.ts";
import { ago, meta, NOW, node } from "../planner/testing/objects.ts";
import { HOUR, MINUTE } from "../runtime/time.ts";
import { explainNode } from "./explain-node.ts";
import { checkRequests, RequestFollower } from "./replace-request.ts";
import { buildReport } from "./report.ts";
import { Excerpt } from "./terminal/excerpt.ts";
import { render } from "./terminal/lines.ts";
import { statusBlocks } from "./terminal/status.ts";

/** The group `g`. The machine `i-a` has the Node `a`. */
function cluster({
  names = "abc",
  outdated = "",
  asked = "",
  spec = {},
  ledger = {},
  status = {},
  ...more
} = {}) {
  const nodeOf = (name) => {
    const each = node(name);
    each.metadata.creationTimestamp = ago(HOUR);
    each.metadata.annotations = asked.includes(name) ? { [ANNOTATIONS.replace]: "true" } : {};
    return each;
  };
  const machines = [...names].map((name) => ({
    id: `i-${name}`,
    providerId: "",
    state: "running",
    outdated: outdated.includes(name),
  }));
  const group = {
    metadata: meta("g"),
    spec: { aws: {}, replicas: 3, ...spec },
    status: { conditions: [], machines, ledger: { target: 3, removals: [], ...ledger }, ...status },
  };
  const nodes = { nodesOfMachine: (id) => (id ? [nodeOf(id.slice(2))] : []), nodesOfGroup: () => [] };
  return {
    now: NOW,
    acting: true,
    groups: [{ group, machines: storedInventory(group, nodes, NOW) }],
    ungrouped: [],
    plans: {
      down: () => ({ nodes: new Map([...names].map((name) => [name, { kind: "keep", why: "fixed" }])) }),
    },
    budgets: [],
    events: [],
    warnings: [],
    ...more,
  };
}

const removal = (state, more = {}) => ({
  removals: [{ id: "i-a", reason: "Manual", why: "asked", state, since: NOW, launchFirst: true, ...more }],
});
const due = (name, state, waitsFor, reason = "Outdated") => ({
  id: `i-${name}`,
  reason,
  why: "it is old",
  state,
  waitsFor,
});
const upToDate = (reason) => [{ type: "UpToDate", status: "False", reason, message: `${reason}.` }];

describe("a roll whose canary soaks", () => {
  const soaking = cluster({
    names: "abcd",
    outdated: "abc",
    spec: { renewal: { outdated: true } },
    ledger: removal("Soaking", { replacement: "i-d", soakMs: 5 * MINUTE, healthySince: NOW - 2 * MINUTE }),
    status: {
      outdated: 3,
      conditions: upToDate("Renewing"),
      due: [..."bc"].map((name) => due(name, "Renewing", "the canary goes first")),
    },
  });

  test("is progress in status, and neither a problem nor a drain", () => {
    const report = buildReport(soaking);
    expect([report.problems, report.drains]).toEqual([[], []]);
    expect(render(statusBlocks(report, new Excerpt(false)), false)).toContain(
      [
        "  g  Renewing  3 nodes to replace, 3 outdated",
        "    a  drained, and kept until the canary d has been healthy for 5m (3m left)",
        "    b and 1 more wait: the canary goes first",
      ].join("\n"),
    );
  });

  test.for([
    ["a", "draining", /kept until the canary d .* That is in 3m\. If the canary fails, this node stays/],
    ["b", "waiting", /^It is due to be replaced: it is old\. It is next in line\./],
    ["c", "waiting", /in line behind 1 other node\. The canary goes first\.$/],
    ["d", "keep", /^It is the canary .* replaces a\./],
  ])("explains node %s", ([name, verdict, summary]) => {
    expect(explainNode(soaking, name)).toMatchObject({ verdict, summary: expect.stringMatching(summary) });
  });
});

test.for([
  ["OutsideWindow", "waiting", []],
  ["Blocked", "keep", ["warning"]],
  ["Halted", "keep", ["error"]],
])("a roll that is %s", ([state, verdict, severities]) => {
  const seen = cluster({ status: { conditions: upToDate(state), due: [due("a", state, "of this")] } });
  expect(buildReport(seen).problems.map(({ severity }) => severity)).toEqual(severities);
  expect(explainNode(seen, "a")).toMatchObject({ verdict, summary: expect.stringMatching(/of this\.$/i) });
});

test.for([
  [{}, /its pods$/],
  [{ usable: true }, /a turn to drain$/],
  [{ usable: true, whyNoRoom: "a pod has no room" }, /but a pod has no room$/],
])("a Ready replacement with %j says what it waits for", ([fields, progress]) => {
  const seen = cluster({ names: "abcd", ledger: removal("Verifying", { replacement: "i-d", ...fields }) });
  expect(buildReport(seen).groups[0].renewal.underWay[0].progress).toMatch(progress);
});

test("nodes past the hundred that a status lists are counted, and explained", () => {
  const seen = cluster({
    outdated: "abc",
    spec: { renewal: { outdated: true } },
    status: { due: [due("a", "Renewing", "its turn")] },
  });
  expect(buildReport(seen).groups[0].renewal.toReplace).toBe(3);
  expect(explainNode(seen, "c").summary).toMatch(/^It is due to be replaced: it was made from/);
});

test("a young node is told when it reaches maxAge, and the window after that", () => {
  const windows = [{ start: "0 0 29 2 *", end: "1 0 29 2 *", timeZone: "Asia/Tokyo" }];
  expect(
    explainNode(cluster({ spec: { renewal: { maxAge: "6h" }, disruption: { windows } } }), "a"),
  ).toMatchObject({
    verdict: "keep",
    maxAgeAt: new Date(NOW + 5 * HOUR).toISOString(),
    summary: expect.stringMatching(
      /^It stays: fixed\. .* in 5h, when .* until \d+-02-29 00:00 Asia\/Tokyo\.$/,
    ),
  });
});

test("a group without renewal reports none", () => {
  expect(buildReport(cluster()).groups[0].renewal).toBeUndefined();
});

describe("a request to replace", () => {
  test("names each node once, however it is typed", () => {
    expect(checkRequests(cluster(), ["a", "node/a", "i-a"])).toEqual({
      requests: [{ node: "a", id: "i-a", group: "g" }],
      refusals: [],
    });
  });

  test.for([
    [{ replicas: undefined }, /does not size.*spec.replicas/],
    [{ paused: true }, /kubectl patch nodegroup g .*\{"spec":\{"paused":false\}\}/],
    [{ disruption: { paused: true } }, /\{"disruption":\{"paused":false\}\}/],
  ])("is refused for %j, with the fix", ([spec, refusal]) => {
    expect(checkRequests(cluster({ spec }), ["a"]).refusals).toEqual([expect.stringMatching(refusal)]);
  });

  const blocked = { status: { due: [due("a", "Blocked", "a budget", "Manual")] } };
  const LATER = { now: NOW + MINUTE };
  const cancelled = [{ message: "Keeping i-a: no room.", lastTimestamp: ago(0) }];

  test.for([
    {
      name: "ends once the machine is gone",
      steps: [{ names: "abcd", ledger: removal("Terminating", { replacement: "i-d" }) }, { names: "bcd" }],
      last: ["replaced", /by d$/],
    },
    {
      name: "outlasts a machine that goes with no successor",
      steps: [{ names: "bc" }],
      last: ["waiting", /size/],
    },
    {
      name: "outlasts a deleted Node",
      steps: [{ names: "bcd", status: { joinedIds: "i-a i-b" } }],
      last: ["waiting", /machine is not/],
    },
    {
      name: "fails when it stays blocked",
      steps: [blocked, { ...blocked, ...LATER }],
      last: ["blocked", /a budget/],
    },
    {
      name: "outlasts a short block",
      steps: [blocked, {}, { ...blocked, ...LATER }],
      last: ["waiting", /a budget/],
    },
    {
      name: "gives the cause of a rolled-back drain",
      steps: [
        { ledger: removal("Draining") },
        { ledger: { spared: { "i-a": { why: "stuck", until: NOW + HOUR } } } },
      ],
      last: ["rolledBack", /stuck; the next try/],
    },
    {
      name: "gives the cause of a cancellation",
      steps: [{ ledger: removal("Verifying") }, {}, { events: cancelled }],
      last: ["rolledBack", /no room/],
    },
    {
      name: "follows a machine that a scale-down parks first",
      steps: [{ status: { machines: [{ id: "i-a", providerId: "", state: "warming" }] } }],
      last: ["waiting", /returning to the warm pool/],
    },
    { name: "ends when it is taken back", steps: [{}, { asked: "" }], last: ["withdrawn", /taken off/] },
  ])("$name", ({ steps, last: [outcome, message] }) => {
    const follower = new RequestFollower({ node: "a", id: "i-a", group: "g" });
    const seen = steps.map((step) => follower.follow(cluster({ asked: "a", ...step })));
    expect(seen.pop()).toEqual({ outcome, message: expect.stringMatching(message) });
    expect(seen.filter((one) => one.outcome !== "waiting")).toEqual([]);
  });
});
