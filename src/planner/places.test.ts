import fc from "fast-check";
import { expect, test } from "vitest";
import { planPlaces } from "./places.ts";
import { planScaleUp } from "./scale-up.ts";
import { avoids, group, node, pod, pods, snapshot } from "./testing/objects.ts";

const HOSTS = ["x", "y"];
const cluster = (own, groups = [group("ours", { nodes: HOSTS, size: 2 })], more = {}) =>
  snapshot({
    nodes: [node("old", { has: { cpu: "16" } }), ...HOSTS.map((name) => node(name))],
    pods: own,
    groups,
    ...more,
  });
const plan = (...args) => planPlaces(cluster(...args), { nodes: ["old"], priority: 0 });
/** They fit two nodes of 2 CPUs only with each workload by itself, and the scheduler spreads them. */
const tight = (options = {}) => [
  ...pods(2, { on: "old", app: "pair", cpu: "1", ...options }),
  ...pods(3, { on: "old", app: "trio", cpu: "650m", ...options }),
];

test("steers no pod where the scheduler will find room by itself", () => {
  expect(plan(pods(4, { on: "old", cpu: "100m" }))).toEqual({ nodes: new Map(), reserved: new Set() });
});

test("finds the one way in which tight pods fit", () => {
  const { nodes, reserved } = plan(tight());
  expect(nodes.get("pair-old-0")).toBe(nodes.get("pair-old-1"));
  expect([nodes.size, [...reserved].sort()]).toEqual([5, HOSTS]);
});

test.each([
  ["another pod has taken the room", [...tight(), pod("late", { on: "x", cpu: "100m" })]],
  ["a pending pod will take it", [...tight(), pod("late", { cpu: "100m" })]],
  ["the pods ignore taints", tight({ spec: { tolerations: [{ operator: "Exists" }] } })],
  ["the pods avoid each other", tight({ spec: avoids("pair") })],
  ["the nodes are in no group, and so get no taint", tight(), []],
  ["the nodes have a lower priority", tight(), [group("ours", { nodes: HOSTS, priority: -1 })]],
  ["the room is a spare node", tight(), [group("ours", { nodes: HOSTS, spareNodes: 1 })]],
])("names a pod without room where %s", (_, own, groups) => {
  expect(plan(own, groups)).toMatch(/^default\//);
});

test("no node is planned beyond its size", () => {
  const sizes = fc.array(fc.tuple(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 5 })), {
    maxLength: 8,
  });
  const holds = (all) => {
    const own = all.map(([cpu, gib], at) =>
      pod(`p${at}`, { on: "old", app: `p${at}`, cpu: `${cpu}00m`, wants: { memory: `${gib}Gi` } }),
    );
    const { nodes } = plan(own);
    for (const host of HOSTS) {
      const there = all.filter((_, at) => nodes?.get(`p${at}`) === host);
      expect(there.reduce((sum, [cpu]) => sum + cpu, 0)).toBeLessThanOrEqual(20);
      expect(there.reduce((sum, [, gib]) => sum + gib, 0)).toBeLessThanOrEqual(8);
    }
  };
  fc.assert(fc.property(sizes, holds), { seed: 1, numRuns: 40 });
});

test("scale-up adds no machine for pods whose places are planned", () => {
  const own = [900, 800, 700, 600, 500, 500].map((cpu, at) => pod(`p${at}`, { on: "old", cpu: `${cpu}m` }));
  const leaving = new Set(["old"]);
  expect(plan(own).nodes.size).toBe(6);
  expect(planScaleUp(cluster(own, undefined, { leaving })).grow).toHaveLength(1);
  expect(planScaleUp(cluster(own, undefined, { leaving, consolidating: leaving })).grow).toEqual([]);
});
