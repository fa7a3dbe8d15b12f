import { expect, test } from "vitest";
import { HOSTNAME, ZONE } from "../api/well-known-labels.ts";
import { findBlocker } from "./blockers.ts";
import { Budgets } from "./budgets.ts";
import { planScaleDown } from "./scale-down.ts";
import {
  ago,
  avoids,
  budget,
  group,
  meta,
  NOW,
  node,
  nodeFrom,
  pod,
  pods,
  snapshot,
  spreads,
  template,
} from "./testing/objects.ts";

const CA = "cluster-autoscaler.kubernetes.io/";
const annotated = (key, value) => ({ annotations: { [CA + key]: value } });
const scratch = (emptyDir = {}) => ({ volumes: [{ name: "tmp", emptyDir }] });
const BIG = node("big", { has: { cpu: "64" } });

/** The group has the named nodes; a name such as `b1` is in zone `b`. `others` belong to no group. */
function plan(names, { settings = {}, others = [], since = {}, ...given } = {}) {
  const nodes = [...names.map((name) => node(name, { zone: name[0] })), ...others];
  const groups = [group("g", { nodes: names, ...settings })];
  return planScaleDown(snapshot({ nodes, groups, ...given }), new Map(Object.entries(since)));
}
const removed = ({ nodes }) =>
  [...nodes]
    .filter(([, { kind }]) => kind === "remove")
    .map(([name]) => name)
    .sort();
const oneOnEach = (names, options = {}) => names.flatMap((on) => pods(1, { on, ...options }));
const THREE = ["a1", "a2", "a3"];

test.each([
  ["removes empty nodes, whatever the drain slots", THREE, { settings: { drainSlots: 0 } }, THREE],
  [
    "removes a node that DaemonSets fill",
    ["a1"],
    { pods: [pod("d", { on: "a1", cpu: "2", owner: "DaemonSet" })] },
    ["a1"],
  ],
  ["gathers pods on one node, and keeps that one", THREE, { pods: oneOnEach(THREE) }, ["a1", "a2"]],
  [
    "gives the same room away only once",
    THREE,
    {
      others: [node("o", { has: { cpu: "900m" } })],
      pods: oneOnEach(THREE, { cpu: "900m", spec: avoids("web") }),
    },
    ["a1"],
  ],
  ["stops at the minimum", THREE, { settings: { minSize: 2 } }, ["a1"]],
  [
    "does not lean on a machine that may never come",
    ["a1"],
    { settings: { minSize: 1, upcoming: [{ id: "i" }] } },
    [],
  ],
  ["leaves spare nodes", THREE, { settings: { spareNodes: 2 } }, ["a1"]],
  [
    "drains no more nodes than it has slots",
    THREE,
    { others: [BIG], pods: oneOnEach(THREE), settings: { drainSlots: 2 } },
    ["a1", "a2"],
  ],
  [
    "shares a budget between nodes",
    THREE,
    { others: [BIG], pods: oneOnEach(THREE), budgets: [budget("web", 2)] },
    ["a1", "a2"],
  ],
  [
    "lets one drain wait its way through a budget",
    ["a1", "a2"],
    {
      others: [BIG],
      pods: [...pods(2, { on: "a1", cpu: "1m" }), ...pods(1, { on: "a2" })],
      budgets: [budget("web", 1)],
    },
    ["a1"],
  ],
  [
    "counts a drain under way against the budget",
    ["a1"],
    {
      others: [BIG, node("o")],
      pods: oneOnEach(["a1", "o"]),
      budgets: [budget("web", 1)],
      leaving: new Set(["o"]),
    },
    [],
  ],
  ["keeps zones balanced", [...THREE, "b1", "b2", "b3"], { settings: { minSize: 4 } }, ["a1", "b1"]],
  ["does not provoke a rebalance", ["a1", "a2", "b1"], { pods: oneOnEach(["a1", "a2"], { cpu: "2" }) }, []],
  [
    "ignores balance where the cloud does",
    ["a1", "a2", "b1"],
    { pods: oneOnEach(["a1", "a2"], { cpu: "2" }), settings: { rebalancesZones: false } },
    ["b1"],
  ],
  [
    "needs no room for expendable pods",
    ["a1"],
    { pods: [pod("p", { on: "a1", cpu: "2", spec: { priority: -100 } })] },
    ["a1"],
  ],
  ["is not held by a pod that fits nowhere", ["a1"], { pods: [pod("p", { cpu: "99" })] }, ["a1"]],
  [
    "frees the room that a failed proof had taken",
    ["a1", "a2"],
    {
      others: [node("o", { has: { cpu: "500m" } })],
      pods: [
        pod("p", { on: "a1", cpu: "400m" }),
        pod("q", { on: "a1", cpu: "1m", spec: { nodeSelector: { [HOSTNAME]: "a1" } } }),
        pod("r", { on: "a2", cpu: "450m", spec: avoids("web") }),
      ],
    },
    ["a2"],
  ],
])("%s", (_, names, given, expected) => {
  expect(removed(plan(names, given))).toEqual(expected);
});

const mounts = { volumes: [{ name: "d", persistentVolumeClaim: { claimName: "c" } }] };
const on = (options) => ({ others: [BIG], pods: [pod("p", { on: "a1", ...options })] });

test.each([
  ["it is busy", on({ cpu: "1" }), "pods request 50% or more of its CPU"],
  ["its memory is in use", on({ wants: { memory: "5Gi" } }), "of its memory"],
  [
    "the group may not shrink",
    { settings: { cannotShrink: "an instance refresh is under way" } },
    "instance refresh",
  ],
  [
    "it is annotated",
    { nodes: [{ ...node("a1"), metadata: { ...meta("a1"), ...annotated("scale-down-disabled", "true") } }] },
    "scale-down-disabled=true",
  ],
  ["a pod blocks", on({ owner: "" }), "pod default/p has no controller"],
  ["a budget is spent", { ...on({}), budgets: [budget("web", 0)] }, "budget default/web"],
  ["it is the only node", { pods: [pod("p", { on: "a1" })] }, "pod default/p has no other node"],
  [
    "no node has room",
    { ...on({}), others: [node("o", { has: { cpu: "100m" } })] },
    "pod default/p needs 0.5 CPU, which no other node has free",
  ],
  [
    "no node matches",
    { ...on({ spec: { nodeSelector: { [ZONE]: "a" } } }), others: [node("o", { zone: "b" })] },
    `needs ${ZONE}=a`,
  ],
  [
    "a spread would break during the drain",
    { others: [BIG], pods: oneOnEach(["a1", "big"], { spec: spreads("web", HOSTNAME) }) },
    "spread over",
  ],
  ["a pod has resource claims", on({ spec: { resourceClaims: [{ name: "gpu" }] } }), "not modelled"],
  ["a pod has another scheduler", on({ spec: { schedulerName: "volcano" } }), "scheduler volcano"],
  [
    "two pods share a disk",
    {
      others: [BIG],
      pods: pods(2, { on: "a1", cpu: "1m", spec: mounts }),
      volumeClaims: [
        { metadata: meta("c", "default"), spec: { volumeName: "v", accessModes: ["ReadWriteOnce"] } },
      ],
      volumes: [{ metadata: meta("v") }],
    },
    "shares the single-node volume claim default/c",
  ],
  [
    "a pod that the scheduler has yet to see will use it",
    { pods: [pod("p", { status: { conditions: [] } })] },
    "pending pod default/p",
  ],
  [
    "a pod is nominated for it",
    { pods: [pod("p", { status: { nominatedNodeName: "a1" } })] },
    "pending pod default/p",
  ],
  [
    "it replaces a leaving node",
    { others: [node("o")], pods: [pod("p", { on: "o" })], leaving: new Set(["o"]) },
    "displaced pod default/p",
  ],
  [
    "its like would be launched again",
    { nodes: [nodeFrom("a1", template({ has: { cpu: "1" } }), 0)], pods: [pod("p", { cpu: "2" })] },
    "expected to hold pod default/p",
  ],
])("keeps a node when %s", (_, given, why) => {
  expect(plan(["a1"], given).nodes.get("a1")).toEqual({ kind: "keep", why: expect.stringContaining(why) });
});

test("waits for scaleDownAfter from when the node was first unneeded", () => {
  const settings = { scaleDownAfterMs: 600_000 };
  const first = plan(["a1"], { settings });
  expect(first.nodes.get("a1")).toMatchObject({ kind: "waiting", since: NOW, until: NOW + 600_000 });
  expect(first.recheckAt).toBe(NOW + 600_000);
  const later = plan(["a1"], { settings, since: { a1: NOW }, now: NOW + 600_000 });
  expect(later.nodes.get("a1")).toEqual({
    kind: "remove",
    since: NOW,
    empty: true,
    why: "it runs no workload",
  });
  expect(later.recheckAt).toBeUndefined();
});

test.each([
  ["a drain slot", { settings: { drainSlots: 0 } }, "maxConcurrentDrains"],
  ["a budget that another drain has spent", { budgets: [budget("web", 0, 3)] }, "budget default/web"],
])("keeps its place in line while it waits for %s", (_, given, why) => {
  const { nodes, recheckAt } = plan(["a1"], { ...on({}), since: { a1: 5 }, ...given });
  expect(nodes.get("a1")).toMatchObject({ kind: "waiting", since: 5, why: expect.stringContaining(why) });
  expect(recheckAt).toBeUndefined();
});

test("looks again when a system pod turns an hour old", () => {
  expect(plan(["a1"], on({ metadata: { namespace: "kube-system" } })).recheckAt).toBe(NOW + 59 * 60_000);
});

test.each([
  ["a replica", {}, [], undefined],
  [
    "a pod that must not be evicted",
    { metadata: annotated("safe-to-evict", "false") },
    [],
    "safe-to-evict=false",
  ],
  [
    "a pod that is left to finish",
    { metadata: annotated("safe-to-evict", "on-completion") },
    [],
    "on-completion",
  ],
  ["a finished bare pod", { owner: "", status: { phase: "Succeeded" } }, [], undefined],
  ["a terminating bare pod", { owner: "", metadata: { deletionTimestamp: ago(0) } }, [], undefined],
  ["a bare pod marked safe", { owner: "", metadata: annotated("safe-to-evict", "true") }, [], undefined],
  ["an operator's pod", { owner: "SparkApplication" }, [], "belongs to a SparkApplication"],
  [
    "a mirror pod",
    { owner: "", metadata: { annotations: { "kubernetes.io/config.mirror": "x" } } },
    [],
    undefined,
  ],
  [
    "a DaemonSet's host path",
    { owner: "DaemonSet", spec: { volumes: [{ name: "log", hostPath: { path: "/" } }] } },
    [],
    undefined,
  ],
  ["a host path", { spec: { volumes: [{ name: "log", hostPath: { path: "/" } }] } }, [], "volume log"],
  ["scratch space on disk", { spec: scratch() }, [], "volume tmp"],
  ["scratch space in memory", { spec: scratch({ medium: "Memory" }) }, [], undefined],
  [
    "scratch space marked expendable",
    { spec: scratch(), metadata: annotated("safe-to-evict-local-volumes", "x, tmp") },
    [],
    undefined,
  ],
  ["a young system pod", { metadata: { namespace: "kube-system" } }, [], "system pod"],
  [
    "an old system pod",
    { metadata: { namespace: "kube-system", creationTimestamp: ago(3_600_000) } },
    [],
    undefined,
  ],
  [
    "a pod marked safe under a spent budget",
    { metadata: annotated("safe-to-evict", "true") },
    [budget("web", 0)],
    "default/web",
  ],
  [
    "a pod under another namespace's budget",
    { metadata: { namespace: "other" } },
    [budget("web", 0)],
    undefined,
  ],
  [
    "a pod under two budgets",
    {},
    [budget("web", 1), { ...budget("all", 1), spec: { selector: {} } }],
    "several disruption budgets",
  ],
])("what blocks a removal: %s", (_, options, budgets, why) => {
  expect(findBlocker([pod("p", { on: "n", ...options })], new Budgets(budgets), NOW)?.why).toEqual(
    why && expect.stringContaining(why),
  );
});
