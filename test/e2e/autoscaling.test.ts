import { describe, expect, test } from "vitest";
import { ANNOTATIONS, LABELS } from "../../src/api/marks.ts";
import { NODES, PODS } from "../../src/kube/resources.ts";
import { BRISK, groupIn, isOpen } from "../support/groups.ts";
import { budget, pod, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

const sandbox = await useSandbox({
  agents: false,
  controller: withEnv(BRISK),
});
const { kube, aws } = sandbox;
const group = (name) => groupIn(sandbox, name);
const auto = (more = {}) => ({ autoscaling: { maxSize: 8, scaleDownAfter: "1h", ...more } });
const prefer = (name) => ({
  weight: 100,
  preference: { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [name] }] },
});
const idsOf = (instances) => instances.map(({ id }) => id);

describe.concurrent("scaling up", () => {
  test("grows from zero by what the pods need, then back once they are gone", async () => {
    const workers = group("from-zero");
    await workers.create({ size: 0 }, auto({ scaleDownAfter: "1s" }));
    await workers.run(3);
    await sandbox.readyPods(workers.name, 3);
    const ids = idsOf(await workers.settled(3));
    await workers.event("ScaleUp");

    await workers.run(0);
    await workers.settled(0);
    expect(workers.sizeCalls(ids).slice(-4)).toEqual([
      "set 3",
      "terminate -1",
      "terminate -1",
      "terminate -1",
    ]);
    await retry(async () => expect(await workers.nodes()).toEqual([]));
  });

  test("a pod that no group can hold is told why, and causes no growth", async () => {
    const small = group("too-small");
    await small.create({ size: 0 }, auto());
    await small.condition("Ready", "True");
    await sandbox.apply(pod("giant", { cpu: "64", nodeSelector: { [LABELS.nodeGroup]: small.name } }));
    const { message } = await small.event("NotTriggerScaleUp", "giant");
    expect(message).toMatch(/too-small: .*CPU/);
    expect(small.sizeCalls()).toEqual([]);
    await kube.delete(PODS, { name: "giant", namespace: "default" });
  });

  test("scales from zero on the stock autoscaler's tags and on our own labels", async () => {
    const prefix = "k8s.io/cluster-autoscaler/node-template";
    const tagged = group("tagged");
    const tags = { [`${prefix}/label/tier`]: "gold", [`${prefix}/taint/dedicated`]: "gold:NoSchedule" };
    await tagged.create({ size: 0, spot: true, tags }, auto());
    await tagged.run(1, {
      nodeSelector: { tier: "gold", [LABELS.lifecycle]: "spot" },
      spec: { tolerations: [{ key: "dedicated", operator: "Exists" }] },
    });
    await sandbox.readyPods(tagged.name, 1);
    await tagged.settled(1);
    expect(tagged.sizeCalls()).toEqual(["set 1"]);
  });

  test("launches once for a node whose GPU and start-up taint come late", async () => {
    sandbox.host.quirks = ({ gpus }) =>
      gpus > 0 ? { gpuSeconds: 5, startupTaint: { key: "node.cilium.io/agent-not-ready", seconds: 3 } } : {};
    const gpu = group("gpu");
    await gpu.create({ size: 0, instanceType: "g4dn.xlarge" }, auto());
    const resources = { limits: { "nvidia.com/gpu": "1" } };
    await gpu.run(1, { spec: { containers: [{ name: "main", image: "pause", resources }] } });
    await sandbox.readyPods(gpu.name, 1);
    await gpu.settled(1);
    expect(gpu.sizeCalls()).toEqual(["set 1"]);
  });

  test("falls over from three groups that are out of stock to the one that is not", async () => {
    const types = ["c5.large", "r5.large", "t3.large"];
    aws.settings.stockOuts.push(...types.map((instanceType) => ({ instanceType, market: "spot" })));
    const nodeHints = { labels: { pool: "fallover" } };
    const spots = types.map((_, index) => group(`out-${index}`));
    const onDemand = group("in-stock");
    for (const [index, spot] of spots.entries()) {
      const options = { size: 0, spot: true, instanceType: types[index], ...nodeHints };
      await spot.create(options, auto({ priority: 10, nodeHints }));
    }
    await onDemand.create({ size: 0, ...nodeHints }, auto({ nodeHints }));
    await Promise.all([...spots, onDemand].map((one) => one.condition("Ready", "True")));

    await onDemand.run(1, { nodeSelector: nodeHints.labels });
    await sandbox.readyPods(onDemand.name, 1);
    for (const spot of spots) {
      await spot.settled(0);
      await spot.event("StockOut");
      expect(spot.sizeCalls()).toEqual(["set 1", "set 0"]);
      await waitFor(
        async () => (await sandbox.describeGroup(spot.name)).NewInstancesProtectedFromScaleIn === false,
      );
    }
  });

  test("keeps spare nodes free with no placeholder pods", async () => {
    const spare = group("spare");
    await spare.create({ size: 0 }, auto({ spareNodes: 1, scaleDownAfter: "1s" }));
    await spare.settled(1);
    await spare.run(1, { cpu: "1800m" });
    await spare.settled(2);
    await spare.run(0);
    await spare.settled(1);
  });
});

describe.concurrent("scaling down", () => {
  test("drains a node whose pods fit elsewhere, and keeps one that is annotated", async () => {
    const thin = group("thin");
    await thin.create({ size: 3 }, auto());
    const [kept, ...others] = await thin.settled(3);
    await thin.openNodes(3);
    const annotations = { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" };
    await kube.patch(NODES, kept.nodeName, { metadata: { annotations } });
    await thin.run(3, { cpu: "100m" });
    await sandbox.apply(budget(thin.name, { maxUnavailable: 1 }));
    await sandbox.readyPods(thin.name, 3);

    await thin.declare(auto({ scaleDownAfter: "1s" }));
    expect(idsOf(await thin.settled(1))).toEqual([kept.id]);
    expect(thin.sizeCalls(idsOf(others))).toEqual(["terminate -1", "terminate -1"]);
    await sandbox.readyPods(thin.name, 3);
  });

  test("undoes a removal when a pod that must not be evicted arrives during the drain", async () => {
    const late = group("late-pod");
    await late.create({ size: 2 }, auto());
    await late.settled(2);
    await late.openNodes(2);
    const apart = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
    const spread = [{ ...apart, labelSelector: { matchLabels: { app: late.name } } }];
    await late.run(4, {
      cpu: "50m",
      stopSeconds: 600,
      graceSeconds: 600,
      spec: { topologySpreadConstraints: spread },
    });
    await sandbox.readyPods(late.name, 4);
    await late.declare(auto({ scaleDownAfter: "1s", minSize: 1 }));
    const victim = await waitFor(async () => (await late.nodes()).find(({ spec }) => spec.unschedulable));
    const { name } = victim.metadata;
    const annotations = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" };
    await sandbox.apply(pod("precious", { nodeName: name, annotations }));

    expect((await late.event("DrainRolledBack")).message).toContain("precious");
    const { spec, metadata } = await kube.get(NODES, name);
    expect([spec.unschedulable, metadata.annotations[ANNOTATIONS.controllerRecord]]).toEqual([
      undefined,
      undefined,
    ]);
    await waitFor(async () => isOpen(await kube.get(NODES, name)));
    expect(idsOf(late.instances(/^InService$/))).toContain(metadata.labels[LABELS.instanceId]);
  });

  test("pending pods take back a node that is still draining, and nothing is launched", async () => {
    const needed = group("needed-again");
    await needed.create({ size: 2 }, auto());
    const ids = idsOf(await needed.settled(2));
    const slow = { cpu: "50m", stopSeconds: 600, graceSeconds: 600 };
    const nodes = await needed.openNodes(2);
    const spread = nodes.map(({ metadata: { name } }) => ({
      ...slow,
      spec: {
        affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [prefer(name)] } },
      },
    }));
    for (const [index, options] of spread.entries()) await needed.run(1, options, `needed-${index}`);
    await Promise.all(spread.map((_, index) => sandbox.readyPods(`needed-${index}`, 1)));
    await needed.declare(auto({ scaleDownAfter: "1s", minSize: 1 }));
    await waitFor(async () => (await needed.nodes()).some(({ spec }) => spec.unschedulable));
    await needed.declare(auto({ minSize: 1 }));

    await needed.run(2);
    await sandbox.readyPods(needed.name, 2);
    expect(idsOf(await needed.settled(2))).toEqual(ids);
    expect(needed.sizeCalls(ids)).toEqual([]);
  });

  test("a scale-up takes back a node that is still draining", async () => {
    const back = group("taken-back");
    await back.create({ size: 2 }, { replicas: 2 });
    const ids = idsOf(await back.settled(2));
    await back.run(2, { stopSeconds: 600, graceSeconds: 600 });
    await sandbox.readyPods(back.name, 2);
    await back.declare({ replicas: 1 });
    await waitFor(async () => (await back.nodes()).some(({ spec }) => spec.unschedulable));

    await back.declare({ replicas: 2 });
    await back.event("RemovalCancelled");
    await back.openNodes(2);
    expect(idsOf(await back.settled(2))).toEqual(ids);
    expect(back.sizeCalls(ids)).toEqual([]);
  });
});

describe.concurrent("fixed sizes and outside edits", () => {
  test("kubectl scale works, zones stay even, and paused holds everything", async () => {
    const fixed = group("fixed");
    await fixed.create({ size: 1, zones: ["us-east-1a", "us-east-1b"] }, { replicas: 1 });
    await sandbox.kubectl("scale", "nodegroup", fixed.name, "--replicas=4");
    await fixed.settled(4);

    await fixed.declare({ replicas: 2, paused: true });
    await fixed.condition("Ready", "True", "Paused");
    // A removal is in the ledger well before it shows in the cloud.
    expect([await fixed.desired(), (await fixed.object()).status.ledger.removals]).toEqual([4, []]);
    await fixed.declare({ replicas: 2 });
    expect((await fixed.settled(2)).map(({ zone }) => zone).sort()).toEqual(["us-east-1a", "us-east-1b"]);
  });

  test("another writer of the size is reported, and a fixed size is restored", async () => {
    const shared = group("shared");
    await shared.create({ size: 1 }, { replicas: 1 });
    await shared.settled(1);
    await sandbox.autoScaling.setDesiredCapacity({ AutoScalingGroupName: shared.name, DesiredCapacity: 2 });
    expect((await shared.condition("SoleSizer", "False")).message).toContain("from 1 to 2");
    await shared.settled(1);
    await shared.condition("Ready", "True");
  });

  test("a size that the cloud group forbids is a condition with the fix", async () => {
    const capped = group("capped");
    await capped.create({ size: 1, max: 2 }, { replicas: 5 });
    expect((await capped.condition("Ready", "False", "OutsideCloudBounds")).message).toContain("0 to 2");
    await capped.settled(2);
  });

  test("deleting the NodeGroup leaves the machines, and takes our marks off their Nodes", async () => {
    const left = group("left");
    await left.create({ size: 1 }, { replicas: 1 });
    const [{ nodeName }] = await left.settled(1);
    await left.openNodes(1);
    await sandbox.kubectl("delete", "nodegroup", left.name);
    const { metadata } = await kube.get(NODES, nodeName);
    expect([metadata.labels[LABELS.nodeGroup], metadata.annotations[ANNOTATIONS.replacement]]).toEqual([
      undefined,
      undefined,
    ]);
    expect(left.instances(/^InService$/)).toHaveLength(1);
  });
});

describe("replace before drain", () => {
  /** A one-node group with an agent, running one pod. */
  async function single(name, options = {}) {
    sandbox.setAgents(true);
    const spot = group(name);
    await spot.create({ size: 1, spot: true, ...options }, auto({ minSize: 1 }));
    const [machine] = await spot.settled(1);
    await waitFor(() => sandbox.host.find(machine.id).agent?.logs() || false);
    sandbox.setAgents(false);
    await spot.run(1);
    await sandbox.readyPods(name, 1);
    return { spot, machine };
  }

  test("holds the eviction until the replacement is Ready, and ends at the size it had", async () => {
    const { spot, machine } = await single("replaced");
    // A slow start, so that an eviction that did not wait would show.
    sandbox.host.quirks = () => ({ startupTaint: { key: "node.cilium.io/agent-not-ready", seconds: 6 } });
    sandbox.interrupt(machine.nodeName, "spot");

    const [replacement] = await waitFor(async () => {
      const inService = await spot.settled(1);
      return inService[0].id !== machine.id && inService;
    });
    expect(spot.sizeCalls([machine.id])).toEqual(["set 2", "terminate -1"]);
    const [moved] = await sandbox.readyPods(spot.name, 1);
    const { metadata } = await kube.get(NODES, replacement.nodeName);
    const evictedAfterMs =
      Date.parse(moved.metadata.creationTimestamp) - Date.parse(metadata.creationTimestamp);
    expect(evictedAfterMs).toBeGreaterThanOrEqual(5000);
    sandbox.host.quirks = () => ({});
  });

  test("raises nothing at the maximum", async () => {
    const { spot, machine } = await single("at-maximum", { max: 1 });
    sandbox.interrupt(machine.nodeName, "spot");
    await waitFor(async () => (await spot.settled(1))[0].id !== machine.id);
    expect(spot.sizeCalls([machine.id])).toEqual(["terminate"]);
  });
});
