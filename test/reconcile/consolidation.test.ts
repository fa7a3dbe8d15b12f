import { expect, test } from "vitest";
import { LABELS, TAINTS } from "../../src/api/marks.ts";
import { viewCluster } from "../../src/cluster/snapshot.ts";
import { BUDGETS, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { DO_NOT_DISRUPT } from "../../src/planner/annotations.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { budget, deployment, useWorld } from "../support/world.ts";

const world = await useWorld();
const { aws, kube } = world;
const PACE = { every: 10 * SECOND, timeoutMs: 80_000 };
const zones = ["us-east-1a"];
const autoscaling = { minSize: 0, maxSize: 5, scaleDownAfter: "2m", consolidation: "Replace" };
const removalsOf = async (group) => (await group.status()).ledger.removals;

/** `size` busy m5.large nodes, and an empty group that is cheaper. */
async function start(name, size, options) {
  const [dear, cheap] = [world.group(`${name}-dear`), world.group(`${name}-cheap`)];
  await dear.create({ size, zones }, { autoscaling });
  await dear.settled(size);
  await world.apply(deployment(name, { replicas: size, cpu: "1100m" }));
  await world.readyPods(name, size);
  await cheap.create({ size: 0, zones, ...options }, { autoscaling });
  return { dear, cheap };
}

test("three nodes become one of another group, launch first, and a crash at every step changes nothing", async () => {
  const { dear, cheap } = await start("fewer", 3, { instanceType: "c5.xlarge" });
  await world.runFor(MINUTE);
  expect(await removalsOf(dear)).toEqual([]);

  let before = "";
  await world.until(async () => {
    const removals = await removalsOf(dear);
    const draining = removals.filter(({ state }) => state === "Draining");
    const now = JSON.stringify([removals.map(({ state }) => state), (await cheap.status()).ledger.target]);
    // Thrown here, a failure would only be retried.
    const nodes = draining.map(({ id }) => world.host.find(id)?.spec.nodeName);
    const busy = (await kube.list(PODS)).filter(({ spec }) => spec.nodeName && nodes.includes(spec.nodeName));
    expect.soft(busy.length).toBeLessThanOrEqual((await cheap.status()).ready);
    if (now !== before) {
      await dear.events("Consolidating");
      await world.restartController();
    }
    before = now;
    return dear.instances().length === 0;
  }, PACE);
  await world.runFor(6 * MINUTE, 2 * MINUTE);
  const [node] = await cheap.nodes();
  expect((await world.readyPods("fewer", 3)).map(({ spec }) => spec.nodeName)).toEqual(
    Array(3).fill(node.metadata.name),
  );
  expect(world.awsWrites().filter(({ action }) => /SetDesired/.test(action))).toHaveLength(1);
  expect((await cheap.status()).ledger).not.toHaveProperty("launched");
  expect(await dear.events("Consolidating")).toEqual([
    expect.stringMatching(/saves \$0\.118 of \$0\.288 an hour at list prices/),
  ]);
});

test("a stock-out and a pause each roll it back, and it then returns to Spot", async () => {
  aws.settings.stockOuts = [{ instanceType: "c5.large" }];
  const { dear, cheap } = await start("back", 1, { instanceType: "c5.large", spot: true });
  const [{ metadata: old }] = await dear.nodes();
  await cheap.condition("CanLaunch", "False", undefined, PACE);
  await dear.settled(1);
  aws.settings.stockOuts = [];

  await world.until(async () => (await cheap.status()).ledger.target === 1, { ...PACE, every: MINUTE });
  await kube.patch(NODE_GROUPS, dear.name, { spec: { disruption: { paused: true } } });
  await dear.settled(1);
  await world.until(async () => (await cheap.status()).ledger.target === 0);
  await cheap.settled(0, 0, PACE);
  const { spec } = await kube.get(NODES, old.name);
  expect(spec.taints?.some(({ key }) => key === TAINTS.outdated) || spec.unschedulable).toBeFalsy();
  expect((await world.readyPods("back", 1))[0].spec.nodeName).toBe(old.name);

  await kube.patch(NODE_GROUPS, dear.name, { spec: { disruption: null } });
  await dear.settled(0, 0, { ...PACE, every: 20 * SECOND });
  const [pod] = await world.readyPods("back", 1);
  expect((await kube.get(NODES, pod.spec.nodeName)).metadata.labels[LABELS.nodeGroup]).toBe(cheap.name);
});

test("pods that fit only one way are steered there, and their nodes then stay", async () => {
  const [dear, cheap] = [world.group("tight-dear"), world.group("tight-cheap")];
  await dear.create({ size: 1, zones, instanceType: "m5.2xlarge" }, { autoscaling });
  await dear.settled(1);
  await world.apply(
    deployment("pair", { replicas: 2, cpu: "1900m" }),
    deployment("trio", { replicas: 3, cpu: "1300m" }),
  );
  await Promise.all([world.readyPods("pair", 2), world.readyPods("trio", 3)]);
  await cheap.create({ size: 0, zones, instanceType: "c5.xlarge" }, { autoscaling });
  await world.until(async () => (await removalsOf(dear))[0]?.state === "Draining", PACE);
  // The wait for each pod's successor follows the clock, and the scheduler does not.
  await world.until(async () => (await removalsOf(dear))[0]?.state !== "Draining", { ...PACE, every: 0 });
  await world.until(async () => Object.keys((await cheap.status()).ledger.filled).length === 2, PACE);
  await cheap.openNodes(2);

  const nodesOf = async (app, count) =>
    new Set((await world.readyPods(app, count)).map(({ spec }) => spec.nodeName));
  expect([(await nodesOf("pair", 2)).size, (await nodesOf("trio", 3)).size]).toEqual([1, 1]);
  expect(await cheap.events("ScaleUp")).toEqual([expect.stringContaining("from 0 to 2")]);
  const filled = () =>
    viewCluster(world.term.cache, world.term.records.list(), world.clock.now()).snapshot.filled;
  expect(filled().size).toBe(2);
  await world.apply(deployment("trio", { replicas: 2, cpu: "1300m" }));
  await world.until(() => filled().size === 1);
});

test("a lower priority, a closed window, an annotation and a budget each keep a node", async () => {
  const { dear, cheap } = await start("kept", 1, { instanceType: "c5.large", spot: true });
  const [{ metadata }] = await world.readyPods("kept", 1);
  const annotate = (value) =>
    kube.patch(PODS, metadata, { metadata: { annotations: { [DO_NOT_DISRUPT]: value } } });
  const edit = (spec) => kube.patch(NODE_GROUPS, dear.name, { spec });
  const month = ((new Date(world.clock.now()).getUTCMonth() + 6) % 12) + 1;
  async function expectKept() {
    await world.runFor(4 * MINUTE, MINUTE);
    expect([await dear.events("Consolidating"), (await cheap.status()).ledger.target]).toEqual([[], 0]);
  }

  await edit({ autoscaling: { priority: 1 } });
  await expectKept();
  const windows = [{ start: `0 9 1 ${month} *`, end: `0 10 1 ${month} *`, timeZone: "UTC" }];
  await edit({ autoscaling: { priority: 0 }, disruption: { windows } });
  await expectKept();
  await annotate("true");
  await edit({ disruption: null });
  await expectKept();
  await world.apply(budget("kept", { maxUnavailable: 0 }));
  await annotate(null);
  await expectKept();
  await kube.delete(BUDGETS, { name: "kept", namespace: "default" });
  await world.until(async () => (await cheap.status()).ledger.target === 1, { ...PACE, every: MINUTE });
});

test("nothing moves while a Spot price wobbles across the least saving, until it has moved far", async () => {
  aws.settings.spotPriceFactor = 2.7;
  const { dear, cheap } = await start("wobble", 1, { spot: true });
  async function priceSpotAt(factor) {
    aws.settings.spotPriceFactor = factor;
    const share = async () => (await cheap.status()).prices.launch[zones[0]] / 0.096;
    await world.until(async () => Math.abs((await share()) - 0.36 * factor) < 0.001, { every: 11 * MINUTE });
  }
  for (const factor of [2.7, 2.2, 2.9, 2]) {
    await priceSpotAt(factor);
    await world.runFor(3 * MINUTE, MINUTE);
  }
  expect(await dear.events("Consolidating")).toEqual([]);
  await priceSpotAt(1);
  await world.until(async () => (await dear.events("Consolidating")).length > 0, { every: MINUTE });
});
