import { expect, test } from "vitest";
import { ZONE } from "../api/well-known-labels.ts";
import { HOUR, MINUTE } from "../runtime/time.ts";
import { planScaleDown } from "./scale-down.ts";
import { planScaleUp } from "./scale-up.ts";
import { ago, avoids, group, node, nodeFrom, pod, snapshot, spreads, template } from "./testing/objects.ts";

const TEMPLATE = template({ labels: { disk: "ssd", rack: "1" } });
const STATUS_TAINT = { key: "status-taint.cluster-autoscaler.kubernetes.io/sick", effect: "NoSchedule" };

const waiting = (spec = {}, more = {}) =>
  pod("p", {
    cpu: "1500m",
    spec: { nodeSelector: { disk: "ssd" }, ...spec },
    metadata: { creationTimestamp: ago(HOUR) },
    ...more,
  });

function launched(name, change = (_) => {}, ageMs = MINUTE) {
  const made = nodeFrom(name, structuredClone(TEMPLATE), ageMs);
  change(made);
  return made;
}

const without = (key) => (made) => delete made.metadata.labels[key];
const cordon = (made) => Object.assign(made.spec, { unschedulable: true });
const filler = (on, cpu = "100m") => pod(`filler-${on}`, { on, cpu, app: "other" });

function plan(nodes, pods, more = {}) {
  const names = nodes.map(({ metadata }) => metadata.name).filter((name) => name !== "draining");
  const given = snapshot({
    nodes,
    pods,
    groups: [group("g", { nodes: names, templates: [TEMPLATE] })],
    ...more,
  });
  const up = planScaleUp(given);
  const down = planScaleDown(given, new Map());
  return {
    added: up.grow[0]?.count ?? 0,
    why: up.pods.get("default/p")?.groups?.[0].why,
    kept: names.filter((name) => down.nodes.get(name).why.includes("expected to hold")),
  };
}

test.each([
  ["has no zone label", spreads("web"), without(ZONE), `needs the label ${ZONE}`],
  ["lacks another label to spread over", spreads("web", "rack"), without("rack"), "needs the label rack"],
  ["lacks a selected label", {}, without("disk"), "disk=ssd"],
  ["is tainted", {}, (made) => made.spec.taints.push({ key: "team", effect: "NoSchedule" }), "taint team"],
  ["is too small", {}, (made) => Object.assign(made.status.allocatable, { cpu: "1" }), "1.5 CPU"],
  [
    "lacks a feature",
    { hostNetwork: true, hostUsers: false },
    (made) => Object.assign(made.status, { declaredFeatures: ["Other"] }),
    "UserNamespacesHostNetworkSupport",
  ],
])("stops at one new node that %s, and keeps it", (_, spec, change, why) => {
  expect(plan([], [waiting(spec)]).added).toBe(1);
  expect(plan([launched("n", change)], [waiting(spec)])).toEqual({
    added: 0,
    why: expect.stringContaining(why),
    kept: ["n"],
  });
});

test("stops at one new node where an unforeseen pod repels the waiting one", () => {
  const daemon = pod("d", { on: "n", app: "agent", owner: "DaemonSet", cpu: "0" });
  expect(plan([launched("n")], [waiting(avoids("agent")), daemon])).toMatchObject({ added: 0, kept: ["n"] });
});

test("stops at one useless node that came back from a warm pool under its old Node", () => {
  const resumed = launched("n", without("disk"), 24 * HOUR);
  expect(plan([resumed], [waiting()]).added).toBe(1);
  resumed.status.conditions[0].lastTransitionTime = ago(MINUTE);
  expect(plan([resumed], [waiting()]).added).toBe(0);
});

test("stops at one useless node for a pod that is still on a draining node", () => {
  const pods = [waiting({}, { on: "draining" })];
  const leaving = new Set(["draining"]);
  expect(plan([node("draining")], pods, { leaving }).added).toBe(1);
  expect(plan([node("draining"), launched("n", without("disk"))], pods, { leaving }).added).toBe(0);
});

test.each([
  ["are cordoned", cordon, () => []],
  ["have a status taint", (made) => made.spec.taints.push(STATUS_TAINT), () => []],
  ["other pods have taken", without("disk"), (on) => [filler(on)]],
])("stops at the second of the useless nodes that %s", (_, change, podsOn) => {
  expect(plan([launched("m", change)], [waiting(), ...podsOn("m")]).added).toBe(1);
  const both = plan(
    [launched("m", change), launched("n", change)],
    [waiting(), ...podsOn("m"), ...podsOn("n")],
  );
  expect(both).toMatchObject({ added: 0, kept: ["m", "n"] });
});

test("one odd node among good ones stops nothing, but one that came after them does", () => {
  const pods = [waiting(), filler("good", "1")];
  const odd = launched("odd", without("disk"));
  expect(plan([launched("good", undefined, 1.5 * MINUTE), odd], pods)).toMatchObject({ added: 1, kept: [] });
  expect(plan([launched("good", undefined, 10 * MINUTE), odd], pods)).toMatchObject({
    added: 0,
    kept: ["odd"],
  });
});

test("says so when the scheduler keeps refusing a node that seems to fit, and adds no other", () => {
  const idle = launched("n");
  const verdictAfter = (ms) => {
    idle.status.conditions[0].lastTransitionTime = ago(ms);
    const { grow, pods } = planScaleUp(snapshot({ nodes: [idle], pods: [waiting()] }));
    return [grow, pods.get("default/p")];
  };
  expect(verdictAfter(MINUTE)).toEqual([[], { kind: "fits", node: "n" }]);
  expect(verdictAfter(6 * MINUTE)).toEqual([
    [],
    { kind: "ignored", why: expect.stringContaining("FailedScheduling") },
  ]);
});
