import { describe, expect, test } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { BUDGETS, NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { waitFor } from "../support/wait.ts";
import { budget, pod, useWorld } from "../support/world.ts";

const world = await useWorld();
const { aws, kube, autoScaling } = world;
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const auto = (more = {}) => ({ autoscaling: { maxSize: 8, ...more } });
const script = (word) => `#!/bin/sh\n# ${word}\n`;
const ELSEWHERE = script("sandbox-never-joins");
const SLOWLY = { every: MINUTE };
const anHour = () => world.runFor(60 * MINUTE, 10 * MINUTE);
const launched = (group) =>
  aws.instances().filter(({ tags }) => tags["aws:autoscaling:groupName"] === group.name);

function changeUserData(name, text) {
  const LaunchTemplateData = { UserData: Buffer.from(text).toString("base64") };
  return world.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: name,
    SourceVersion: "1",
    LaunchTemplateData,
  });
}

describe("Nodes with no providerID", () => {
  const userData = script("sandbox-no-provider-id");

  test("keep their machines, and a condition names the cause", async () => {
    const group = world.group("nameless");
    await group.create({ size: 0, userData }, { replicas: 2 });
    expect((await group.condition("NodesMatched", "False", "NoProviderID")).message).toContain(
      "--provider-id",
    );
    const ids = await world.until(() => group.inService().length === 2 && idsOf(group.inService()));
    await group.declare({ replicas: 1 });
    await anHour();
    expect(idsOf(launched(group))).toEqual(ids);
    expect(idsOf(group.inService())).toEqual(ids);
    expect(await group.status()).toMatchObject({ ready: 2, failed: 0 });
  });

  test("are replaced once a notice for their machine drains them, and kept if it is withdrawn", async () => {
    const group = world.group("advised");
    await group.create({ size: 1, userData }, { replicas: 1 });
    await world.until(async () => (await group.status()).ready === 1);
    const [{ id, nodeName }] = group.instances();
    await world.apply(pod("advised", { nodeName }), budget("advised", { minAvailable: 1 }));
    await world.readyPods("advised", 1);
    const notice = { nodeName, reason: "Rebalance", eventId: "advice", description: "", action: "drain" };
    const removals = async () => (await group.status()).ledger.removals;
    async function advise(instanceId) {
      void world.term.terminator.handle({ ...notice, instanceId }).catch(() => {});
      await waitFor(async () => (await kube.get(NODES, nodeName)).spec.unschedulable);
      await world.step();
    }

    // For a machine of another network that has the same address.
    await advise("i-0aaaaaaaaaaaaaaaa");
    expect(await removals()).toEqual([]);
    await world.term.terminator.withdraw(nodeName, "advice");

    aws.settings.stockOuts = [{}];
    await advise(id);
    expect(await removals()).toMatchObject([{ id, reason: "Interrupted", surge: true }]);
    await world.term.terminator.withdraw(nodeName, "advice");
    await world.until(async () => (await removals()).length === 0);
    expect((await kube.get(NODES, nodeName)).metadata.labels[LABELS.nodeGroup]).toBeUndefined();

    aws.settings.stockOuts = [];
    await advise(id);
    await kube.delete(BUDGETS, { name: "advised", namespace: "default" });
    await world.until(
      async () => {
        expect([group.inService().length, (await group.status()).ready, await group.desired()]).toEqual([
          1, 1, 1,
        ]);
        expect(idsOf(group.instances())).not.toContain(id);
      },
      { every: MINUTE / 6 },
    );
  });

  test("are drained and deleted like any other once their agent has labelled them", async () => {
    world.host.deleteNodeAfterSeconds = undefined;
    const group = world.group("labelled");
    await group.create({ size: 2, userData }, { replicas: 2 });
    await world.until(async () => (await kube.list(NODES)).length === 2);
    for (const { id, nodeName } of group.instances()) {
      await kube.patch(NODES, nodeName, { metadata: { labels: { [LABELS.instanceId]: id } } });
    }
    await group.settled(2);
    await group.run(2, { cpu: "100m" });
    await world.readyPods(group.name, 2);
    await group.declare({ replicas: 1 });
    await group.settled(1);
    await group.condition("Ready", "True");
    await world.readyPods(group.name, 2);
  });
});

describe("another cluster's group", () => {
  const everything = {
    aws: { additionalTags: { team: "a" }, warmPool: { minSize: 1, reuseOnScaleIn: true } },
  };

  async function expectUntouched(group, since) {
    expect((await group.condition("Ready", "False", "NotInCluster")).message).toContain("is in this cluster");
    await anHour();
    await kube.delete(NODE_GROUPS, group.name);
    await world.until(async () => (await group.object()) === undefined);
    expect(world.awsWrites(since)).toEqual([]);
  }

  test.each([
    ["running", { size: 2 }, { ...everything, replicas: 1 }],
    ["autoscaled", { size: 2 }, auto({ minSize: 3 })],
    ["empty", { size: 0, tags: { "kubernetes.io/cluster/other": "owned" } }, { ...everything, replicas: 1 }],
    [
      "tagged",
      { size: 1, tags: { "eks:cluster-name": "other" } },
      { aws: { additionalTags: { team: "a" } } },
    ],
  ])("is not touched: %s", async (name, options, spec) => {
    const since = aws.calls.length;
    const group = world.group(`foreign-${name}`);
    await world.createGroup(group.name, { ...options, userData: ELSEWHERE });
    await world.until(() => group.inService().length === options.size);
    await group.declare(spec);
    await expectUntouched(group, since);
  });

  test("nor when it is empty at first, and its owner then grows it", async () => {
    const since = aws.calls.length;
    const group = world.group("foreign-later");
    await group.create({ size: 0, userData: ELSEWHERE }, { replicas: 0 });
    await group.condition("Ready", "True");
    await autoScaling.setDesiredCapacity({ AutoScalingGroupName: group.name, DesiredCapacity: 2 });
    await world.clock.advance(5000);
    await expectUntouched(group, since);
  });

  test("nor when it is taken over in a stock-out, and then gets the machine that its owner asked for", async () => {
    const group = world.group("foreign-short");
    aws.settings.stockOuts = [{}];
    await group.create({ size: 1, userData: ELSEWHERE }, { replicas: 1 });
    await group.condition("Found", "True");
    aws.settings.stockOuts = [];
    await world.until(() => group.inService().length === 1);
    await expectUntouched(group, aws.calls.length);
  });

  test("nor through a NodeGroup that is restored here with the status that it had there", async () => {
    const since = aws.calls.length;
    const group = world.group("foreign-restored");
    await group.create({ size: 2, userData: ELSEWHERE }, { replicas: 2 });
    await world.clock.advance(5000);
    const [id] = idsOf(group.instances());
    const removals = [{ id, reason: "Unneeded", why: "it is idle", since: 0, step: "drained", extra: true }];
    const status = {
      ...{ observedUid: "the original's", cloudGroup: group.name, inCluster: { names: [] } },
      joinedIds: idsOf(group.instances()).join(" "),
      ledger: { version: 1, target: 1, removals, aws: { desired: 2 } },
    };
    await kube.patch(NODE_GROUPS, group.name, { status }, { subresource: "status" });
    await expectUntouched(group, since);
  });

  test("our own group is served whatever the cloud calls the cluster, until it is pointed at another", async () => {
    const group = world.group("migrating");
    await group.create({ size: 1, tags: { "kubernetes.io/cluster/blue": "owned" } }, { replicas: 2 });
    await group.settled(2);
    await changeUserData(group.name, `${ELSEWHERE}/etc/eks/bootstrap.sh green\n`);
    await group.declare({ replicas: 3 });
    await world.until(() => group.inService().length === 3);
    await anHour();
    expect(launched(group)).toHaveLength(3);
    expect((await group.conditionNow("NodesMatched")).message).toContain('"green"');
  });
});

test("a deleted Node is replaced at once, and its machine is not blamed for never joining", async () => {
  const group = world.group("deleted");
  await group.create({ size: 2 }, { replicas: 2 });
  const [victim] = await group.settled(2);
  world.stopController();
  await kube.delete(NODES, victim.nodeName);
  await world.restartController();
  const start = world.clock.now();
  await world.until(() => group.instances().length === 3);
  expect(world.clock.now() - start).toBeLessThan(MINUTE);
  await world.runFor(10 * MINUTE, 2 * MINUTE);
  expect(idsOf(group.inService())).toContain(victim.id);
  expect(idsOf(await group.settled(2, 0, SLOWLY))).not.toContain(victim.id);
  expect([await group.events("NeverJoined"), await group.desired()]).toEqual([[], 2]);
});

test("after three rounds that never join, AWS really launches no more", async () => {
  const group = world.group("hopeless");
  await group.create({ size: 0, userData: ELSEWHERE }, { replicas: 1 });
  await world.until(async () => /stopped asking/.test((await group.conditionNow("CanLaunch"))?.message), {
    every: 3 * MINUTE,
  });
  await anHour();
  expect([launched(group).length <= 3, group.instances(), await group.desired()]).toEqual([true, [], 0]);
  expect(group.sizeCalls()).toEqual(["set 1", "set 1", "set 1"]);
  expect(await group.conditionNow("Usable")).toMatchObject({ status: "False" });

  await changeUserData(group.name, script("mended"));
  await group.settled(1, 0, { every: MINUTE / 4 });
});

test("a node that keeps a start-up taint is reported and replaced, with a back-off", async () => {
  const taint = "efs.csi.aws.com/agent-not-ready";
  const group = world.group("tainted");
  await group.create({ size: 0, userData: script(`sandbox-startup-taint=${taint}`) }, auto());
  await group.run(1);
  const [first] = await world.until(() => group.inService().length > 0 && group.inService());
  expect((await group.condition("CanLaunch", "False", "NeverJoined", SLOWLY)).message).toContain(taint);
  await world.until(() => !idsOf(group.instances()).includes(first.id));
  await world.until(() => group.inService().length > 0, { every: MINUTE / 4 });
});

test("a cordoned node is shown as such, makes a group with no other not Ready, and goes first", async () => {
  const group = world.group("cordoned");
  await group.create({ size: 1 }, { replicas: 1 });
  const [{ nodeName, id }] = await group.settled(1);
  await kube.patch(NODES, nodeName, { spec: { unschedulable: true } });
  expect((await group.condition("Ready", "False", "NoUsableNode")).message).toContain(
    `${nodeName}: it is cordoned`,
  );
  expect(await group.status()).toMatchObject({ cordoned: 1 });
  await group.declare({ replicas: 2 });
  await group.condition("Ready", "True");
  await group.declare({ replicas: 1 });
  expect(idsOf(await group.settled(1))).not.toContain(id);
});
