import { expect, test } from "vitest";
import { viewCluster } from "../../src/cluster/snapshot.ts";
import { BUDGETS } from "../../src/kube/resources.ts";
import { parseOverrides } from "../../src/providers/price-overrides.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { CONTROLLER, waitFor } from "../support/sandbox.ts";
import { budget, deployment, nodeGroup, useWorld } from "../support/world.ts";

const world = await useWorld();
const AUTO = { autoscaling: { minSize: 2, maxSize: 5 } };

const costs = (group, hourlyCost) =>
  world.until(async () => expect((await group.status()).hourlyCost).toBe(hourlyCost) ?? true);

test("an AWS group's prices reach its status and the planner, with the user's discount on top", async () => {
  const group = world.group("priced");
  await group.create({ size: 2, instanceType: "r5.xlarge" }, AUTO);
  await group.settled(2);
  await costs(group, "0.504");
  await world.step();
  const { cache, records } = world.term;
  const [planned] = viewCluster(cache, records.list(), world.clock.now()).snapshot.groups;
  expect(new Set(planned.templatePrices.values())).toEqual(new Set([0.252]));
  expect([...planned.nodePrices.values()]).toEqual([0.252, 0.252]);

  await world.restartController({ prices: parseOverrides("discounts: {r5.*: 25%}") });
  await costs(group, "0.378");
});

test("a group scales and is Ready while its prices are denied, and is priced once they are allowed", async () => {
  const Statement = [
    { Effect: "Allow", Action: "*", Resource: "*" },
    { Effect: "Deny", Action: "pricing:*", Resource: "*" },
  ];
  world.aws.settings.policies[CONTROLLER] = [{ Statement }];
  const group = world.group("denied");
  await group.create({ size: 0 }, AUTO);
  await group.settled(2);
  await group.condition("Ready", "True");
  await world.term.prices.settled();
  expect(await group.status()).not.toHaveProperty("hourlyCost");
  expect(world.logLines.filter((line) => line.includes("pricing:GetProducts"))).toHaveLength(1);

  world.aws.settings.policies = {};
  await world.clock.advance(10 * MINUTE);
  await costs(group, "0.192");
});

test("a GCP group costs its cores and memory", async () => {
  await world.apply(gcpGroup("vms", { replicas: 1 }, { provisioningModel: "Standard" }));
  // 2 × 0.02181159 + 8 × 0.00292353
  await costs(world.group("vms"), "0.067011");
});

test("a group that nodetide does not size has its cost too", async () => {
  const group = world.group("tagged");
  await group.create({ size: 2 }, { aws: { additionalTags: { team: "a" } } });
  await costs(group, "0.192");
});

test("a price service that hangs delays no launch, and makes nothing free", async () => {
  let resolve = () => {};
  const promise = new Promise<void>((answer) => {
    resolve = answer;
  });
  world.aws.settings.beforeCall = ({ action }) => (action.startsWith("pricing:") ? promise : undefined);
  const group = world.group("hanging");
  await group.create({ size: 0 }, { autoscaling: { maxSize: 5 } });
  await group.run(2);
  await group.settled(2);
  expect(await group.status()).not.toHaveProperty("hourlyCost");
  resolve();
  await costs(group, "0.192");
});

test("a minimum and a spare are of the cheapest type, once prices are known", async () => {
  const machineTypes = ["e2-highmem-2", "e2-highcpu-4"];
  await world.restartController({ prices: parseOverrides("prices: {e2-highcpu-4: {spot: 0.001}}") });
  const declare = (more) =>
    world.apply(gcpGroup("cheap", { autoscaling: { maxSize: 3, ...more } }, { machineTypes }));
  const { vmsOf } = watchGcpGroups(world);
  await declare({});
  await costs(world.group("cheap"), "0");
  await declare({ minSize: 1, spareNodes: 2 });
  await world.until(() => vmsOf("cheap").length === 2);
  await costs(world.group("cheap"), "0.002");
});

test("plan -f counts on startBeforeEvict and a fixed size, and takes --prices, with no controller", async () => {
  world.stopController();
  await world.addGroup("solo", { size: 2, zones: ["us-east-1a"] });
  await world.createGroup("fixed", { size: 0 });
  for (const app of ["one", "two"]) {
    await world.apply(deployment(app, { cpu: "500m" }), budget(app, { minAvailable: 1 }));
    await world.readyPods(app, 1);
  }
  await waitFor(async () =>
    (await world.kube.list(BUDGETS)).every(({ status }) => status.currentHealthy === 1),
  );
  const disruption = { startBeforeEvict: true };
  const items = [
    nodeGroup("solo", { aws: { autoScalingGroup: "solo" }, autoscaling: { maxSize: 2 }, disruption }),
    nodeGroup("fixed", { aws: { autoScalingGroup: "fixed" }, replicas: 1 }),
  ];
  const prices = world.workspace.write("prices.yaml", "prices: {m5.large: 1}");
  const input = JSON.stringify({ items });
  const { stdout } = await world.nodetide(["plan", "-f", "-", "--prices", prices, "-o", "json"], { input });
  expect(JSON.parse(stdout)).toMatchObject({ hourlyCost: { now: 2, planned: 1 }, ownPrices: true });
  expect(JSON.parse(stdout).groups[0]).toMatchObject({ name: "fixed", nodes: { now: 0, planned: 1 } });
});

test("a consolidation leaves room for the reserve of a GCP type that has had no node", async () => {
  await world.apply(gcpGroup("untried", { replicas: 1 }, { machineTypes: ["e2-highmem-8"] }));
  // It fits the 7,782 MiB of an e2-standard-2, and not what the kubelet leaves of them.
  await world.apply(deployment("tight", { memory: "7500Mi" }));
  await world.until(async () => (await world.group("untried").status()).ready === 1);
  await world.readyPods("tight", 1);
  const machineTypes = ["e2-standard-2", "e2-standard-4", "e2-highmem-8"];
  const autoscaling = { maxSize: 3, scaleDownAfter: "1s", consolidation: "Replace" };
  await world.apply(gcpGroup("untried", { autoscaling }, { machineTypes }));
  const { consolidation } = await world.until(
    async () => (await world.group("untried").status()).ledger.removals[0] ?? false,
  );
  expect(consolidation.launch).toMatchObject([{ zone: expect.stringContaining("e2-standard-4") }]);
});
