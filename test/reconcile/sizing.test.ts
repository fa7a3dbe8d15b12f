import { describe, expect, test } from "vitest";
import { NODES, PODS } from "../../src/kube/resources.ts";
import { HOUR, MINUTE } from "../../src/runtime/time.ts";
import { budget, useWorld } from "../support/world.ts";

const world = await useWorld();
const { aws, kube, autoScaling } = world;
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const auto = (more = {}) => ({ autoscaling: { maxSize: 8, ...more } });
const SLOWLY = { every: MINUTE / 4 };
const PROTECTED = { NewInstancesProtectedFromScaleIn: true };
const ONE_ZONE = ["us-east-1a"];
const TWO_ZONES = ["us-east-1a", "us-east-1b"];
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid).sort();
const terminated = (ids) =>
  world
    .awsWrites()
    .flatMap(({ action, params }) =>
      /Terminate/.test(action) && ids.includes(params.InstanceId) ? params.InstanceId : [],
    );

/** A group at its size, with one pod on each node. */
async function busy(name, options, spec, count = options.size) {
  const group = world.group(name);
  await group.create(options, spec);
  const machines = await group.settled(count);
  await group.run(count);
  return { group, machines, ids: idsOf(machines), pods: await world.readyPods(name, count) };
}

test("grows for pods, and shrinks only after scaleDownAfter", async () => {
  const group = world.group("plain");
  await group.create({ size: 1 }, auto({ minSize: 1 }));
  await group.run(3);
  await group.settled(3);
  await group.run(1);
  await world.runFor(8 * MINUTE, 2 * MINUTE);
  expect(group.inService()).toHaveLength(3);
  await group.settled(1, 0, SLOWLY);
});

test("a scale-down moves no pod to a node that goes next", async () => {
  const group = world.group("once");
  const spec = auto({ minSize: 1, scaleDownAfter: "3m" });
  await group.create({ size: 3, zones: ONE_ZONE }, { ...spec, paused: true });
  const [full, ...thin] = await group.settled(3);
  await group.run(1, { cpu: "1", nodeName: full.nodeName }, "full");
  // Not by `nodeName`, which would bind their successors too.
  for (const [index, { nodeName }] of thin.entries()) {
    const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: [nodeName] }] };
    const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] };
    await group.run(1, { cpu: "100m", spec: { affinity: { nodeAffinity } } }, `thin-${index}`);
    await world.readyPods(`thin-${index}`, 1);
  }
  await group.declare(spec);
  const avoided = async () => (await group.nodes()).filter(({ spec }) => spec.taints).length;
  await world.runFor(MINUTE);
  expect(await avoided()).toBe(0);
  await world.until(async () => (await avoided()) === 2, SLOWLY);
  expect((await group.nodes()).filter(({ spec }) => spec.unschedulable)).toEqual([]);

  const created = new Set();
  await world.until(async () => {
    for (const { metadata } of await kube.list(PODS)) created.add(metadata.uid);
    return group.instances().length === 1;
  }, SLOWLY);
  expect([idsOf(group.instances()), created.size]).toEqual([[full.id], 5]);
});

test("a node with a young system pod that has a budget is drained, and the drain is not rolled back", async () => {
  const group = world.group("system");
  await group.create({ size: 2, zones: ONE_ZONE }, auto({ minSize: 1, scaleDownAfter: "1m" }));
  await group.settled(2);
  const apart = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  const spec = {
    topologySpreadConstraints: [{ ...apart, labelSelector: { matchLabels: { app: group.name } } }],
  };
  await group.run(4, { cpu: "10m", namespace: "kube-system", spec });
  await world.apply(budget(group.name, { maxUnavailable: 2 }, "kube-system"));
  await world.readyPods(group.name, 4);
  await group.settled(1, 0, SLOWLY);
  expect(await group.events("DrainRolledBack")).toEqual([]);
  await group.run(0, { namespace: "kube-system" });
});

describe("capacity units", () => {
  test("replicas counts machines in a group whose machines weigh 4", async () => {
    const options = { size: 16, max: 40, weights: { "m5.large": 4 } };
    const { group, ids } = await busy("fours", options, { replicas: 4 }, 4);
    await world.runFor(MINUTE);
    expect([await group.desired(), idsOf(group.inService())]).toEqual([16, ids]);
    expect(await group.status()).toMatchObject({ replicas: 4, targetSize: 4 });

    await group.declare({ replicas: 6 });
    await group.settled(6);
    expect(await group.desired()).toBe(24);
    await group.declare({ replicas: 4 });
    await group.settled(4);
    expect(await group.desired()).toBe(16);
    await group.condition("SoleSizer", "True");
    await group.declare({ replicas: 11 });
    expect((await group.condition("Sized", "False")).message).toContain(
      "0 to 10 machines (0 to 40 capacity units)",
    );
  });

  test("with unequal weights a waiting pod gets a machine, and the group returns to zero", async () => {
    const group = world.group("unequal");
    const weights = { "m5.xlarge": 2, "m5.large": 1 };
    await group.create({ size: 4, max: 20, weights }, auto());
    await group.settled(2);
    await group.run(3, { cpu: "1800m" });
    await group.run(5, { cpu: "1800m" });
    await group.settled(3);
    await world.readyPods(group.name, 5);
    await world.runFor(MINUTE);
    expect([await group.desired(), (await group.status()).targetSize]).toEqual([6, 3]);

    await group.run(0);
    await group.settled(0, 0, { every: MINUTE });
    expect(await group.desired()).toBe(0);
  });

  test("a group that counts vCPUs is sized in machines", async () => {
    const InstanceRequirements = { VCpuCount: { Min: 2, Max: 4 }, MemoryMiB: { Min: 4096 } };
    const LaunchTemplate = {
      LaunchTemplateSpecification: { LaunchTemplateName: "vcpus", Version: "$Latest" },
      Overrides: [{ InstanceRequirements }],
    };
    const extra = {
      DesiredCapacityType: "vcpu",
      LaunchTemplate: undefined,
      MixedInstancesPolicy: { LaunchTemplate },
    };
    const group = world.group("vcpus");
    await group.create({ size: 0, max: 64, extra }, { replicas: 3 });
    await group.settled(3);
    await group.declare({ replicas: 1 });
    await group.settled(1);
    await world.runFor(MINUTE);
    expect(group.instances()).toHaveLength(1);
  });

  test("the On-Demand base stays, though it is the emptiest", async () => {
    const distribution = { OnDemandBaseCapacity: 1, OnDemandPercentageAboveBaseCapacity: 0 };
    const group = world.group("base");
    await group.create({ size: 3, zones: ONE_ZONE, weights: { "m5.large": 1 }, distribution }, auto());
    const machines = await group.settled(3);
    const spot = machines.find((one) => one.spot);
    await group.run(1, { nodeSelector: { "kubernetes.io/hostname": spot.nodeName } });
    await world.readyPods(group.name, 1);
    const kinds = (left) => left.map((one) => one.spot).sort();
    expect(kinds(await group.settled(2, 0, { every: MINUTE }))).toEqual([false, true]);
    await group.declare({ replicas: 1 });
    expect(kinds(await group.settled(1))).toEqual([false]);
  });
});

describe("what AWS does by itself", () => {
  test("a launch in the next zone, after a failure in the first, is kept", async () => {
    const { group, ids } = await busy("next-zone", { size: 2, zones: TWO_ZONES }, auto());
    Object.assign(aws.settings, { stockOuts: [{ zone: "us-east-1a" }], nextZoneSeconds: 16 });
    await group.run(3);
    await group.settled(3);
    await world.runFor(2 * MINUTE);
    expect([idsOf(group.inService()), terminated(ids)]).toEqual([expect.arrayContaining(ids), []]);
    expect((await group.status()).targetSize).toBe(3);
    await world.readyPods(group.name, 3);
  });

  test("a machine that AWS loses long after the last scale-up is no failed launch", async () => {
    const { group, ids } = await busy("long-after", { size: 0 }, auto({ minSize: 1 }), 1);
    await group.run(2);
    await group.settled(2);
    await world.runFor(HOUR, HOUR / 2);
    aws.settings.reactionSeconds = 8;
    await autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: ids[0],
      ShouldDecrementDesiredCapacity: false,
    });
    await world.until(() => !idsOf(group.instances()).includes(ids[0]));
    await group.settled(2);
    expect(await group.events("LaunchFailed")).toEqual([]);
  });

  const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 };

  test("the replacement of an unhealthy machine is no surplus", async () => {
    const extra = { ...PROTECTED, InstanceMaintenancePolicy: LAUNCH_FIRST, DefaultInstanceWarmup: 120 };
    const { group, ids } = await busy("unhealthy", { size: 2, extra }, { replicas: 2 });
    await autoScaling.setInstanceHealth({ InstanceId: ids[0], HealthStatus: "Unhealthy" });
    const [added] = await world.until(
      () => group.inService().length === 3 && idsOf(group.inService()).filter((id) => !ids.includes(id)),
    );
    expect(idsOf(await group.settled(2, 0, SLOWLY))).toEqual([ids[1], added].sort());
    expect(await group.events("MachineSurplus")).toEqual([]);
  });

  test("nor is what a refresh launches ahead in a protected group with no pool", async () => {
    const { group, ids } = await busy("refreshed", { size: 2, extra: PROTECTED }, { replicas: 2 });
    const Preferences = { ...LAUNCH_FIRST, ScaleInProtectedInstances: "Refresh", InstanceWarmup: 120 };
    await autoScaling.startInstanceRefresh({ AutoScalingGroupName: group.name, Preferences });
    await world.until(() => group.inService().length > 2);
    await group.condition("Sized", "True", "RollingOut");
    await world.until(() => group.instances().every(({ id }) => !ids.includes(id)), SLOWLY);
    expect(await group.events("MachineSurplus")).toEqual([]);
  });

  test("after a launch that evens out the zones, a node of the fullest zone is drained", async () => {
    aws.settings.stockOuts = [{ zone: "us-east-1b" }];
    const { group } = await busy("uneven", { size: 2, zones: TWO_ZONES, extra: PROTECTED }, { replicas: 2 });
    aws.settings.stockOuts = [];
    await world.until(() => group.instances().length === 3);
    expect((await group.settled(2)).map(({ zone }) => zone).sort()).toEqual(TWO_ZONES);
    await world.readyPods(group.name, 2);
  });

  test("machines past MaxInstanceLifetime under protection are replaced, launch first and one at a time", async () => {
    const extra = { ...PROTECTED, MaxInstanceLifetime: 86_400 };
    const { group, ids } = await busy("lifetime", { size: 2, zones: ONE_ZONE, extra }, { replicas: 2 });
    await world.runFor(23 * HOUR, 23 * HOUR);
    expect(idsOf(group.instances())).toEqual(ids);
    await world.clock.advance(HOUR);
    await world.until(async () => {
      const open = (await group.nodes()).filter(({ spec }) => !spec.unschedulable);
      expect.soft(open.length).toBeGreaterThanOrEqual(2);
      expect.soft(group.inService().length).toBeLessThanOrEqual(3);
      return group.instances().every(({ id }) => !ids.includes(id));
    });
    await group.settled(2);
    expect(terminated(ids).sort()).toEqual(ids);
  });

  test("a size that follows a scheduled minimum is no other autoscaler", async () => {
    const group = world.group("scheduled");
    await group.create({ size: 1, min: 1 }, auto());
    await group.settled(1);
    const StartTime = new Date(world.clock.now() + MINUTE);
    await autoScaling.putScheduledUpdateGroupAction({
      AutoScalingGroupName: group.name,
      ScheduledActionName: "morning",
      StartTime,
      MinSize: 3,
    });
    await group.settled(3, 0, SLOWLY);
    expect(await group.conditionNow("SoleSizer")).toMatchObject({ status: "True" });
  });
});

describe("no loops", () => {
  test("no drain starts where a budget forbids it, and the condition says which", async () => {
    const { group, pods } = await busy("guarded", { size: 2 }, { replicas: 2 });
    await group.run(4, { cpu: "10m" }, "bystander");
    await world.apply(budget(group.name, { maxUnavailable: 0 }));
    const bystanders = await world.readyPods("bystander", 4);
    await group.declare({ replicas: 1 });
    expect((await group.condition("Sized", "False", "CannotShrink")).message).toContain("default/guarded");
    await world.runFor(30 * MINUTE, 10 * MINUTE);
    expect(uidsOf(await kube.list(PODS))).toEqual(uidsOf([...pods, ...bystanders]));
    expect(await group.events("MachineSurplus")).toEqual([]);
  });

  test("a scale-down that leaves pods pending backs off, for longer each time", async () => {
    const group = world.group("undone");
    const spec = auto({ minSize: 1, scaleDownAfter: "10s" });
    await group.create({ size: 2, zones: ONE_ZONE }, { ...spec, paused: true });
    const [kept, other] = await group.settled(2);
    const annotations = { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" };
    await kube.patch(NODES, kept.nodeName, { metadata: { annotations } });
    // The room that each plan counts on is closed just as the drain begins.
    const close = (unschedulable) => kube.patch(NODES, kept.nodeName, { spec: { unschedulable } });
    await close(true);
    await group.run(1, { cpu: "100m" });
    expect((await world.readyPods(group.name, 1))[0].spec.nodeName).toBe(other.nodeName);
    await group.declare(spec);

    const waits = [];
    for (const times of [1, 2]) {
      await close(null);
      await world.until(async () => (await group.status()).ledger.removals.length > 0, SLOWLY);
      await close(true);
      const backoff = await world.until(async () => {
        const [found] = Object.values((await group.status()).ledger.sparedWorkloads ?? {});
        return found?.times === times && found;
      });
      waits.push(Math.round((backoff.until - world.clock.now()) / MINUTE));
      await group.settled(2);
      const pods = await world.readyPods(group.name, 1);
      await close(null);
      await world.runFor(3 * MINUTE, MINUTE);
      expect(uidsOf(await kube.list(PODS))).toEqual(uidsOf(pods));
    }
    expect(waits).toEqual([5, 10]);
    expect((await group.conditionNow("CanRemove")).message).toContain("2 times in a row");
    expect(await group.events("ScaleDownUndone")).not.toEqual([]);
  });
});
