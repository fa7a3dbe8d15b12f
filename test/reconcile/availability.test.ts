import { expect, onTestFinished, test } from "vitest";
import { ANNOTATIONS, LABELS } from "../../src/api/marks.ts";
import { isReadyPod } from "../../src/api/pods.ts";
import { isReleased } from "../../src/api/released-pod.ts";
import { releaseNodes } from "../../src/controller/nodegroup/release.ts";
import { Informer } from "../../src/kube/informer.ts";
import { NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { silentLog } from "../../src/runtime/log.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { retry, waitFor } from "../support/wait.ts";
import { budget, deployment, useWorld } from "../support/world.ts";

const world = await useWorld();
const { kube } = world;
const FIRST = { disruption: { startBeforeEvict: true } };
const SLOWLY = { every: 10 * SECOND };
const podsOf = (app) => kube.list(PODS, { labelSelector: `app=${app}` });
const released = async () => (await kube.list(PODS)).filter(isReleased);
const replace = ({ nodeName }) =>
  kube.patch(NODES, nodeName, { metadata: { annotations: { [ANNOTATIONS.replace]: "true" } } });

/** One node, which runs these Deployments. It follows the fewest Ready pods and the most live ones that each has. */
async function oneNode(name, spec, apps, ...more) {
  const group = world.group(name);
  await group.create({ size: 1, zones: ["us-east-1a"] }, { replicas: 1, ...spec });
  const [machine] = await group.settled(1);
  await world.apply(...apps, ...more);
  const before = {};
  for (const { metadata, spec } of apps)
    before[metadata.name] = await world.readyPods(metadata.name, spec.replicas);

  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const pods = new Informer(kube, PODS, { log: silentLog });
  void pods.run(stop.signal);
  await pods.ready;
  const [fewest, most, ownerless] = [{}, {}, []];
  pods.onChange((pod) => {
    if (pod && !pod.metadata.ownerReferences?.length) ownerless.push(pod.metadata.name);
    for (const app of Object.keys(before)) {
      const live = pods
        .list()
        .filter(({ metadata }) => metadata.labels.app === app && !metadata.deletionTimestamp);
      fewest[app] = Math.min(fewest[app] ?? Infinity, live.filter(isReadyPod).length);
      most[app] = Math.max(most[app] ?? 0, live.length);
    }
  });
  const isGone = () => group.instances().every(({ id }) => id !== machine.id);
  return { group, machine, before, fewest, most, ownerless, isGone };
}

function badImage({ name }) {
  const LaunchTemplateData = {
    UserData: Buffer.from("#!/bin/sh\n# sandbox-pods-never-ready\n").toString("base64"),
  };
  return world.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: name,
    SourceVersion: "1",
    LaunchTemplateData,
  });
}

/** It is the only pod again, as its ReplicaSet made it. */
const isBack = async ({ metadata: { uid, labels, ownerReferences } }) =>
  expect(
    (await podsOf(labels.app))
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(({ metadata }) => [metadata.uid, metadata.labels, metadata.ownerReferences.map((one) => one.uid)]),
  ).toEqual([[uid, labels, [ownerReferences[0].uid]]]);

test("a replacement keeps a Ready pod of each Deployment that allows two, across a crash", async () => {
  const recreated = deployment("recreated");
  recreated.spec.strategy = { type: "Recreate" };
  const { machine, fewest, most, ownerless, isGone } = await oneNode(
    "moved",
    FIRST,
    [deployment("single", { startSeconds: 1 }), deployment("both", { replicas: 2 }), recreated],
    budget("single", { minAvailable: 1 }),
    budget("both", { minAvailable: 2 }),
  );
  await replace(machine);
  await world.until(async () => (await released()).length > 0);
  await world.restartController();
  await world.until(isGone);
  expect(fewest).toEqual({ single: 1, both: 2, recreated: 0 });
  expect(most).toEqual({ single: 2, both: 3, recreated: 1 });
  expect([ownerless, await released()]).toEqual([[], []]);
});

test("a second pod that is never Ready on the canary halts the roll, and the old pod serves on", async () => {
  const { group, before, fewest } = await oneNode(
    "probed",
    { ...FIRST, renewal: { soak: "15m" } },
    [deployment("single")],
    budget("single", { minAvailable: 1 }),
  );
  await badImage(group);
  await world.until(async () => (await group.status()).ledger.renewal?.suspect !== undefined, SLOWLY);
  await group.condition("UpToDate", "False", "Halted", { every: 2 * MINUTE });
  await group.settled(1);
  await world.until(() => isBack(before.single[0]));
  expect(fewest).toEqual({ single: 1 });
});

test("with no second copies, a bad canary gets one pod that has a sibling, and no other", async () => {
  const { group, before, fewest } = await oneNode("ordered", { renewal: { soak: "1m" } }, [
    deployment("single"),
    deployment("pair", { replicas: 2 }),
    deployment("trio", { replicas: 3 }),
  ]);
  await badImage(group);
  await world.until(async () => (await group.status()).ledger.renewal?.suspect !== undefined, SLOWLY);
  // It refuses even the unready pod's eviction.
  await world.apply(budget("pair", { minAvailable: 2 }));
  await group.condition("UpToDate", "False", "Halted", SLOWLY);
  await group.settled(1);
  await world.readyPods("pair", 2);
  await isBack(before.single[0]);
  expect([fewest.single, fewest.pair + fewest.trio]).toEqual([1, 4]);
});

test("a second pod that has no node is undone by a time-out, the setting, a release and a deletion", async () => {
  const { group, before, fewest } = await oneNode("undone", FIRST, [deployment("single")]);
  const [pod] = before.single;
  const shrink = async (more = {}) => {
    await group.declare({ replicas: 0, ...FIRST, ...more });
    await world.until(async () => (await podsOf("single")).length === 2);
  };
  await shrink();
  expect((await released())[0].metadata.labels[LABELS.releasedHash]).toBe(
    pod.metadata.labels["pod-template-hash"],
  );
  const { message } = await group.condition("CanRemove", "False", "BackingOff", { every: 3 * MINUTE });
  expect(message).toContain("waits for its replacement to be Ready");
  await world.until(() => isBack(pod));

  await shrink({ renewal: {} });
  await group.declare({ replicas: 0 });
  await waitFor(async () => (await group.nodes())[0].spec.unschedulable !== true);
  await group.declare({ replicas: 1 });
  await world.until(() => isBack(pod));

  await shrink();
  world.stopController();
  await releaseNodes({ kube, say() {} }, await group.nodes());
  await retry(() => isBack(pod));

  await world.restartController();
  await shrink();
  world.stopController();
  await kube.delete(NODE_GROUPS, group.name);
  await world.restartController();
  await world.until(async () => !(await group.object()));
  await retry(() => isBack(pod));
  expect(fewest).toEqual({ single: 1 });
});

test("scale-down moves a single replica under minAvailable: 1, and not under maxUnavailable: 0", async () => {
  const { group, machine, fewest, isGone } = await oneNode(
    "shrunk",
    FIRST,
    [deployment("single")],
    budget("single", { maxUnavailable: 0 }),
  );
  await group.declare({ replicas: 2, ...FIRST });
  const other = (await group.settled(2)).find(({ id }) => id !== machine.id);
  const annotations = { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" };
  await kube.patch(NODES, other.nodeName, { metadata: { annotations } });
  await group.declare({ autoscaling: { maxSize: 2, scaleDownAfter: "1s" }, ...FIRST });
  await world.runFor(20 * MINUTE, 5 * MINUTE);
  expect([isGone(), await released()]).toEqual([false, []]);
  await world.apply(budget("single", { minAvailable: 1 }));
  await world.until(isGone, SLOWLY);
  expect(fewest).toEqual({ single: 1 });
});
