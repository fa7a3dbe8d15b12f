import { describe, expect, test } from "vitest";
import { HOOKS, TAINTS } from "../../src/api/marks.ts";
import { noticesOn } from "../../src/api/termination.ts";
import { BUDGETS, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { HELD_TAG } from "../../src/providers/aws/client/held-tags.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { CONTROLLER } from "../support/sandbox.ts";
import { budget, deployment, nodeGroup, useWorld } from "../support/world.ts";

const world = await useWorld();
const { kube, aws, autoScaling } = world;
const userData = addBootGate("", "al2023");
const SLOW = { every: 20 * SECOND };
const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110, InstanceWarmup: 0 };

const idsOf = (instances) => instances.map(({ id }) => id).sort();
const pooled = (warmPool, size) => ({ aws: { warmPool }, ...size });
const reusing = (replicas) => pooled({ maxPreparedCapacity: replicas, reuseOnScaleIn: true }, { replicas });

function deny(...Action) {
  const Statement = [
    { Effect: "Allow", Action: "*", Resource: "*" },
    { Effect: "Deny", Action, Resource: "*" },
  ];
  aws.settings.policies[CONTROLLER] = [{ Statement }];
}

function group(name) {
  const base = world.group(name);
  const where = { AutoScalingGroupName: name };
  const protectedIds = () => idsOf(base.instances().filter((one) => one.protected));
  return {
    ...base,
    where,
    protectedIds,
    resize: (DesiredCapacity) => autoScaling.setDesiredCapacity({ ...where, DesiredCapacity }),
    pin: (...InstanceIds) =>
      autoScaling.setInstanceProtection({ ...where, InstanceIds, ProtectedFromScaleIn: true }),
    refresh: () => autoScaling.startInstanceRefresh({ ...where, Preferences: LAUNCH_FIRST }),
    refreshStatus: async () =>
      (await autoScaling.describeInstanceRefreshes(where)).InstanceRefreshes[0].Status,
    allProtected: (size) => world.until(() => expect(protectedIds()).toHaveLength(size)),
    remove: () => kube.delete(NODE_GROUPS, name),
    removed: (pace) => world.until(async () => !(await base.object()), pace),
    newImage: (text) =>
      world.ec2.createLaunchTemplateVersion({
        LaunchTemplateName: name,
        SourceVersion: "1",
        LaunchTemplateData: { UserData: Buffer.from(addBootGate(text, "al2023")).toString("base64") },
      }),

    /** What nodetide can have set on the group. */
    async marks() {
      const { NewInstancesProtectedFromScaleIn, Tags } = await world.describeGroup(name);
      const { LifecycleHooks } = await autoScaling.describeLifecycleHooks(where);
      return [
        ...(NewInstancesProtectedFromScaleIn ? ["new instances"] : []),
        ...protectedIds(),
        ...LifecycleHooks.map(({ LifecycleHookName }) => LifecycleHookName),
        ...Tags.map(({ Key }) => Key).filter((key) => key.startsWith(HELD_TAG)),
      ];
    },

    /** As when a cluster is rebuilt: the object goes without being released, and comes back with this status. */
    async restore(spec, status) {
      world.stopController();
      if (await base.object()) {
        await kube.patch(NODE_GROUPS, name, { metadata: { finalizers: null } });
        await kube.delete(NODE_GROUPS, name);
      }
      await base.declare(spec);
      if (status) await kube.patch(NODE_GROUPS, name, { status }, { subresource: "status" });
      await world.restartController();
      await world.runFor(4 * SECOND, 2 * SECOND);
    },
  };
}

/** Machines in service, each with a pod, under nodetide's protection. */
async function busyGroup(name, size, spec = reusing(size), before = async () => {}) {
  const busy = group(name);
  await world.createGroup(name, { size, userData });
  await world.until(() => busy.inService().length === size);
  await before(busy);
  await busy.declare(spec);
  await busy.settled(size);
  await busy.allProtected(size);
  await busy.run(size);
  await world.readyPods(name, size);
  return busy;
}

const withTheirPool = ({ where }) =>
  autoScaling.putWarmPool({
    ...where,
    MaxGroupPreparedCapacity: 0,
    InstanceReusePolicy: { ReuseOnScaleIn: true },
  });

describe("deleting the NodeGroup", () => {
  test("makes room for every machine first, and waits while the maximum forbids that", async () => {
    const lowered = await busyGroup("lowered", 3);
    const ids = idsOf(lowered.inService());
    world.stopController();
    await autoScaling.updateAutoScalingGroup({ ...lowered.where, DesiredCapacity: 1, MaxSize: 2 });
    await lowered.remove();
    await world.restartController();
    const { message } = await lowered.condition("Ready", "False", "AboveMaximum");
    expect([message, lowered.protectedIds()]).toEqual([expect.stringContaining("Raise its maximum"), ids]);

    await autoScaling.updateAutoScalingGroup({ ...lowered.where, MaxSize: 5 });
    await lowered.removed();
    await world.runFor(2 * MINUTE);
    expect([await lowered.desired(), idsOf(lowered.inService()), await lowered.marks()]).toEqual([
      3,
      ids,
      [],
    ]);
  });

  test("keeps the launch hook while an instance is Pending", async () => {
    const starting = group("starting");
    await starting.create({ size: 0, userData }, pooled({ maxPreparedCapacity: 0 }));
    await starting.condition("HooksServed", "True");
    aws.settings.transitionSeconds = 30;
    await starting.resize(1);
    const [{ id }] = await world.until(
      () => starting.instances(/^Pending$/).length === 1 && starting.instances(),
    );
    await starting.remove();
    expect((await starting.condition("Ready", "False", "Deleting")).message).toContain(`${id} to start`);
    expect(await starting.marks()).toContain(HOOKS.launch);
    await starting.removed({ every: 5 * SECOND });
    await world.until(() => expect(idsOf(starting.inService())).toEqual([id]), SLOW);
  });

  test("sees an instance refresh through", async () => {
    const rolling = await busyGroup("rolling", 1);
    await rolling.refresh();
    await rolling.remove();
    expect((await rolling.condition("Ready", "False", "Deleting")).message).toContain("instance refresh");
    await rolling.removed();
    expect([await rolling.refreshStatus(), await rolling.marks()]).toEqual(["Successful", []]);
  });
});

describe("lifting protection", () => {
  test("a group that is no longer sized is given room first", async () => {
    const unsized = await busyGroup("unsized", 2, { replicas: 2 }, withTheirPool);
    world.stopController();
    await unsized.resize(1);
    await unsized.declare({});
    await world.restartController();
    await world.until(async () => expect(await unsized.marks()).toEqual([]));
    expect([await unsized.desired(), unsized.inService().length]).toEqual([2, 2]);
  });

  test("a refresh of a group with no termination hook waits until we may set ours", async () => {
    const bare = await busyGroup("bare", 1, { replicas: 1 }, withTheirPool);
    const ids = idsOf(bare.inService());
    deny("autoscaling:PutLifecycleHook");
    await bare.refresh();
    const { message } = await bare.condition("Protected", "False", "NoTerminationHook");
    await world.runFor(MINUTE);
    expect([message, bare.protectedIds()]).toEqual([expect.stringContaining("PutLifecycleHook"), ids]);

    delete aws.settings.policies[CONTROLLER];
    await world.until(async () => (await bare.refreshStatus()) === "Successful");
    await world.until(async () =>
      expect(await bare.marks()).toEqual(["new instances", ...idsOf(bare.inService()), HELD_TAG]),
    );
  });
});

describe("under our protection", () => {
  test("a weighted group is given room in its own units", async () => {
    const weighted = group("weighted");
    const weights = { "m5.xlarge": 4, "m5.large": 2 };
    await weighted.create({ size: 8, max: 20, weights }, { autoscaling: { minSize: 2, maxSize: 5 } });
    const ids = idsOf(await weighted.settled(2));
    await weighted.allProtected(2);
    world.stopController();
    await weighted.resize(4);
    await weighted.remove();
    await world.restartController();
    await weighted.removed();
    await world.runFor(MINUTE);
    expect([await weighted.desired(), idsOf(weighted.inService()), await weighted.marks()]).toEqual([
      8,
      ids,
      [],
    ]);
  });

  test("stale readings never make our protection look like the user's", async () => {
    const lagging = await busyGroup("lagging", 1);
    aws.settings.listLagSeconds = 15;
    for (const reuseOnScaleIn of [false, true, false, true]) {
      await lagging.declare(pooled({ maxPreparedCapacity: 1, reuseOnScaleIn }, { replicas: 1 }));
      await world.runFor(18 * SECOND, 3 * SECOND);
    }
    await lagging.remove();
    await lagging.removed();
    aws.settings.listLagSeconds = 0;
    expect(await lagging.marks()).toEqual([]);
  });
});

describe("the launch hook", () => {
  for (const [name, size] of [
    ["sized", { replicas: 2 }],
    ["scaled", { autoscaling: { minSize: 1, maxSize: 5, scaleDownAfter: "1h" } }],
    ["unsized", {}],
  ]) {
    test(`a refresh onto an image that never joins costs no working machine: ${name}`, async () => {
      await world.restartController({ joinTimeout: 5 * MINUTE });
      const broken = group(`broken-${name}`);
      await broken.create(
        { size: 2, userData },
        pooled({ maxPreparedCapacity: 2, reuseOnScaleIn: true }, size),
      );
      const good = idsOf(await broken.settled(2));
      await broken.condition("HooksServed", "True");
      await broken.newImage("#!/bin/bash\n# sandbox-never-joins\n");
      await broken.refresh();
      const [{ id }] = await world.until(
        () => broken.instances(/^Pending:Wait$/).length > 0 && broken.instances(/^Pending/),
      );
      await world.runFor(4 * MINUTE);
      expect(idsOf(broken.instances(/^Pending:Wait$/))).toContain(id);
      await world.until(() => !idsOf(broken.instances()).includes(id), SLOW);
      await world.runFor(3 * MINUTE);
      expect([idsOf(broken.inService()), await broken.desired()]).toEqual([good, 2]);
      expect((await broken.nodes()).filter(({ spec }) => spec.unschedulable)).toEqual([]);
      expect((await broken.events("LaunchAbandoned"))[0]).toContain(id);
    });
  }

  test("is held for a start-up taint, and a dead controller lets the machine in", async () => {
    const tainted = group("tainted");
    const script = "#!/bin/bash\n# sandbox-startup-taint=node.cilium.io/agent-not-ready\n";
    await tainted.create(
      { size: 0, userData: addBootGate(script, "al2023") },
      pooled({ maxPreparedCapacity: 0 }),
    );
    await tainted.condition("HooksServed", "True");
    await tainted.resize(2);
    await world.runFor(4 * MINUTE, 20 * SECOND);
    const [first, second] = tainted.instances(/^Pending:Wait$/);
    await kube.patch(NODES, first.nodeName, { spec: { taints: null } });
    await world.until(() => expect(idsOf(tainted.inService())).toEqual([first.id]));
    world.stopController();
    await world.until(() => expect(idsOf(tainted.inService())).toEqual(idsOf([first, second])), SLOW);
  });

  test("a Node from a Running pool is open to pods before its machine is in service", async () => {
    const woken = group("woken");
    await woken.create({ size: 0 }, pooled({ maxPreparedCapacity: 1, state: "Running" }));
    await woken.settled(0, 1);
    const [{ nodeName }] = woken.instances();
    const taints = async () => ((await kube.get(NODES, nodeName)).spec.taints ?? []).map(({ key }) => key);
    expect(await taints()).toContain(TAINTS.parked);
    const started = world.clock.now();
    await woken.resize(1);
    await world.until(() => woken.inService().length === 1);
    expect(await taints()).not.toContain(TAINTS.parked);
    expect(world.clock.now() - started).toBeLessThan(2 * MINUTE);
  });
});

test("a blocked drain is told when the termination hook will lapse", async () => {
  await world.restartController({ drainTimeout: 3 * MINUTE });
  const blocked = group("blocked");
  await blocked.create({ size: 1, userData }, pooled({ maxPreparedCapacity: 0 }));
  const [{ nodeName }] = await blocked.settled(1);
  await blocked.condition("HooksServed", "True");
  await blocked.run(1);
  await world.readyPods("blocked", 1);
  await world.apply(budget("blocked", { maxUnavailable: 0 }));
  await blocked.resize(0);
  const deadline = await world.until(async () =>
    Date.parse(noticesOn(await kube.get(NODES, nodeName))[0].deadline),
  );
  await world.runFor(deadline - world.clock.now() - 20 * SECOND, 10 * SECOND);
  expect(blocked.instances()).toMatchObject([{ openHooks: [HOOKS.terminate] }]);
  await world.runFor(40 * SECOND, 10 * SECOND);
  expect(blocked.instances(/:Wait$/)).toEqual([]);
  expect(
    world
      .awsWrites()
      .filter(
        ({ params }) =>
          params.AutoScalingGroupName === "blocked" &&
          params.LifecycleHookName === HOOKS.terminate &&
          params.LifecycleActionResult,
      ),
  ).toEqual([]);
});

test("a member that got a pod while it warmed is held until the pod has left, also while the group cannot be read", async () => {
  await world.restartController({ drainTimeout: MINUTE });
  const early = group("early");
  await early.create({ size: 0 }, pooled({ maxPreparedCapacity: 0, state: "Hibernated" }));
  await early.condition("HooksServed", "True");
  await early.condition("WarmPoolReady", "True");
  world.stopController();
  await autoScaling.putWarmPool({ ...early.where, MaxGroupPreparedCapacity: 1, PoolState: "Hibernated" });
  await early.declare(pooled({ maxPreparedCapacity: 1, state: "Hibernated" }));
  await world.until(async () => (await kube.list(NODES)).length === 1);
  await world.apply(deployment("early", { replicas: 1 }), budget("early", { maxUnavailable: 0 }));
  await world.readyPods("early", 1);
  await world.restartController({ drainTimeout: MINUTE });
  const held = [{ lifecycleState: "Warmed:Pending:Wait" }];
  await world.runFor(5 * MINUTE);
  expect(early.instances()).toMatchObject(held);
  const [{ deadline }] = noticesOn(await kube.get(NODES, early.instances()[0].nodeName));
  expect(Date.parse(deadline) - world.clock.now()).toBeGreaterThan(180 * MINUTE);

  deny("autoscaling:DescribeAutoScalingGroups");
  await world.runFor(4 * MINUTE);
  expect(early.instances()).toMatchObject(held);
  delete aws.settings.policies[CONTROLLER];
  await kube.delete(BUDGETS, { name: "early", namespace: "default" });
  await early.settled(0, 1);
});

describe("a NodeGroup that comes back", () => {
  test("with no status still tells our protection from the user's, and knows its pool", async () => {
    const lost = await busyGroup("lost", 2, reusing(2), (one) => one.pin(idsOf(one.inService())[0]));
    const [theirs] = idsOf(lost.inService());
    await lost.restore({ replicas: 2, aws: { tagPruning: "Unlisted" } });
    await world.until(async () => expect(await lost.marks()).toEqual([theirs]));
    expect((await world.describeGroup("lost")).WarmPoolConfiguration).toBeUndefined();
  });

  test("with no status is released whole", async () => {
    const again = await busyGroup("again", 2);
    await again.restore(reusing(2));
    await again.remove();
    await again.removed();
    expect(await again.marks()).toEqual([]);
  });

  test("with an old status leaves alone what the user has set since", async () => {
    const stale = await busyGroup("stale", 1);
    const backup = await stale.status();
    await stale.remove();
    await stale.removed();
    const [{ id }] = stale.inService();
    await autoScaling.updateAutoScalingGroup({ ...stale.where, NewInstancesProtectedFromScaleIn: true });
    await stale.pin(id);
    await stale.restore({ replicas: 1 }, backup);
    await stale.remove();
    await stale.removed();
    expect(await stale.marks()).toEqual(["new instances", id]);
    expect((await world.describeGroup("stale")).WarmPoolConfiguration.MaxGroupPreparedCapacity).toBe(1);
  });

  test("another cluster's record is not ours to act on", async () => {
    const foreign = group("foreign");
    const Value = "at=1 nodegroup=foreign cluster=sandbox hooks protection=ours";
    const extra = { NewInstancesProtectedFromScaleIn: true };
    await foreign.create(
      { size: 1, userData: "#!/bin/bash\n# sandbox-never-joins\n", tags: { [HELD_TAG]: Value }, extra },
      {},
    );
    world.stopController();
    await world.until(() => foreign.inService().length === 1);
    const since = aws.calls.length;
    await world.restartController();
    await world.runFor(MINUTE);
    await foreign.declare({ replicas: 1 });
    await world.runFor(MINUTE);
    await foreign.remove();
    await foreign.removed();
    expect(world.awsWrites(since)).toEqual([]);
  });

  test("a removed tag is put back, and without the right to tag all else works", async () => {
    const untagged = await busyGroup("untagged", 1);
    const Tags = [{ ResourceId: "untagged", ResourceType: "auto-scaling-group", Key: HELD_TAG }];
    await autoScaling.deleteTags({ Tags });
    await world.until(async () => expect(await untagged.marks()).toContain(HELD_TAG), SLOW);

    deny("autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags");
    await autoScaling.deleteTags({ Tags });
    await world.until(
      async () => expect((await untagged.events("NotRecorded"))[0]).toContain("CreateOrUpdateTags"),
      SLOW,
    );
    await untagged.condition("Ready", "True");
    await untagged.remove();
    await untagged.removed();
    expect(await untagged.marks()).toEqual([]);
  });
});

describe("the pool", () => {
  test("is emptied before it is deleted, and its hooks go last", async () => {
    const dropped = group("dropped");
    await dropped.create({ size: 0, userData }, pooled({ minSize: 2, maxPreparedCapacity: 2 }));
    await dropped.settled(0, 2);
    const since = aws.calls.length;
    await dropped.declare({});
    await world.until(async () => expect(await dropped.marks()).toEqual([]));
    expect([(await world.describeGroup("dropped")).WarmPoolConfiguration, dropped.instances()]).toEqual([
      undefined,
      [],
    ]);
    expect(
      world.awsWrites(since).filter(({ action, error }) => error && action.endsWith("WarmPool")),
    ).toEqual([]);
  });

  test("names the encryption that hibernation lacks", async () => {
    const plain = group("plain");
    const template = { ImageId: "ami-unencrypted" };
    await plain.create(
      { size: 0, userData, template },
      pooled({ maxPreparedCapacity: 1, state: "Hibernated" }),
    );
    await plain.settled(0, 1);
    const { message } = await plain.condition("Ready", "False", "CannotHibernate");
    expect(message).toMatch(/stopped 1 member.*encrypted root volume, and the group's is not/);
  });

  test("replaces stopped members once it is to hibernate", async () => {
    const dozing = group("dozing");
    await dozing.create({ size: 0, userData }, pooled({ maxPreparedCapacity: 1 }));
    await dozing.settled(0, 1);
    await dozing.declare(pooled({ maxPreparedCapacity: 1, state: "Hibernated" }));
    await world.until(() =>
      expect(dozing.instances()).toMatchObject([{ lifecycleState: "Warmed:Hibernated" }]),
    );
    await dozing.condition("WarmPoolReady", "True");
  });

  test("is not made where a stop would wipe the pre-pulled images", async () => {
    const wiped = group("wiped");
    const raid = addBootGate("#!/bin/bash\nsetup-local-disks raid0\n", "al2023", ["nginx"]);
    await wiped.create({ size: 0, userData: raid }, pooled({ maxPreparedCapacity: 1 }));
    expect((await wiped.condition("Ready", "False", "PrePullLost")).message).toContain("instance store");
    expect((await world.describeGroup("wiped")).WarmPoolConfiguration).toBeUndefined();
  });
});

test("EKS is sent no undocumented size, and protection does not stall the deletion of its node group", async () => {
  const where = { clusterName: "sandbox", nodegroupName: "managed" };
  await world.eks.createNodegroup({
    ...where,
    nodeRole: "arn:aws:iam::123456789012:role/node",
    subnets: ["subnet-0000000000000000a"],
    scalingConfig: { minSize: 0, maxSize: 2, desiredSize: 1 },
  });
  const managed = group("managed");
  const since = aws.calls.length;
  for (const maxPreparedCapacity of [undefined, 1, undefined]) {
    const warmPool = { maxPreparedCapacity, reuseOnScaleIn: true };
    const eksNodeGroup = { cluster: "sandbox", name: "managed" };
    await world.apply(nodeGroup("managed", { aws: { eksNodeGroup, warmPool }, replicas: 1 }));
    await managed.condition("WarmPoolReady", "True", undefined, { every: 5 * SECOND });
  }
  const sent = world.awsWrites(since).filter(({ action, error }) => action.startsWith("eks:") && !error);
  expect(sent.map(({ params }) => params.warmPoolConfig.maxGroupPreparedCapacity)).toEqual([undefined, 1, 2]);

  const { cloudGroup } = await managed.status();
  await world.until(() => aws.instances(cloudGroup).some((one) => one.protected));
  await world.eks.deleteNodegroup(where);
  await world.until(
    () =>
      world.eks.describeNodegroup(where).then(
        () => false,
        ({ name }) => name === "ResourceNotFoundException",
      ),
    SLOW,
  );
});

test.for([
  ["terminated", false, "Terminating:Wait"],
  ["returned", true, "Warmed:Pending:Wait"],
])("a machine that is %s waits for the pods of its deleted Node", async ([name, reuseOnScaleIn, state]) => {
  const lost = group(name);
  await lost.create(
    { size: 1, userData },
    pooled({ maxPreparedCapacity: 1, reuseOnScaleIn }, { replicas: 1 }),
  );
  const [{ id, nodeName }] = await lost.settled(1, 0, SLOW);
  await lost.run(1);
  const [{ metadata }] = await world.readyPods(name, 1);
  world.stopController();
  await kube.delete(NODES, nodeName);
  await autoScaling.setInstanceProtection({ ...lost.where, InstanceIds: [id], ProtectedFromScaleIn: false });
  await lost.resize(0);
  const stateNow = () => lost.instances().find((one) => one.id === id)?.lifecycleState;
  await world.until(() => stateNow() === state);
  await world.restartController();
  await world.runFor(40 * SECOND, 20 * SECOND);
  // Kubernetes collects the pod too, after a minute of real time.
  if (stateNow() !== state) expect(await kube.get(PODS, metadata)).toBeUndefined();
  await kube.delete(PODS, metadata, { gracePeriodSeconds: 0 });
  await world.until(() => stateNow() !== state, SLOW);
});
