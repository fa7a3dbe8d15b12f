import { expect, test } from "vitest";
import { viewCluster } from "../../src/cluster/snapshot.ts";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { planScaleDown } from "../../src/planner/scale-down.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { deployment, nodeGroup, useWorld } from "../support/world.ts";

const world = await useWorld();
const { apply, until, clock, gcp } = world;
const { insertsOf, isSettled, vmsOf } = watchGcpGroups(world);

const settled = (group, size, former = [], every = 10 * SECOND) =>
  until(() => isSettled(group, size, former), { every });

test("a schedule grows its group at its start, says so, and lets it shrink after its end", async () => {
  // India is five and a half hours ahead of UTC all year.
  const cronIn = (minutes) => {
    const time = new Date(clock.now() + (minutes + 330) * MINUTE);
    return `${time.getUTCMinutes()} ${time.getUTCHours()} * * *`;
  };
  const times = { start: cronIn(5), end: cronIn(25), timeZone: "Asia/Kolkata" };
  const withSchedule = (schedule) =>
    gcpGroup("office", { autoscaling: { maxSize: 2, scaleDownAfter: "1s", schedules: [schedule] } });
  await expect(apply(withSchedule(times))).rejects.toThrow(/schedules\[0\].*set minSize, spareNodes or both/);
  await expect(apply(withSchedule({ ...times, minSize: 1, timeZone: "Asia/Nowhere" }))).rejects.toThrow(
    /schedules\[0\]\.timeZone/,
  );
  await apply(withSchedule({ ...times, minSize: 5 }));
  const office = world.group("office");
  await office.condition("SchedulesValid", "True", "Inactive");
  expect((await office.status()).targetSize).toBe(0);

  await clock.advance(5 * MINUTE);
  await settled("office", 2);
  const { cache, records } = world.term;
  const { nodes } = planScaleDown(viewCluster(cache, records.list(), clock.now()).snapshot, new Map());
  expect([...nodes.values()][0].why).toMatch(/minimum size of 2, from schedules\[0\] until .* Asia\/Kolkata/);

  await clock.advance(20 * MINUTE);
  await settled("office", 0);
});

const [SMALL, LARGE, LARGER] = ["e2-standard-2", "e2-standard-8", "e2-highmem-8"];
const typesOf = (group) =>
  vmsOf(group)
    .map(({ machineType }) => machineType.split("/").at(-1))
    .sort();
const typed = (name, machineTypes, spec: object = { autoscaling: { maxSize: 4 } }) =>
  gcpGroup(name, spec, { machineTypes });
const pods = (name, replicas, cpu) => deployment(name, { replicas, cpu });

test("each launch has a type that suits, a lost VM's successor keeps it, and an unlisted type is outdated", async () => {
  await apply(typed("mixed", [LARGE, SMALL]), pods("small", 1, "1500m"));
  await settled("mixed", 1);
  expect(typesOf("mixed")).toEqual([SMALL]);
  await world.readyPods("small", 1);
  await apply(pods("large", 1, "6"));
  await settled("mixed", 2);
  await world.readyPods("large", 1);
  expect(typesOf("mixed")).toEqual([SMALL, LARGE]);
  expect(insertsOf("mixed")).toHaveLength(2);
  const mixed = world.group("mixed");
  expect((await mixed.status()).outdated).toBe(0);
  const { cache, records } = world.term;
  const [{ templatePrices }] = viewCluster(cache, records.list(), clock.now()).snapshot.groups;
  const priceOf = (type) => templatePrices.get(`us-central1-a/${type}`);
  expect(priceOf(LARGE) / priceOf(SMALL)).toBeCloseTo(4);

  const { id, name } = vmsOf("mixed").find(({ machineType }) => machineType.endsWith(LARGE));
  // Only its Node tells the size of a VM that is gone.
  world.host.deleteNodeAfterSeconds = undefined;
  gcp.interrupt(id, "preempt");
  await settled("mixed", 2, [name], 30 * SECOND);
  expect(typesOf("mixed")).toEqual([SMALL, LARGE]);
  expect(insertsOf("mixed")).toHaveLength(3);

  await apply(typed("mixed", [LARGE, "e2-nonesuch-2"]));
  const { message } = await mixed.condition("Ready", "False", "NoMachineType");
  expect(message).toContain(`e2-nonesuch-2. Correct spec.gcp.machineTypes. New VMs are ${LARGE}.`);
  expect((await mixed.status()).outdated).toBe(1);
  await apply(pods("another", 1, "7"));
  await settled("mixed", 3);
});

test("a stock-out falls back to another zone, and then to a type that is no smaller", async () => {
  gcp.settings.stockOuts = [{ machineType: LARGE }, { machineType: LARGER, zone: "us-central1-a" }];
  await apply(typed("short", [SMALL, LARGE, LARGER]), pods("large", 1, "6"));
  await settled("short", 1);
  expect(typesOf("short")).toEqual([LARGER]);
  expect(await world.group("short").events("ScaleUp")).toHaveLength(1);
  expect(vmsOf("short")[0].zone).toMatch(/us-central1-b$/);
});

test("when only smaller types are left, one is launched only for a pod that it can hold", async () => {
  gcp.settings.stockOuts = [{ machineType: LARGE }];
  await apply(typed("scarce", [SMALL, LARGE]), pods("large", 1, "6"), pods("small", 1, "1500m"));
  await settled("scarce", 1);
  await world.runFor(3 * MINUTE, 20 * SECOND);
  expect(typesOf("scarce")).toEqual([SMALL]);
  gcp.settings.stockOuts = [];
  await until(() => typesOf("scarce").includes(LARGE), { every: MINUTE });
});

test("plan forecasts, with no controller and no write, the cost that the controller then reaches", async () => {
  world.stopController();
  const tags = { "k8s.io/cluster-autoscaler/enabled": "true" };
  const [kept] = await world.addGroup("shop", { size: 3, min: 0, max: 5, instanceType: "m5.xlarge", tags });
  const annotations = { "karpenter.sh/do-not-disrupt": "true" };
  await apply(deployment("ledger", { cpu: "500m", nodeName: kept.name, annotations }));
  await world.readyPods("ledger", 1);
  const since = world.aws.calls.length;
  const discovery = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled";
  const { code, stdout, stderr } = await world.nodetide(["plan", discovery, "-o", "json"]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const plan = JSON.parse(stdout);
  expect(plan).toMatchObject({
    hourlyCost: { now: 0.576, planned: 0.192 },
    steps: [{ hourlySaving: 0.384, podsMoved: 0, launch: [] }],
    blocked: [{ nodes: [kept.name], hourlyCost: 0.192, why: expect.stringContaining("do-not-disrupt") }],
  });
  expect(world.awsWrites(since)).toEqual([]);
  expect(await world.kube.list(NODE_GROUPS)).toEqual([]);

  await world.restartController();
  await apply(
    nodeGroup("shop", {
      aws: { autoScalingGroup: "shop" },
      autoscaling: { maxSize: 5, scaleDownAfter: "1s" },
    }),
  );
  const reached = async () =>
    Number((await world.group("shop").status()).hourlyCost) === plan.hourlyCost.planned;
  await until(reached, { every: 10 * SECOND });
});
