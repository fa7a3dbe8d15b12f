import { expect, test } from "vitest";
import { HOSTNAME, ZONE } from "../api/well-known-labels.ts";
import { fitsElsewhere } from "./displaced.ts";
import { planScaleUp } from "./scale-up.ts";
import {
  ago,
  avoids,
  boundTo,
  daemonSet,
  group,
  joins,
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

const zones = (...names) => names.map((zone) => template({ zone, labels: { [EBS_ZONE]: zone } }));
const inZone = (zone) => ({ nodeSelector: { [ZONE]: zone } });
const container = (cpu, more = {}) => ({ name: "c", resources: { requests: { cpu } }, ...more });
const port = (more) => ({
  containers: [container("100m", { ports: [{ containerPort: 80, hostPort: 80, ...more }] })],
});
const GPU = { "nvidia.com/gpu": "1" };
const TAINT = { key: "team", value: "ml", effect: "NoSchedule" };
const EBS_ZONE = "topology.ebs.csi.aws.com/zone";
const mounts = (claimName) => ({ volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] });
const claim = (name, spec) => ({ metadata: meta(name, "default"), spec });
const disk = (name, zone) => ({
  metadata: meta(name),
  spec: {
    csi: { driver: "ebs.csi.aws.com", volumeHandle: name },
    nodeAffinity: {
      required: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: EBS_ZONE, operator: "In", values: [zone] }] }],
      },
    },
  },
});
const perZone = ["a", "b", "c"].map((zone) => group(zone, { templates: zones(zone) }));
const growth = (given) =>
  Object.fromEntries(planScaleUp(snapshot(given)).grow.map((each) => [each.group, each.count]));

test.each([
  ["packs pods onto as few machines as hold them", { pods: pods(9) }, { g: 3 }],
  ["uses the room on existing nodes first", { nodes: [node("n")], pods: pods(5) }, { g: 1 }],
  [
    "uses machines on their way before new ones",
    { pods: pods(8), groups: [group("g", { upcoming: [{ id: "i" }] })] },
    { g: 1 },
  ],
  [
    "counts no room on a cordoned node",
    { nodes: [{ ...node("n"), spec: { unschedulable: true } }], pods: pods(1) },
    { g: 1 },
  ],
  [
    "counts no room for finished pods",
    {
      nodes: [node("n")],
      pods: [pod("done", { on: "n", cpu: "2", status: { phase: "Succeeded" } }), pod("p")],
    },
    {},
  ],
  ["leaves room for DaemonSets", { pods: pods(4), daemonSets: [daemonSet("logs")] }, { g: 2 }],
  [
    "leaves none for a DaemonSet that runs elsewhere",
    { pods: pods(4), daemonSets: [daemonSet("logs", { spec: inZone("z") })] },
    { g: 1 },
  ],
  [
    "takes a DaemonSet's limits as its requests",
    {
      pods: pods(4),
      daemonSets: [
        daemonSet("logs", { spec: { containers: [{ name: "c", resources: { limits: { cpu: "1" } } }] } }),
      ],
    },
    { g: 2 },
  ],
  [
    "counts the largest init container",
    { pods: pods(2, { spec: { initContainers: [container("1500m")] } }) },
    { g: 2 },
  ],
  [
    "adds sidecars to the containers",
    { pods: pods(4, { spec: { initContainers: [container("500m", { restartPolicy: "Always" })] } }) },
    { g: 2 },
  ],
  ["adds the runtime's overhead", { pods: pods(4, { spec: { overhead: { cpu: "1m" } } }) }, { g: 2 }],
  [
    "prefers pod-level requests",
    { pods: pods(2, { spec: { resources: { requests: { cpu: "2" } } } }) },
    { g: 2 },
  ],
  ["respects the pod count", { pods: pods(111, { cpu: "0" }) }, { g: 2 }],
  ["gives each host port a node", { pods: pods(3, { spec: port() }) }, { g: 3 }],
  [
    "lets TCP and UDP share a port",
    { pods: [pod("t", { spec: port() }), pod("u", { spec: port({ protocol: "UDP" }) })] },
    { g: 1 },
  ],
  ["gives pods that avoid each other a node each", { pods: pods(3, { spec: avoids("web") }) }, { g: 3 }],
  [
    "honours a running pod's anti-affinity",
    { nodes: [node("n")], pods: [pod("db", { on: "n", app: "db", spec: avoids("web") }), pod("p")] },
    { g: 1 },
  ],
  [
    "places a pod beside one that is pending too",
    { pods: [pod("p", { cpu: "1", spec: joins("db") }), pod("db", { app: "db" })] },
    { g: 1 },
  ],
  [
    "finds a DaemonSet's pod to be beside",
    { pods: [pod("p", { spec: joins("logs") })], daemonSets: [daemonSet("logs")] },
    { g: 1 },
  ],
  [
    "grows the zone that a spread lacks",
    {
      nodes: [node("n"), node("m", { zone: "b" })],
      pods: [
        pod("w", { on: "n" }),
        pod("x", { on: "m", app: "x", cpu: "2" }),
        pod("p", { spec: spreads("web") }),
      ],
      groups: perZone,
    },
    { b: 1 },
  ],
  [
    "opens zones for minDomains",
    { pods: pods(3, { spec: spreads("web", ZONE, { minDomains: 3 }) }), groups: perZone },
    { a: 1, b: 1, c: 1 },
  ],
  [
    "scales from zero in the zone of a volume",
    {
      pods: [pod("p", { spec: mounts("c") })],
      volumeClaims: [claim("c", { volumeName: "v" })],
      volumes: [disk("v", "b")],
      groups: perZone,
    },
    { b: 1 },
  ],
  [
    "respects a node's limit on attached volumes",
    {
      groups: [group("g", { nodes: ["n"], templates: zones("a") })],
      nodes: [node("n", { labels: { [EBS_ZONE]: "a" } })],
      csiNodes: [
        { metadata: meta("n"), spec: { drivers: [{ name: "ebs.csi.aws.com", allocatable: { count: 1 } }] } },
      ],
      pods: ["x", "y", "z"].map((name) => pod(name, { spec: mounts(name) })),
      volumeClaims: ["x", "y", "z"].map((name) => claim(name, { volumeName: name })),
      volumes: ["x", "y", "z"].map((name) => disk(name, "a")),
    },
    { g: 2 },
  ],
  ["stops at the maximum", { pods: pods(40), groups: [group("g", { maxSize: 3 })] }, { g: 3 }],
  [
    "grows to the minimum, and uses those machines",
    { pods: pods(4), groups: [group("g", { minSize: 2 }), group("h", { priority: 9 })] },
    { g: 2 },
  ],
  [
    "grows to the minimum with nothing known of the machines",
    { groups: [group("g", { minSize: 2, templates: [] })] },
    { g: 2 },
  ],
  [
    "does not grow a paused group to its minimum",
    { groups: [group("g", { minSize: 2, cannotGrow: "paused" })] },
    {},
  ],
  ["keeps spare nodes", { groups: [group("g", { spareNodes: 2 })] }, { g: 2 }],
  [
    "keeps spare room beyond the pending pods",
    { pods: pods(1), groups: [group("g", { spareNodes: 1 })] },
    { g: 2 },
  ],
  [
    "does not spend one group's spare on pods that another grows for",
    { pods: pods(12), groups: [group("a", { spareNodes: 1 }), group("b", { priority: 1 })] },
    { a: 1, b: 3 },
  ],
  [
    "counts two half-empty nodes as one spare",
    {
      nodes: [node("n"), node("m")],
      pods: [...pods(2, { on: "n" }), ...pods(2, { on: "m" })],
      groups: [group("g", { nodes: ["n", "m"], spareNodes: 1 })],
    },
    {},
  ],
  [
    "makes room for the pods of a leaving node",
    { nodes: [node("n")], pods: pods(2, { on: "n" }), leaving: new Set(["n"]) },
    { g: 1 },
  ],
  [
    "makes none for pods that will not come back",
    {
      nodes: [node("n")],
      pods: [
        pod("bare", { on: "n", owner: "" }),
        pod("ds", { on: "n", owner: "DaemonSet" }),
        pod("going", { on: "n", metadata: { deletionTimestamp: ago(0) } }),
      ],
      leaving: new Set(["n"]),
    },
    {},
  ],
  [
    "launches once for a node whose GPU has not appeared",
    {
      nodes: [node("n", { taints: [{ key: "node.cilium.io/agent-not-ready", effect: "NoSchedule" }] })],
      pods: [pod("p", { wants: GPU })],
      groups: [group("g", { templates: [template({ has: GPU })], upcoming: [{ id: "i", nodeName: "n" }] })],
    },
    {},
  ],
  [
    "counts a starting node's pods, and its DaemonSets once",
    {
      nodes: [node("n")],
      daemonSets: [daemonSet("logs")],
      pods: [
        pod("logs-1", { on: "n", app: "logs", owner: "DaemonSet" }),
        pod("early", { on: "n" }),
        ...pods(5),
      ],
      groups: [group("g", { upcoming: [{ id: "i", nodeName: "n" }] })],
    },
    { g: 1 },
  ],
  [
    "chooses by priority before warm machines",
    { pods: pods(1), groups: [group("a", { warm: 5 }), group("b", { priority: 1 })] },
    { b: 1 },
  ],
  [
    "falls over when the preferred group is full",
    { pods: pods(12), groups: [group("a"), group("b", { priority: 1, maxSize: 1 })] },
    { a: 2, b: 1 },
  ],
  [
    "chooses warm machines before the least waste",
    {
      pods: pods(1),
      groups: [group("a"), group("b", { warm: 1, templates: [template({ has: { cpu: "16" } })] })],
    },
    { b: 1 },
  ],
  [
    "chooses the least waste",
    {
      pods: pods(1, { cpu: "2" }),
      groups: [group("a", { templates: [template({ has: { cpu: "16" } })] }), group("b")],
    },
    { b: 1 },
  ],
  [
    "spends no GPU machine on a plain pod",
    { pods: pods(1), groups: [group("a", { templates: [template({ has: GPU })] }), group("b")] },
    { b: 1 },
  ],
  ["balances similar groups", { pods: pods(24), groups: perZone }, { a: 2, b: 2, c: 2 }],
  [
    "tries every group before it repeats one that failed",
    {
      pods: pods(1),
      groups: [
        group("spot-1", { priority: 9, lastFailedAt: NOW - 9000 }),
        group("spot-2", { priority: 9, cannotGrow: "backing off" }),
        group("on-demand"),
      ],
    },
    { "on-demand": 1 },
  ],
  [
    "repeats the group that failed longest ago",
    { pods: pods(1), groups: [group("a", { lastFailedAt: NOW }), group("b", { lastFailedAt: NOW - 1 })] },
    { b: 1 },
  ],
  [
    "launches through AWS's emptier zones for a zonal pod",
    { pods: [pod("p", { spec: inZone("c") })], groups: [group("g", { templates: zones("a", "b", "c") })] },
    { g: 3 },
  ],
  [
    "prefers a group that reaches the zone at once",
    {
      pods: [pod("p", { spec: inZone("c") })],
      groups: [group("g", { templates: zones("a", "b", "c") }), group("h", { templates: zones("c") })],
    },
    { h: 1 },
  ],
  [
    "goes straight to the zone where it may choose",
    {
      pods: [pod("p", { spec: inZone("c") })],
      groups: [group("g", { templates: zones("a", "b", "c"), choosesZone: true })],
    },
    { g: 1 },
  ],
])("%s", (_, given, expected) => {
  expect(growth(given)).toEqual(expected);
});

const full = (...names) => names.map((on) => pod(`full-${on}`, { on, cpu: "2", app: "x" }));

test.each([
  [
    "too little CPU",
    { pods: [pod("p", { cpu: "6" })], daemonSets: [daemonSet("logs", { cpu: "70m" })] },
    "needs 6 CPU, and a new node has 1.93 free",
  ],
  [
    "too little memory",
    { pods: [pod("p", { wants: { memory: "9Gi" } })] },
    "needs 9Gi memory, and a new node has 8Gi free",
  ],
  [
    "an unknown resource",
    { pods: [pod("p", { wants: { "ephemeral-storage": "1Gi" } })] },
    "needs 1Gi ephemeral-storage, and a new node is not known to have any",
  ],
  [
    "a selector",
    { pods: [pod("p", { spec: { nodeSelector: { disk: "ssd" } } })] },
    "needs disk=ssd for its node selector, which a new node does not match",
  ],
  [
    "a named node",
    { pods: [pod("p", { spec: { nodeSelector: { [HOSTNAME]: "g" } } })] },
    `needs ${HOSTNAME}=g`,
  ],
  [
    "a taint",
    { pods: [pod("p")], groups: [group("g", { templates: [template({ taints: [TAINT] })] })] },
    "does not tolerate the taint team=ml:NoSchedule of a new node",
  ],
  [
    "a DaemonSet's port",
    { pods: [pod("p", { spec: port() })], daemonSets: [daemonSet("d", { spec: port() })] },
    "needs host port 80/TCP",
  ],
  [
    "affinity to a full node",
    { nodes: [node("n")], pods: [...full("n"), pod("p", { spec: joins("x") })] },
    `must share a ${HOSTNAME} with pods with app=x`,
  ],
  [
    "anti-affinity in the only zone",
    { nodes: [node("n")], pods: [...full("n"), pod("p", { spec: avoids("x", ZONE) })] },
    `may not share a ${ZONE}`,
  ],
  ["the maximum", { pods: [pod("p")], groups: [group("g", { maxSize: 0 })] }, "maximum size of 0"],
  ["a back-off", { pods: [pod("p")], groups: [group("g", { cannotGrow: "out of stock" })] }, "out of stock"],
  ["no template", { pods: [pod("p")], groups: [group("g", { templates: [] })] }, "nothing is known"],
  [
    "a fixed size, even with no template",
    { pods: [pod("p")], groups: [group("g", { templates: [], cannotGrow: "fixed size" })] },
    "fixed size",
  ],
  [
    "a zone far ahead of the others",
    {
      nodes: ["n", "m", "o"].map((name) => node(name)),
      pods: [...full("n", "m", "o"), pod("p", { spec: inZone("a") })],
      groups: [group("g", { nodes: ["n", "m", "o"], templates: zones("a", "b") })],
    },
    "the cloud would fill the group's emptier zones first",
  ],
  [
    "a zone that AWS keeps passing over",
    {
      pods: [pod("p", { spec: inZone("b") })],
      groups: [
        group("g", {
          templates: zones("a", "b"),
          upcoming: [
            { id: "1", zone: "a" },
            { id: "2", zone: "a" },
          ],
        }),
      ],
    },
    "launching the group's machines in other zones",
  ],
  [
    "a new node that belies its template",
    { nodes: [nodeFrom("n", template({ has: { cpu: "1930m" } }), 0)], pods: [pod("p", { cpu: "2" })] },
    "needs 2 CPU, and its new node n has 1.93 free",
  ],
])("explains %s, and does not grow", (_, given, why) => {
  const plan = planScaleUp(snapshot(given));
  expect(plan.grow).toEqual([]);
  expect(plan.pods.get("default/p")).toEqual({
    kind: "unplaceable",
    groups: [{ group: "g", why: expect.stringContaining(why) }],
  });
});

const DELAY = { annotations: { "cluster-autoscaler.kubernetes.io/pod-scale-up-delay": "5m" } };

test.each([
  ["a gated pod", { spec: { schedulingGates: [{ name: "quota" }] } }, "gate quota"],
  ["a nominated pod", { status: { nominatedNodeName: "n" } }, "nominated for n"],
  ["an expendable pod", { spec: { priority: -11 } }, "expendable"],
  ["a DaemonSet's pod", { owner: "DaemonSet" }, "DaemonSet"],
  ["a pod with resource claims", { spec: { resourceClaims: [{ name: "gpu" }] } }, "resource claims"],
  ["a pod whose claim is missing", { spec: mounts("typo") }, "default/typo, which is missing"],
  ["a pod whose claim is not bound", { spec: mounts("slow") }, "default/slow to be bound"],
  ["a pod that asks for a delay", { metadata: DELAY }, "waits 5m"],
])("ignores %s", (_, options, why) => {
  const plan = planScaleUp(
    snapshot({
      nodes: [node("n")],
      pods: [...full("n"), pod("p", options)],
      volumeClaims: [claim("slow", {})],
    }),
  );
  expect(plan.grow).toEqual([]);
  expect(plan.pods.get("default/p")).toEqual({ kind: "ignored", why: expect.stringContaining(why) });
});

test("asks to be run again when a pod's delay ends, and then grows", () => {
  const given = { pods: [pod("p", { metadata: DELAY })] };
  expect(planScaleUp(snapshot(given)).recheckAt).toBe(NOW + 240_000);
  expect(growth({ ...given, now: NOW + 240_000 })).toEqual({ g: 1 });
});

test("says where each pod will go", () => {
  const plan = planScaleUp(
    snapshot({
      nodes: [node("n")],
      pods: pods(3, { cpu: "2" }),
      groups: [group("g", { nodes: ["n"], upcoming: [{ id: "i-1" }] })],
    }),
  );
  expect([...plan.pods.values()]).toEqual([
    { kind: "fits", node: "n" },
    { kind: "upcoming", group: "g", machine: "i-1" },
    { kind: "grow", group: "g" },
  ]);
  expect(plan.grow).toEqual([
    { group: "g", count: 1, zones: ["a"], why: "pod default/web-new-2 needs room" },
  ]);
});

test("a burst of 1,000 pods yields no surplus node at any stage", () => {
  const burst = pods(1000, { cpu: "100m" });
  expect(growth({ pods: burst })).toEqual({ g: 50 });
  for (const [arrived, bound] of [
    [0, 0],
    [10, 0],
    [10, 137],
    [49, 980],
    [50, 999],
  ]) {
    const names = Array.from({ length: arrived }, (_, index) => `n${index}`);
    const upcoming = Array.from({ length: 50 - arrived }, (_, index) => ({ id: `i${index}` }));
    expect(
      growth({
        nodes: names.map((name) => node(name)),
        pods: burst.map((each, index) => (index < bound ? boundTo(each, names[index % arrived]) : each)),
        groups: [group("g", { nodes: names, upcoming })],
      }),
    ).toEqual({});
  }
});

test("spreads pods that fit a node over the zone that the same plan opens", () => {
  const priced = group("b", { templates: zones("b"), templatePrices: new Map([["b", 0.1]]) });
  const plan = planScaleUp(
    snapshot({
      nodes: [node("n")],
      pods: [...pods(2, { spec: spreads("web") }), pod("db", { app: "db", spec: inZone("b") })],
      groups: [group("a", { nodes: ["n"] }), priced],
    }),
  );
  expect([0, 1].map((index) => plan.pods.get(`default/web-new-${index}`))).toEqual([
    { kind: "fits", node: "n" },
    { kind: "grow", group: "b" },
  ]);
});

test.each([
  ["there is room", { pods: pods(4, { on: "n" }) }, true],
  ["the other node is full", { pods: [pod("p", { on: "n" }), ...full("m")] }, false],
  ["only DaemonSets run there", { pods: [pod("p", { on: "n", owner: "DaemonSet" }), ...full("m")] }, true],
  ["they avoid only each other", { pods: [pod("p", { on: "n", spec: avoids("web", ZONE) })] }, true],
  [
    "another leaving node takes the room",
    {
      nodes: ["n", "m", "o"].map((name) => node(name)),
      pods: [pod("p", { on: "n" }), ...full("o")],
      leaving: new Set(["o"]),
    },
    false,
  ],
  [
    "the room is on a node that is still starting",
    { pods: [pod("p", { on: "n" })], groups: [group("g", { upcoming: [{ id: "i", nodeName: "m" }] })] },
    false,
  ],
  [
    "a constraint is not modelled",
    { pods: [pod("p", { on: "n", spec: { resourceClaims: [{ name: "gpu" }] } })] },
    false,
  ],
])("whether a node's pods fit elsewhere when %s", (_, given, expected) => {
  expect(fitsElsewhere(snapshot({ nodes: [node("n"), node("m")], ...given }), "n")).toBe(expected);
});
