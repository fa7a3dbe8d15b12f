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
  expect(text).toContain("save $146 a month (67%), in 1 step that moves 0 pods");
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
