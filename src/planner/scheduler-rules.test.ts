import { expect, test } from "vitest";
import { ZONE } from "../api/well-known-labels.ts";
import { planScaleDown } from "./scale-down.ts";
import { planScaleUp } from "./scale-up.ts";
import { group, meta, node, pod, snapshot, spreads, template } from "./testing/objects.ts";
import { trimNode, trimPod } from "./trim.ts";

const trimmed = ({ nodes = [], pods, ...more }) =>
  snapshot({ nodes: nodes.map(trimNode), pods: pods.map(trimPod).map(trimPod), ...more });
const verdictOnPod = (given) => planScaleUp(trimmed(given)).pods.get("default/p");
const verdictOnNode = (given) =>
  planScaleDown(trimmed({ groups: [group("g", { nodes: ["n"] })], ...given }), new Map()).nodes.get("n");
const kept = (why) => ({ kind: "keep", why: expect.stringContaining(why) });

const mounts = (claimName) => ({
  cpu: "100m",
  spec: { volumes: [{ name: "data", persistentVolumeClaim: { claimName } }] },
});
const storage = (count, mode = "ReadWriteMany") => ({
  csiNodes: ["n", "other"].map((name) => ({
    metadata: meta(name),
    spec: { drivers: [{ name: "disk", allocatable: { count } }] },
  })),
  volumeClaims: ["x", "y", "z"].map((name) => ({
    metadata: meta(name, "default"),
    spec: { volumeName: name, accessModes: [mode] },
  })),
  volumes: ["x", "y", "z"].map((name) => ({
    metadata: meta(name),
    spec: { csi: { driver: "disk", volumeHandle: name } },
  })),
});
const users = (...claims) =>
  claims.map((claim, index) => pod(`user-${index}`, { on: "n", ...mounts(claim) }));

test.each([
  [["x", "x", "x"], "y", "fits"],
  [["x", "y"], "x", "fits"],
  [["x", "x", "y"], "z", "grow"],
])("under a limit of two attachments, pods on %j and one more on %s", (claims, claim, kind) => {
  const pods = [...users(...claims), pod("p", mounts(claim))];
  expect(verdictOnPod({ nodes: [node("n")], pods, ...storage(2) }).kind).toBe(kind);
});

test("pods that share a volume need one attachment on the node that they move to", () => {
  const nodes = [node("n"), node("other")];
  expect(verdictOnNode({ nodes, pods: users("x", "x", "x"), ...storage(1) }).kind).toBe("remove");
  expect(verdictOnNode({ nodes, pods: users("x", "x", "y", "y"), ...storage(1) })).toEqual(
    kept("attachments"),
  );
});

test("adds no node for a pod whose ReadWriteOncePod claim is in use", () => {
  const pods = [...users("x"), pod("p", { ...mounts("x"), cpu: "2" })];
  expect(verdictOnPod({ nodes: [node("n")], pods, ...storage(9, "ReadWriteOncePod") })).toEqual({
    kind: "ignored",
    why: expect.stringContaining("default/user-0"),
  });
});

test.each([
  ["Honor", "fits"],
  ["Ignore", "unplaceable"],
])("a zone whose only node is cordoned, under nodeTaintsPolicy %s", (nodeTaintsPolicy, kind) => {
  const cordoned = { ...node("b", { zone: "b" }), spec: { unschedulable: true } };
  const pods = [pod("old", { on: "a" }), pod("p", { spec: spreads("web", ZONE, { nodeTaintsPolicy }) })];
  expect(verdictOnPod({ nodes: [node("a"), cordoned], pods }).kind).toBe(kind);
});

const reported = (allocated, actual) => ({
  allocatedResources: { cpu: allocated },
  resources: { requests: { cpu: actual } },
});
const resized = (cpu, allocated, actual, conditions = undefined) => ({
  cpu,
  status: { containerStatuses: [{ name: "main", ...reported(allocated, actual) }], conditions },
});

test.each([
  ["has yet to be granted", resized("1", "4", "4"), "grow"],
  ["has yet to take effect", resized("1", "1", "4"), "grow"],
  ["is done", resized("1", "1", "1000m"), "fits"],
  ["upward is deferred", resized("4", "1", "1", [{ type: "PodResizePending", reason: "Deferred" }]), "grow"],
  [
    "upward is infeasible",
    resized("40", "1", "1", [{ type: "PodResizePending", reason: "Infeasible" }]),
    "fits",
  ],
  [
    "of the whole pod is under way",
    { spec: { resources: { requests: { cpu: "1" } } }, status: reported("1", "4") },
    "grow",
  ],
])("beside a pod whose resize %s", (_, options, kind) => {
  const pods = [pod("old", { on: "n", ...options }), pod("p", { cpu: "2" })];
  expect(verdictOnPod({ nodes: [node("n", { has: { cpu: "4" } })], pods }).kind).toBe(kind);
});

const declaring = (name, declaredFeatures) => {
  const made = node(name);
  return { ...made, status: { ...made.status, declaredFeatures } };
};
const RESTART = "RestartAllContainersOnContainerExits";
const restarting = {
  containers: [{ name: "main", restartPolicyRules: [{ action: "RestartAllContainers" }] }],
};

test.each([
  [RESTART, restarting, `needs the node feature ${RESTART}`],
  [RESTART, {}, undefined],
  ["UserNamespacesHostNetworkSupport", { hostNetwork: true, hostUsers: false }, "needs the node feature"],
  ["UserNamespacesHostNetworkSupport", { hostNetwork: true }, undefined],
  ["ExtendWebSocketsToKubelet", {}, undefined],
  ["FromALaterRelease", {}, "may need the node feature FromALaterRelease"],
])("a node that alone declares %s, and a pod with %j", (feature, spec, why) => {
  const pods = [pod("p", { on: "n", spec })];
  const beside = (features) =>
    verdictOnNode({ nodes: [declaring("n", [feature]), declaring("other", features)], pods });
  expect(beside(undefined)).toMatchObject(why ? kept(why) : { kind: "remove" });
  expect(beside([feature]).kind).toBe("remove");
});

test("asks for no feature where no Node declares any", () => {
  expect(verdictOnPod({ nodes: [node("n")], pods: [pod("p", { spec: restarting })] }).kind).toBe("fits");
});

const GPU = { "example.com/gpu": "1" };

test("names DRA for a device that no node lists, and only then", () => {
  const why = (nodes) =>
    verdictOnPod({ nodes, pods: [pod("p", { wants: { "example.com/gpu": "2" } })] }).groups[0].why;
  expect(why([])).toContain("DRA is not modelled");
  expect(why([node("n", { has: GPU })])).not.toContain("DRA");
});

test.each([
  [
    {
      wants: GPU,
      status: { extendedResourceClaimStatus: { requestMappings: [{ resourceName: "example.com/gpu" }] } },
    },
  ],
  [{ wants: { "deviceclass.resource.kubernetes.io/gpu": "1" } }],
])("keeps the node of a pod whose device comes from a DeviceClass", (options) => {
  const nodes = [node("n"), node("other", { has: GPU })];
  expect(verdictOnNode({ nodes, pods: [pod("p", { on: "n", ...options })] })).toEqual(
    kept("(DRA), which is not modelled"),
  );
});

test.each(["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])(
  "moves no pod to a node tainted %s",
  (key) => {
    const nodes = [node("n"), node("other", { taints: [{ key, effect: "NoSchedule" }] })];
    const pods = [pod("p", { on: "n", spec: { tolerations: [{ operator: "Exists" }] } })];
    expect(verdictOnNode({ nodes, pods })).toEqual(kept("no other node"));
  },
);

test("a pod annotated daemonset-pod keeps no node, and is expected on each new one", () => {
  const annotations = { "cluster-autoscaler.kubernetes.io/daemonset-pod": "true" };
  const daemon = pod("d", { on: "n", cpu: "1", owner: "BroadcastJob", metadata: { annotations } });
  expect(verdictOnNode({ nodes: [node("n")], pods: [daemon] })).toMatchObject({
    kind: "remove",
    empty: true,
  });
  expect(verdictOnPod({ nodes: [node("n")], pods: [daemon, pod("p", { cpu: "1500m" })] }).kind).toBe(
    "unplaceable",
  );
});

test("says why a mixed group's machines count as small", () => {
  const groups = [group("g", { templates: [{ ...template(), sizeNote: "it may launch an m5.large" }] })];
  expect(verdictOnPod({ pods: [pod("p", { cpu: "3" })], groups }).groups[0].why).toMatch(
    /free; it may launch an m5.large$/,
  );
});

test("a static pod is expected on a new node only if the group's nodes all run it", () => {
  const metadata = { annotations: { "kubernetes.io/config.mirror": "x" } };
  const staticOn = (on) => pod(`static-${on}`, { on, cpu: "1", owner: "Node", metadata });
  const beside = (other) =>
    verdictOnPod({
      nodes: [node("n"), node("other")],
      pods: [staticOn("n"), other, pod("p", { cpu: "1500m" })],
    }).kind;
  expect(beside(staticOn("other"))).toBe("unplaceable");
  expect(beside(pod("busy", { on: "other", cpu: "1" }))).toBe("grow");
});
