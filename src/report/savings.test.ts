import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { storedInventory } from "../inventory/inventory.ts";
import { meta, NOW } from "../planner/testing/objects.ts";
import { registerGauges } from "./gauges.ts";
import { buildReport } from "./report.ts";
import { Excerpt } from "./terminal/excerpt.ts";
import { render } from "./terminal/lines.ts";
import { statusBlocks } from "./terminal/status.ts";

const noNodes = { nodesOfMachine: () => [], nodesOfGroup: () => [] };
const prices = {
  offerings: { "m5.large/a/on-demand": 0.096 },
  launch: {},
  defaults: { lifecycle: "on-demand" },
};
const labels = { "topology.kubernetes.io/zone": "a", "node.kubernetes.io/instance-type": "c5.large" };

function reportOf(removalsByGroup) {
  const groups = Object.entries(removalsByGroup).map(([name, removals]) => {
    const machines = removals.map(({ id }) => ({
      id,
      zone: "a",
      state: "running",
      instanceType: "m5.large",
    }));
    const ledger = {
      target: 0,
      removals: removals.map((one) => ({ since: NOW, state: "Verifying", ...one })),
    };
    const status = { ledger, machines, prices, templates: [{ labels }] };
    const group = { metadata: meta(name), spec: { aws: {}, replicas: 0 }, status };
    return { group, machines: storedInventory(group, noNodes, NOW) };
  });
  return buildReport({ now: NOW, groups, ungrouped: [], budgets: [], events: [], warnings: [] });
}

async function gaugeOf(report) {
  const registry = new Registry();
  registerGauges(registry, () => report);
  return (await registry.getSingleMetric("nodetide_hourly_saving_dollars").get()).values.map(
    ({ value }) => value,
  );
}

const command = { id: "c", launch: [{ group: "c5-large", zone: "a" }], saving: 0.107, moved: 3 };

test("a command that spans groups is one saving, in status and in the metrics", async () => {
  const report = reportOf({
    web: [{ id: "i-1", consolidation: command }],
    api: [
      { id: "i-2", consolidation: command },
      { id: "i-3", reason: "Unneeded", state: "Draining" },
      { id: "i-4", reason: "Outdated" },
    ],
    "c5-large": [],
  });
  const text = render(statusBlocks(report, new Excerpt(false)), false);
  expect(text).toContain(
    "launching  saves $0.107/h  moves 3 pods  Replace 1 × m5.large (web), 1 × m5.large (api) with 1 × c5.large",
  );
  expect(text).toMatch(/draining +saves \$0.096\/h +Remove 1 × m5.large \(api\)/);
  expect(await gaugeOf(report)).toEqual([0.107, 0.096]);
});

test("a command that is rolling back saves nothing", async () => {
  const report = reportOf({ web: [{ id: "i-1", consolidation: { ...command, abandoned: { why: "" } } }] });
  expect([report.savings[0].step, await gaugeOf(report)]).toEqual(["rollingBack", [0, 0]]);
});
