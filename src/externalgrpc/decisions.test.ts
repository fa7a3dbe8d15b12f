import { describe, expect, test } from "vitest";
import { LABELS, TAINTS } from "../api/marks.ts";
import { instancesOf, ownerOf } from "./instances.ts";
import { placeholdersOf } from "./placeholders.ts";
import { describeGroup, served, targetSize } from "./served-group.ts";
import { decrease, increase, isRepeat, remove } from "./sizing.ts";

const NOW = 1_000_000;
const idOf = (n) => `i-0000000${n}`;
const providerIdOf = (n) => `aws:///us-east-1a/${idOf(n)}`;

const node = (n, spec = {}) => ({
  metadata: { name: `node-${n}`, labels: { [LABELS.nodeGroup]: "web" } },
  spec: { providerID: providerIdOf(n), ...spec },
  status: { conditions: [{ type: "Ready", status: "True" }] },
});
const listed = (n, state, more = {}) => ({
  id: idOf(n),
  providerId: providerIdOf(n),
  state,
  cloudState: state,
  ...more,
});
const lookup = (...nodes) => ({
  nodesOfMachine: (key) => nodes.filter(({ spec }) => spec.providerID.endsWith(key)),
  nodesOfGroup: () => nodes,
});
const targets = (...ns) => ({ providerIds: ns.map(providerIdOf), nodes: ns.map((n) => node(n)) });
const backoff = {
  reason: "LaunchFailed",
  why: "No.",
  outOfResources: false,
  joinFailures: 0,
  at: 5,
  until: NOW + 1,
};

/** Two plain machines, a target of 2 and bounds of 0 to 5, unless told otherwise. */
const group = ({ ledger = {}, paused = false, disruption, ...status } = {}) =>
  served({
    metadata: { name: "web" },
    spec: { autoscaling: { engine: "ClusterAutoscaler" }, paused, disruption },
    status: {
      minSize: 0,
      maxSize: 5,
      replicas: 2,
      ...status,
      ledger: { target: 2, removals: [], ...ledger },
    },
  });

describe("instances", () => {
  const machines = [
    listed(2, "starting", { joinBy: NOW + 1 }),
    listed(3, "leaving"),
    listed(4, "warm"),
    listed(5, "warming"),
    listed(6, "aside"),
    listed(7, "gone"),
  ];
  const nodes = lookup(node(1, { providerID: `aws:///${idOf(1)}` }), node(4), node(6), node(7));

  test("are spelled as their Nodes are, and leave out the pool, standby and the dead", () => {
    expect(instancesOf(group({ machines }), nodes, NOW)).toEqual([
      { id: providerIdOf(2), status: { instanceState: "instanceCreating" } },
      { id: providerIdOf(3), status: { instanceState: "instanceDeleting" } },
      { id: `aws:///${idOf(1)}`, status: { instanceState: "instanceRunning" } },
    ]);
  });

  test("have an owner exactly when they are shown", () => {
    const owners = [1, 2, 3, 4, 5, 6, 7, 8].map((n) =>
      ownerOf(providerIdOf(n), [group({ machines }).object], nodes),
    );
    expect(owners).toEqual(["web", "web", "web", ...Array(5).fill(undefined)]);
  });

  test("a Node that is still parked has none", () => {
    expect(
      ownerOf(providerIdOf(1), [], lookup(node(1, { taints: [{ key: TAINTS.parked }] }))),
    ).toBeUndefined();
  });
});

describe("placeholders", () => {
  const failing = (ledger = {}, status = {}) =>
    group({ ledger: { target: 5, backoff, ...ledger }, ...status });
  const idsOf = (one) => placeholdersOf(one, NOW).map(({ id }) => id);

  test("each lowers the target once, in any order", () => {
    let current = failing();
    const [first, second, third] = idsOf(current);
    const sizes = [second, second, first, second, first, third, third].map((id) => {
      current = failing(remove(current, { providerIds: [id, id], nodes: [] }, NOW));
      return current.ledger.target;
    });
    expect(sizes).toEqual([4, 4, 3, 3, 3, 2, 2]);
  });

  test("those of an earlier round count for nothing", () => {
    const later = failing({ backoff: { ...backoff, at: 6 } });
    expect(remove(later, { providerIds: idsOf(failing()), nodes: [] }, NOW)).toBe(later.ledger);
  });

  test("a fault in the set-up is not a lack of resources", () => {
    expect(placeholdersOf(failing(), NOW)[0].status.errorInfo.instanceErrorClass).toBe(99);
  });

  test("places below the minimum are neither listed nor counted", () => {
    const short = failing({}, { minSize: 4 });
    expect([idsOf(short).length, targetSize(short, NOW)]).toEqual([1, 3]);
    expect([placeholdersOf(short, NOW + 1), targetSize(short, NOW + 1)]).toEqual([[], 5]);
  });
});

describe("writes", () => {
  const leaving = { ledger: { target: 1, removals: [{ id: idOf(1), state: "Draining", surge: true }] } };
  const pinned = { machines: [listed(1, "running", { pinned: true })] };

  test.each([
    ["a growth of zero", () => increase(group(), 0, NOW), "must be positive"],
    ["a positive decrease", () => decrease(group(), 1), "must be negative"],
    [
      "a decrease that would cost a machine",
      () => decrease(group({ ledger: { target: 3 } }), -2),
      "has 2 machines",
    ],
    ["a decrease past one that is leaving", () => decrease(group(leaving), -1), "has 1 machines"],
    [
      "a decrease below the minimum",
      () => decrease(group({ minSize: 3, ledger: { target: 3 } }), -1),
      "minimum of 3",
    ],
    [
      "a batch that ends below the minimum",
      () => remove(group({ minSize: 1 }), targets(1, 2), NOW),
      "minimum is 1",
    ],
    ["a protected machine", () => remove(group(pinned), targets(1), NOW), "protected"],
    ["growth while paused", () => increase(group({ paused: true }), 1, NOW), "paused"],
    ["a decrease while paused", () => decrease(group({ paused: true, ledger: { target: 3 } }), -1), "paused"],
    ["a removal while paused", () => remove(group({ paused: true }), targets(1), NOW), "paused"],
  ])("refuses %s", (_, write, why) => expect(write).toThrow(why));

  test.each([
    ["is in the ledger", leaving],
    ["is parked", { machines: [listed(1, "warm")] }],
    ["is gone", { machines: [listed(1, "gone")] }],
  ])("a machine that %s is not removed again, even at the minimum", (_, status) => {
    const known = group({ minSize: 2, ...status });
    expect(remove(known, targets(1), NOW)).toBe(known.ledger);
  });

  const handedOver = node(1, { taints: [{ key: TAINTS.removing }] });

  test.each([
    ["a Node in service", "node-1", node(1), false],
    ["a Node that is handed over", "node-1", handedOver, true],
    ["a Node that has gone", "node-1", undefined, true],
    ["a machine that has no Node", providerIdOf(1), undefined, false],
    ["a machine with no name", "", undefined, false],
  ])("tells whether the deletion of %s is a repeat, whatever the cloud lists", (_, name, found, expected) => {
    expect(isRepeat({ name, providerID: providerIdOf(1) }, found)).toBe(expected);
  });

  test("a machine that is leaving frees its place for a decrease", () => {
    expect(decrease(group({ ledger: { ...leaving.ledger, target: 2 } }), -1).target).toBe(1);
  });
});

test.each([
  [{}, [0, 5]],
  [{ paused: true }, [2, 2]],
  [{ disruption: { paused: true } }, [2, 5]],
  [{ limits: { cannotShrink: "a refresh" } }, [2, 5]],
  [{ limits: { cannotGrow: "suspended" } }, [0, 2]],
])("the bounds of a group with %j are %j", (status, bounds) => {
  const { minSize, maxSize } = describeGroup(group(status), NOW);
  expect([minSize, maxSize]).toEqual(bounds);
});
