import { describe, expect, test } from "vitest";
import { HOOKS, TAINTS } from "../../src/api/marks.ts";
import { NODES, PODS } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { BRISK, groupIn } from "../support/groups.ts";
import {
  CONTROLLER,
  nodeGroup,
  retry,
  untilPasses,
  useSandbox,
  waitFor,
  withEnv,
} from "../support/sandbox.ts";

const sandbox = await useSandbox({ agents: false, controller: withEnv(BRISK) });
const { kube, aws, autoScaling } = sandbox;
const group = (name) => groupIn(sandbox, name);
const userData = addBootGate("", "al2023", []);
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const pooled = (warmPool, size) => ({ aws: { warmPool }, ...size });
const hooksOf = async (AutoScalingGroupName) =>
  (await autoScaling.describeLifecycleHooks({ AutoScalingGroupName })).LifecycleHooks.map(
    ({ LifecycleHookName }) => LifecycleHookName,
  ).sort();
const isClean = ({ spec }) => !spec.unschedulable && !spec.taints;

describe.concurrent("reuse", () => {
  for (const state of ["Stopped", "Running", "Hibernated"]) {
    test(`${state}: the very machine that was drained is parked, and comes back clean`, async () => {
      const workers = group(state.toLowerCase());
      const pool = { maxPreparedCapacity: 3, state, reuseOnScaleIn: true };
      // Left to itself, AWS would take the oldest machine, which is the busy one.
      const extra = { TerminationPolicies: ["OldestInstance"] };
      await workers.create(
        { size: 1, userData, zones: ["us-east-1a"], extra },
        pooled(pool, { autoscaling: { maxSize: 3, scaleDownAfter: "1s" } }),
      );
      await workers.run(1, {}, `${workers.name}-steady`);
      await sandbox.readyPods(`${workers.name}-steady`, 1);
      const [busy] = await workers.settled(1, 2);
      const all = idsOf(workers.instances());

      await workers.run(2);
      await sandbox.readyPods(workers.name, 2);
      expect(idsOf(await workers.settled(3))).toEqual(all);
      expect((await workers.object()).status.joins.filter(({ warm }) => warm)).toHaveLength(2);

      await workers.run(0);
      expect(idsOf(await workers.settled(1, 2))).toEqual([busy.id]);
      expect(idsOf(workers.instances())).toEqual(all);
      await retry(async () => {
        const parked = (await workers.nodes()).filter(({ metadata }) => metadata.name !== busy.nodeName);
        expect(parked).toHaveLength(state === "Stopped" ? 0 : 2);
        for (const { spec } of parked)
          expect(spec.taints).toContainEqual({ key: TAINTS.parked, effect: "NoSchedule" });
      });

      await workers.run(2);
      await sandbox.readyPods(workers.name, 2);
      expect(idsOf(await workers.settled(3))).toEqual(all);
      await retry(async () => expect((await workers.nodes()).map(isClean)).toEqual([true, true, true]));
      expect(workers.sizeCalls(all)).not.toContain("terminate -1");
    });
  }

  test("terminates by id when the pool has no room", async () => {
    const full = group("full");
    const pool = { minSize: 1, maxPreparedCapacity: 1, reuseOnScaleIn: true };
    await full.create({ size: 2, userData }, pooled(pool, { replicas: 2 }));
    const ids = idsOf(await full.settled(2, 1));
    await full.declare(pooled(pool, { replicas: 1 }));
    await full.settled(1, 1);
    expect(full.sizeCalls(ids)).toEqual(["terminate -1"]);
  });

  test("a pool made elsewhere is used as it stands, reuse included", async () => {
    const theirs = group("theirs");
    await sandbox.createGroup(theirs.name, { size: 2, max: 2, userData });
    await autoScaling.putWarmPool({
      AutoScalingGroupName: theirs.name,
      InstanceReusePolicy: { ReuseOnScaleIn: true },
    });
    await theirs.declare({ replicas: 2 });
    const ids = idsOf(await theirs.settled(2));
    await theirs.declare({ replicas: 1 });
    await theirs.settled(1, 1);
    expect(idsOf(theirs.instances())).toEqual(ids);
    expect(await hooksOf(theirs.name)).toEqual([]);
  });

  test("Bottlerocket machines are never parked", async () => {
    const rocket = group("rocket");
    const pool = { maxPreparedCapacity: 1, reuseOnScaleIn: true };
    const options = { size: 1, userData: addBootGate("", "bottlerocket", []) };
    await rocket.create(options, pooled(pool, { replicas: 1 }));
    const ids = idsOf(await rocket.settled(1));
    expect((await rocket.condition("WarmPoolReady", "True")).message).toContain("Reuse is off");
    await rocket.declare(pooled(pool, { replicas: 0 }));
    await retry(() => expect(rocket.sizeCalls(ids)).toEqual(["terminate -1"]));
  });

  test("an instance refresh is not stranded, and its machines are drained", async () => {
    const rolling = group("rolling");
    await rolling.create(
      { size: 2, userData },
      pooled({ maxPreparedCapacity: 2, reuseOnScaleIn: true }, { replicas: 2 }),
    );
    const before = idsOf(await rolling.settled(2));
    await rolling.condition("Protected", "True");
    await rolling.run(2, { cpu: "100m" });
    await sandbox.readyPods(rolling.name, 2);

    await autoScaling.startInstanceRefresh({
      AutoScalingGroupName: rolling.name,
      Preferences: { InstanceWarmup: 0 },
    });
    await retry(async () => {
      const { InstanceRefreshes } = await autoScaling.describeInstanceRefreshes({
        AutoScalingGroupName: rolling.name,
      });
      expect(InstanceRefreshes[0].Status).toBe("Successful");
    });
    expect(idsOf(await rolling.settled(2)).filter((id) => before.includes(id))).toEqual([]);
    await waitFor(() => rolling.instances().every((one) => one.protected));
  });

  test("deleting the NodeGroup leaves no mark on a Node that waits in a Running pool", async () => {
    const left = group("left-running");
    const pool = { maxPreparedCapacity: 1, state: "Running", reuseOnScaleIn: true };
    await left.create({ size: 1, userData }, pooled(pool, { replicas: 1 }));
    const [{ nodeName }] = await left.settled(1);
    // With no pool yet, the machine would rightly be terminated.
    await left.condition("Protected", "True");
    await left.declare(pooled(pool, { replicas: 0 }));
    await left.settled(0, 1);
    await sandbox.kubectl("delete", "nodegroup", left.name);
    await waitFor(async () => isClean(await kube.get(NODES, nodeName)));
    expect((await left.event("PoolNodesOpen")).message).toContain(nodeName);
  });

  test("deleting the NodeGroup lets go of protection and hooks, and of no machine", async () => {
    const gone = group("gone");
    // No NodeGroup yet, so that no reading of the group is older than their protection.
    const [theirs, ours] = await sandbox.addGroup(gone.name, { size: 2, userData });
    const input = { AutoScalingGroupName: gone.name, InstanceIds: [theirs.id], ProtectedFromScaleIn: true };
    await autoScaling.setInstanceProtection(input);
    await gone.declare(pooled({ maxPreparedCapacity: 3, reuseOnScaleIn: true }, { replicas: 2 }));
    await gone.settled(2, 1);
    await untilPasses(() => gone.instances().find(({ id }) => id === ours.id).protected);

    await sandbox.kubectl("delete", "nodegroup", gone.name);
    expect(idsOf(gone.instances().filter((one) => one.protected))).toEqual([theirs.id]);
    expect((await sandbox.describeGroup(gone.name)).NewInstancesProtectedFromScaleIn).toBe(false);
    expect(await hooksOf(gone.name)).toEqual([]);
    expect(gone.instances()).toHaveLength(3);
  });
});

describe.concurrent("the pool", () => {
  test("ungated members get no pods, count as nothing, and leave no Node", async () => {
    const ghosts = group("ghosts");
    await ghosts.create(
      { size: 2 },
      pooled({ maxPreparedCapacity: 6 }, { autoscaling: { minSize: 2, maxSize: 6 } }),
    );
    await ghosts.settled(2, 4);
    await retry(async () => expect(await ghosts.nodes()).toHaveLength(2));
    expect((await ghosts.condition("WarmPoolReady", "True")).message).toContain("nodetide userdata");
    expect((await ghosts.object()).status.failed).toBe(0);

    await ghosts.run(3);
    await sandbox.readyPods(ghosts.name, 3);
    await ghosts.settled(3, 3);
  });

  test("with no size declared, someone else's scale-out draws on it, and nodetide writes no size or protection", async () => {
    const stock = group("stock");
    await sandbox.createGroup(stock.name, { size: 0, userData });
    // The pool is older than its hooks.
    await autoScaling.putWarmPool({ AutoScalingGroupName: stock.name, MaxGroupPreparedCapacity: 1 });
    await waitFor(() => stock.instances(/^Warmed:Stopped$/).length === 1);
    await stock.declare(pooled({ maxPreparedCapacity: 1 }));
    await stock.condition("Ready", "True");
    expect(await hooksOf(stock.name)).toEqual([HOOKS.launch, HOOKS.terminate]);
    const warm = idsOf(stock.instances());

    await autoScaling.setDesiredCapacity({ AutoScalingGroupName: stock.name, DesiredCapacity: 1 });
    expect(idsOf(await stock.settled(1))).toEqual(warm);
    const writes = aws.calls
      .filter(({ caller, params }) => caller === CONTROLLER && params.AutoScalingGroupName === stock.name)
      .map(({ action }) => action);
    expect(writes.filter((action) => /SetDesired|Protection|UpdateAutoScalingGroup/.test(action))).toEqual(
      [],
    );
    expect(writes).toContain("autoscaling:CompleteLifecycleAction");
  });

  test("a machine that AWS picks is drained before its hook is completed", async () => {
    const picked = group("picked");
    await picked.create({ size: 1, userData }, pooled({ maxPreparedCapacity: 0 }));
    const [{ nodeName }] = await picked.settled(1);
    await picked.condition("HooksServed", "True");
    await picked.run(1, { stopSeconds: 600, graceSeconds: 600 });
    await sandbox.readyPods(picked.name, 1);
    await autoScaling.setDesiredCapacity({ AutoScalingGroupName: picked.name, DesiredCapacity: 0 });
    const stopping = await waitFor(async () =>
      (await sandbox.podsOn(nodeName)).find(({ metadata }) => metadata.deletionTimestamp),
    );
    expect(picked.instances()).toMatchObject([{ state: "running", openHooks: [HOOKS.terminate] }]);
    await kube.delete(PODS, stopping.metadata, { gracePeriodSeconds: 0 });
    await picked.settled(0);
    await waitFor(async () => !(await kube.get(NODES, nodeName)));
  });

  test("members are replaced when the launch template changes, and the pool goes with its spec", async () => {
    const renewed = group("renewed");
    await renewed.create({ size: 1, userData }, pooled({ maxPreparedCapacity: 3 }));
    const inService = idsOf(await renewed.settled(1, 2));
    const old = idsOf(renewed.instances(/^Warmed/));
    const LaunchTemplateData = { ImageId: "ami-0123456789abcdef0" };
    await sandbox.ec2.createLaunchTemplateVersion({
      LaunchTemplateName: renewed.name,
      SourceVersion: "1",
      LaunchTemplateData,
    });
    await waitFor(() => idsOf(renewed.instances()).every((id) => !old.includes(id)));
    expect(idsOf(await renewed.settled(1, 2))).toEqual(inService);

    await renewed.declare({});
    await renewed.settled(1);
    await retry(async () => expect(await hooksOf(renewed.name)).toEqual([]));
    await waitFor(async () => !(await renewed.object()).metadata.finalizers);
  });

  test("members follow a change of state, unless the group is paused", async () => {
    const stilled = group("stilled");
    await stilled.create({ size: 0, userData }, pooled({ maxPreparedCapacity: 1, state: "Running" }));
    await stilled.settled(0, 1);
    await stilled.declare(pooled({ maxPreparedCapacity: 1 }, { paused: true }));
    await stilled.condition("WarmPoolReady", "False", "Paused");
    expect(stilled.instances()).toMatchObject([{ lifecycleState: "Warmed:Running" }]);
    await stilled.declare(pooled({ maxPreparedCapacity: 1 }));
    await retry(() => expect(stilled.instances()).toMatchObject([{ lifecycleState: "Warmed:Stopped" }]));
  });

  test("a pool on a Spot group is a condition with the fix", async () => {
    const spot = group("spot");
    await spot.create({ size: 0, spot: true }, pooled({ minSize: 1 }));
    expect((await spot.condition("Ready", "False", "SpotNotSupported")).message).toContain(
      "Remove spec.aws.warmPool",
    );
    expect(await hooksOf(spot.name)).toEqual([]);
  });

  test("an EKS managed group gets its pool through EKS and its size through Auto Scaling, and can be upgraded", async () => {
    const where = { clusterName: "sandbox", nodegroupName: "managed" };
    await sandbox.eks.createNodegroup({
      ...where,
      nodeRole: "arn:aws:iam::123456789012:role/node",
      subnets: ["subnet-0000000000000000a"],
      instanceTypes: ["m5.large"],
      labels: { team: "managed" },
      scalingConfig: { minSize: 0, maxSize: 3, desiredSize: 0 },
    });
    const eksNodeGroup = { cluster: "sandbox", name: "managed" };
    const warmPool = { maxPreparedCapacity: 2, reuseOnScaleIn: true };
    const autoscaling = { maxSize: 3, scaleDownAfter: "1s" };
    await sandbox.apply(nodeGroup("managed", { aws: { eksNodeGroup, warmPool }, autoscaling }));
    const managed = group("managed");
    const phases = (ready, warm) =>
      retry(async () => expect((await managed.object()).status).toMatchObject({ ready, warm, draining: 0 }));
    await phases(0, 2);
    expect((await sandbox.eks.describeNodegroup(where)).nodegroup.warmPoolConfig).toMatchObject({
      enabled: true,
    });
    const { cloudGroup } = (await managed.object()).status;
    const ids = idsOf(aws.instances(cloudGroup));

    await managed.run(1, { nodeSelector: { team: "managed" } });
    await sandbox.readyPods("managed", 1);
    await phases(1, 1);
    await managed.run(0);
    await phases(0, 2);
    expect(idsOf(aws.instances(cloudGroup))).toEqual(ids);

    await managed.run(1, { nodeSelector: { team: "managed" } });
    const isProtected = () =>
      aws.instances(cloudGroup).some((one) => one.protected && one.lifecycleState === "InService");
    await waitFor(isProtected);
    await sandbox.readyPods("managed", 1);
    const { update } = await sandbox.eks.updateNodegroupVersion(where);
    const upgrade = { name: "sandbox", nodegroupName: "managed", updateId: update.id };
    await waitFor(async () => (await sandbox.eks.describeUpdate(upgrade)).update.status === "Successful");
    expect(idsOf(aws.instances(cloudGroup)).filter((id) => ids.includes(id))).toEqual([]);
    await waitFor(isProtected);
  });
});
