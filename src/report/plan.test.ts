import { expect, test } from "vitest";
import { group, node, pod, snapshot, template } from "../planner/testing/objects.ts";
import { reportPlan } from "./plan.ts";
import { Excerpt } from "./terminal/excerpt.ts";
import { render } from "./terminal/lines.ts";
import { planBlocks } from "./terminal/plan.ts";

const NAMES = ["n1", "n2", "n3"];
const priced = {
  nodePrices: new Map(NAMES.map((name) => [name, 0.1])),
  templatePrices: new Map([["a", 0.1]]),
};
const BUILTIN = { autoscaling: { engine: "Builtin" } };

function planOf(more, spec, pods, hourlyCost?) {
  const start = snapshot({
    nodes: NAMES.map((name) => node(name)),
    pods,
    groups: [group("g", { nodes: NAMES, ...more })],
  });
  const groups = [{ metadata: { name: "g" }, spec, status: { replicas: 3, hourlyCost } }];
  const plan = reportPlan({ snapshot: start }, { groups, leftOut: [], priceWarnings: [] });
  return { plan, text: render(planBlocks(plan, new Excerpt(false)), false) };
}

test("a smaller fixed size removes the emptiest nodes", () => {
  const fixed = { ...priced, minSize: 1, maxSize: 1, cannotGrow: "fixed", cannotShrink: "fixed" };
  const { plan, text } = planOf(fixed, { replicas: 1 }, [pod("web", { on: "n1" })], "0.3");
  expect(plan.steps.flatMap(({ remove }) => remove.map((one) => one.node))).toEqual(["n2", "n3"]);
  expect(plan.hourlyCost).toEqual({ now: 0.3, planned: 0.1 });
  expect(text).toContain("save $146 a month (67%), in 1 step that moves no pod");
});

test("without prices it shows the steps, and no money", () => {
  const { plan, text } = planOf({}, BUILTIN, [pod("web", { on: "n1" })]);
  expect(plan).toMatchObject({
    hourlyCost: { now: undefined, planned: undefined },
    nodes: { now: 3, planned: 1 },
  });
  expect(text).not.toContain("$");
});

test("growth takes the cheapest of a group's types that holds the pod", () => {
  const sizes = [2, 8, 16];
  const templates = sizes.map((cpu) => ({
    ...template({ has: { cpu: `${cpu}` }, labels: { "node.kubernetes.io/instance-type": `t${cpu}` } }),
    placement: `a/t${cpu}`,
  }));
  const templatePrices = new Map(sizes.map((cpu) => [`a/t${cpu}`, cpu / 20]));
  const busy = NAMES.map((on) => pod(on, { on, cpu: "2" }));
  const typed = { ...priced, templates, templatePrices, choosesZone: true, maxSize: 4 };
  const { plan } = planOf(typed, BUILTIN, [...busy, pod("large", { cpu: "6" })], "0.3");
  expect(plan).toMatchObject({
    steps: [{ launch: [{ group: "g", zone: "a", instanceType: "t8" }], hourlySaving: -0.4 }],
    hourlyCost: { planned: 0.7 },
    pendingPods: { now: 1, planned: 0 },
  });
});

test("blockers are gathered by workload, dearest first, and a node that is well used is none", () => {
  const kept = (name, on) => {
    const one = pod(name, { on, app: "db", cpu: "100m" });
    return { ...one, metadata: { ...one.metadata, annotations: { "karpenter.sh/do-not-disrupt": "true" } } };
  };
  const pods = [kept("db-1", "n1"), kept("db-2", "n2"), pod("busy", { on: "n3", cpu: "1500m" })];
  const { plan, text } = planOf(priced, BUILTIN, pods, "0.3");
  expect(plan.blocked).toMatchObject([{ nodes: ["n1", "n2"], hourlyCost: 0.2 }]);
  expect(text).toMatch(/\$0.200\/h {2}A pod of default\/db is annotated .*\n +n1, n2: 9\d% unrequested/);
});

test("no pod moves to a node that is about to go, and such removals are one step", () => {
  const pods = NAMES.map((on, index) => pod(on, { on, cpu: `${200 * (index + 1)}m` }));
  const { plan } = planOf({ ...priced, drainSlots: 1 }, BUILTIN, pods, "0.3");
  expect(plan.steps.map(({ podsMoved }) => podsMoved)).toEqual([2]);
  expect(plan.plannedRange).toBeUndefined();
});

/** One dear node and one cheap one, either of which holds both pods. */
function dearAndCheap(dear) {
  const priceOf = (name, price) => ({
    nodes: [name],
    nodePrices: new Map([[name, price]]),
    templatePrices: new Map([["a", price]]),
  });
  const start = snapshot({
    nodes: ["spot", "dear"].map((name) => node(name)),
    pods: [pod("a", { on: "spot", cpu: "100m" }), pod("b", { on: "dear", cpu: "400m" })],
    groups: [
      group("a-spot", { ...priceOf("spot", 0.03), ...dear, minSize: 0 }),
      group("od", { ...priceOf("dear", 0.1), ...dear }),
    ],
  });
  const groups = start.groups.map(({ name, nodePrices }) => ({
    metadata: { name },
    spec: BUILTIN,
    status: { replicas: 1, hourlyCost: String([...nodePrices.values()][0]) },
  }));
  return reportPlan({ snapshot: start }, { groups, leftOut: [], priceWarnings: [] });
}

test("scale-down takes the dear node, though the cheap one is emptier", () => {
  expect(dearAndCheap({}).hourlyCost).toEqual({ now: 0.13, planned: 0.03 });
});

test("a minimum that keeps a consolidation from a saving is a blocker", () => {
  expect(dearAndCheap({ consolidates: true, minSize: 1 }).blocked).toMatchObject([
    { nodes: ["dear"], why: "the group od needs it for its minimum size of 1" },
  ]);
});
