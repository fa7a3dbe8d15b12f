import { describe, expect, test } from "vitest";
import { DO_NOT_DISRUPT } from "./annotations.ts";
import { planConsolidation } from "./consolidation.ts";
import { forecast } from "./forecast.ts";
import { hourlyCostOf } from "./forecast-outcomes.ts";
import { planScaleUp } from "./scale-up.ts";
import { groupOf, play, TYPES, VARIANTS, workloadsOf } from "./testing/cost-workload.ts";
import { avoids, budget, nodeFrom, pods, snapshot, spreads } from "./testing/objects.ts";

const typed = (name, more = {}, zones = ["a"]) =>
  groupOf(
    TYPES.find((type) => type.name === name),
    zones,
    more,
  );
const priced = (group, price, name = group.name) => ({
  ...group,
  name,
  templatePrices: new Map([["a", price]]),
});
const ONE_GIB = { memory: "1Gi" };

/** The first group has `count` nodes, each with `each` pods. */
function cluster([own, ...others], count, each, options = {}) {
  const nodes = Array.from({ length: count }, (_, at) =>
    nodeFrom(`n${at}`, own.templates[at % own.templates.length]),
  );
  const names = nodes.map(({ metadata }) => metadata.name);
  const nodePrices = new Map(names.map((name) => [name, own.templatePrices.get("a")]));
  return snapshot({
    nodes,
    pods: names.flatMap((on) => pods(each, { on, cpu: "1", wants: ONE_GIB, ...options })),
    groups: [{ nodePrices, ...own, nodes: names, size: count }, ...others],
  });
}
const launches = (from) => planConsolidation(from).command?.launch.map(({ group }) => group);

describe("scale-up", () => {
  const grown = (groups, waiting) =>
    planScaleUp(snapshot({ groups, pods: waiting })).grow.map(({ group, count }) => `${count} ${group}`);
  const all = TYPES.map((type) => groupOf(type));
  const large = typed("m5.large");

  test("picks the shape that the pods have", () => {
    expect(grown(all, pods(15, { cpu: "1", wants: ONE_GIB }))).toEqual(["1 c5.4xlarge"]);
    expect(grown(all, pods(3, { cpu: "1", wants: { memory: "9Gi" } }))).toEqual(["1 r5.xlarge"]);
  });

  test("picks the cheaper of two like groups, unless the other has priority or a warm machine", () => {
    const spot = priced(large, 0.04, "spot");
    expect(grown([large, spot], pods(1))).toEqual(["1 spot"]);
    expect(grown([{ ...large, priority: 1 }, spot], pods(1))).toEqual(["1 m5.large"]);
    expect(grown([{ ...large, warm: 1 }, spot], pods(2, { cpu: "1" }))).toEqual(["1 m5.large", "1 spot"]);
  });

  test("never takes an unknown price for free, and still uses such a group", () => {
    const unknown = { ...large, name: "a-unknown", templatePrices: undefined };
    expect(grown([unknown, { ...large, maxSize: 2 }], pods(3, { cpu: "1" }))).toEqual([
      "1 a-unknown",
      "2 m5.large",
    ]);
    expect(grown([unknown, large], pods(1))).toEqual(["1 m5.large"]);
  });

  test("fills machines with pods that spread over zones", () => {
    const zonal = typed("m5.xlarge", {}, ["a", "b", "c"]);
    expect(grown([zonal], pods(21, { spec: spreads("web"), wants: ONE_GIB }))).toEqual(["3 m5.xlarge"]);
  });

  test("asks for nothing more when the machines have joined and the pods are still to be bound", () => {
    const waiting = workloadsOf(1).flatMap(({ name, cpu, memory, replicas }) =>
      pods(replicas[0], { app: name, cpu: `${cpu}m`, wants: { memory: `${memory}Mi` } }),
    );
    const { grow } = planScaleUp(snapshot({ groups: all, pods: waiting }));
    const nodes = grow.flatMap(({ group, zones }) =>
      zones.map((_, at) => nodeFrom(`${group}-${at}`, typed(group).templates[0])),
    );
    expect(planScaleUp(snapshot({ groups: all, nodes, pods: waiting })).grow).toEqual([]);
  });

  test("keeps pods that avoid each other apart", () => {
    expect(grown(all, pods(3, { spec: avoids("web") }))).toEqual(["3 c5.large"]);
  });
});

describe("consolidation", () => {
  test("replaces several with fewer, large with small, and a wrong shape with a right one", () => {
    expect(planConsolidation(cluster([typed("m5.large"), typed("m5.xlarge")], 3, 1)).command).toMatchObject({
      remove: ["n0", "n1", "n2"],
      launch: [{ group: "m5.xlarge", zone: "a" }],
      saving: expect.closeTo(0.096),
      moved: 3,
    });
    expect(launches(cluster([typed("m5.4xlarge"), typed("m5.large")], 1, 1))).toEqual(["m5.large"]);
    expect(launches(cluster([typed("r5.xlarge"), typed("c5.xlarge")], 1, 3))).toEqual(["c5.xlarge"]);
  });

  const [big, small] = [typed("m5.4xlarge"), typed("m5.large")];
  test.each([
    ["the other group says Remove", [big, { ...small, consolidates: false }]],
    ["its own group says Remove", [{ ...big, consolidates: false }, small]],
    ["the other has a lower priority", [big, { ...small, priority: -1 }]],
    ["the other backs off", [big, { ...small, cannotGrow: "a stock-out" }]],
    ["the other is at its maximum", [big, { ...small, maxSize: 0 }]],
    ["the other has no price", [big, { ...small, templatePrices: undefined }]],
    ["it would save under 5%", [big, priced(small, 0.74)]],
  ])("does nothing where %s", (_, groups) => {
    expect(launches(cluster(groups, 1, 1))).toBeUndefined();
  });

  test.each([
    [/minimum size of 1/, { minSize: 1 }],
    [/no window is open/, { whyNoDrains: "no window is open" }],
    [/price is not known/, { nodePrices: undefined }],
    [/do-not-disrupt/, {}, { metadata: { annotations: { [DO_NOT_DISRUPT]: "true" } } }],
    [/budget/, {}, {}, { budgets: [budget("web", 0)] }],
  ])("says what blocks it: %s", (why, own, options = {}, more = {}) => {
    const { command, blocked } = planConsolidation({
      ...cluster([{ ...big, ...own }, small], 1, 1, options),
      ...more,
    });
    expect([command, blocked.get("n0")]).toEqual([undefined, expect.stringMatching(why)]);
  });

  test.each([
    ["an estimate", "1930m", 9900, 9600],
    ["the whole machine", "2", 9100, 8900],
  ])("leaves a margin on a type that has had no node, whose room is %s", (_, cpu, tight, loose) => {
    const templates = [{ ...small.templates[0], allocatable: { cpu, memory: "10000Mi", pods: "29" } }];
    const launchesFor = (mib, estimated) =>
      launches(cluster([big, { ...small, templates, estimated }], 1, 1, { wants: { memory: `${mib}Mi` } }));
    expect(launchesFor(tight, undefined)).toEqual(["m5.large"]);
    expect(launchesFor(tight, new Set(["a"]))).toBeUndefined();
    expect(launchesFor(loose, new Set(["a"]))).toEqual(["m5.large"]);
  });

  test("keeps spare room, and pods that avoid each other apart", () => {
    expect(launches(cluster([{ ...big, spareNodes: 1 }, small], 2, 1))).toBeUndefined();
    const groups = [small, typed("m5.xlarge")];
    expect(launches(cluster(groups, 3, 1, { spec: avoids("web") }))).toBeUndefined();
  });

  test("leaves alone the nodes that it has just filled", () => {
    const wrong = cluster([typed("r5.xlarge"), typed("c5.xlarge")], 1, 3, { cpu: "1100m" });
    const { command, blocked } = planConsolidation({ ...wrong, filled: new Set(["n0"]) });
    expect([command, blocked.get("n0")]).toEqual([undefined, expect.stringMatching(/just been moved/)]);
  });

  test("replaces many nodes in one command, whatever the order of the snapshot", () => {
    const many = cluster([typed("m5.4xlarge", {}, ["a", "b", "c"]), typed("c5.4xlarge")], 24, 5);
    const { command } = planConsolidation(many);
    expect(command.cost - command.saving + (24 - command.remove.length) * 0.768).toBeLessThanOrEqual(
      8 * 0.768,
    );
    expect(
      planConsolidation({ ...many, pods: many.pods.toReversed(), nodes: many.nodes.toReversed() }).command,
    ).toEqual(command);
  });

  test("moves every pod of a small cluster to a slightly better shape", () => {
    expect(launches(cluster([typed("m5.xlarge"), typed("c5.xlarge")], 4, 3))).toHaveLength(4);
  });

  test("returns to Spot, and stays while Spot prices wobble", () => {
    expect(launches(cluster([small, priced(small, 0.04, "spot")], 1, 1))).toEqual(["spot"]);
    const spot = { ...priced(small, 0.048), hasSpot: true };
    expect(launches(cluster([spot, priced(small, 0.033, "other")], 1, 1))).toBeUndefined();
    expect(launches(cluster([spot, priced(small, 0.02, "other")], 1, 1))).toEqual(["other"]);
    expect(launches(cluster([{ ...priced(big, 0.06), hasSpot: true }, priced(small, 0.05)], 1, 1))).toEqual([
      "m5.large",
    ]);
  });
});

test("a forecast runs every pod near the bound, its savings add up, and it then stays still", () => {
  const phases = play(
    workloadsOf(3, { ...VARIANTS.standard, deployments: 8 }),
    TYPES.map((type) => groupOf(type, ["a", "b", "c"])),
    1,
  );
  let cost = 0;
  for (const { steps, snapshot: steady, bound } of phases) {
    cost -= steps.reduce((sum, { saving }) => sum + saving, 0);
    expect(hourlyCostOf(steady)).toBeCloseTo(cost);
    expect(cost / bound).toBeGreaterThanOrEqual(1 - 1e-9);
    expect(cost / bound).toBeLessThan(1.25);
    expect(steady.pods.filter(({ spec }) => !spec.nodeName)).toEqual([]);
  }
  expect(forecast(phases[2].snapshot).steps).toEqual([]);
}, 60_000);
