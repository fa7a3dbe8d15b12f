import { beforeEach, expect, onTestFinished, test } from "vitest";
import { LEASES, NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { freePort } from "../../src/sandbox/ports.ts";
import { BRISK, groupIn } from "../support/groups.ts";
import { CONTROLLER, DRAIN_HOOK, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

const sandbox = await useSandbox({ agents: false, controller: false });
const { kube, aws, autoScaling, host } = sandbox;
const group = (name) => groupIn(sandbox, name);
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const auto = (more = {}) => ({ autoscaling: { maxSize: 12, scaleDownAfter: "1h", ...more } });
const SET = "autoscaling:SetDesiredCapacity";
const TERMINATE = "autoscaling:TerminateInstanceInAutoScalingGroup";

let serial = 0;
async function startController(env = {}) {
  const controller = await sandbox.startController(withEnv({ ...BRISK, ...env }), `controller-${++serial}`);
  onTestFinished(() => controller.kill());
  return controller;
}

beforeEach(async () => {
  Object.assign(aws.settings, { faults: [], stockOuts: [], beforeCall: undefined, afterCall: undefined });
  // Each test has a controller of its own, which should not be kept busy by the groups of the last.
  for (const { metadata } of await kube.list(NODE_GROUPS)) {
    await kube.patch(NODE_GROUPS, metadata.name, { metadata: { finalizers: null } });
    await kube.delete(NODE_GROUPS, metadata.name);
  }
});

test("a lost reply to a termination is never followed by a second decrement", async () => {
  await startController();
  const lossy = group("lossy");
  await lossy.create({ size: 3 }, { replicas: 3 });
  const ids = idsOf(await lossy.settled(3));
  aws.settings.faults.push({ kind: "lostReply", action: TERMINATE, count: 1 });
  await lossy.declare({ replicas: 2 });
  expect(ids).toEqual(expect.arrayContaining(idsOf(await lossy.settled(2))));
  expect(
    aws.calls.filter(({ action, params }) => action === TERMINATE && ids.includes(params.InstanceId)),
  ).toHaveLength(1);
});

test("a crash just after the size is lowered parks one machine, once", async () => {
  const controller = await startController();
  const crashing = group("crashing");
  const warmPool = { maxPreparedCapacity: 3, reuseOnScaleIn: true };
  await crashing.create(
    { size: 3, userData: addBootGate("", "al2023", []) },
    { aws: { warmPool }, replicas: 3 },
  );
  const ids = idsOf(await crashing.settled(3));
  await crashing.condition("Protected", "True");
  await crashing.run(2);
  const busy = (await sandbox.readyPods(crashing.name, 2)).map(({ spec }) => spec.nodeName).sort();

  aws.settings.afterCall = ({ action }) => (action === SET ? controller.kill() : undefined);
  await crashing.declare({ aws: { warmPool }, replicas: 2 });
  await waitFor(() => controller.pid === undefined);
  expect((await crashing.object()).status.ledger.aws.call).toMatchObject({ from: 3, to: 2 });
  aws.settings.afterCall = undefined;
  await startController();

  expect((await crashing.settled(2, 1)).map(({ nodeName }) => nodeName).sort()).toEqual(busy);
  expect(idsOf(crashing.instances())).toEqual(ids);
  expect(crashing.sizeCalls(ids)).toEqual(["set 2"]);
});

test("a hook is completed though the controller died in the middle of its drain", async () => {
  const controller = await startController();
  const orphaned = group("orphaned");
  await orphaned.create({ size: 1 }, { aws: { warmPool: { maxPreparedCapacity: 0 } } });
  const [{ nodeName }] = await orphaned.settled(1);
  await orphaned.condition("HooksServed", "True");
  await orphaned.run(1, { stopSeconds: 600, graceSeconds: 600 });
  const [{ metadata }] = await sandbox.readyPods(orphaned.name, 1);
  await autoScaling.setDesiredCapacity({ AutoScalingGroupName: orphaned.name, DesiredCapacity: 0 });
  await waitFor(async () => (await kube.get(NODES, nodeName)).spec.unschedulable);
  await controller.kill();
  await orphaned.run(0);
  await kube.delete(PODS, metadata, { gracePeriodSeconds: 0 });

  await startController();
  await orphaned.settled(0);
});

test("a machine that launches just as we give it up costs no busy node", async () => {
  await startController();
  const racing = group("racing");
  const extra = { TerminationPolicies: ["OldestInstance"] };
  await racing.create({ size: 2, instanceType: "c5.large", extra }, auto({ minSize: 2 }));
  const busy = idsOf(await racing.settled(2));
  aws.settings.stockOuts.push({ instanceType: "c5.large" });
  aws.settings.beforeCall = async ({ action, params }) => {
    if (action !== SET || Number(params.DesiredCapacity) !== 2) return;
    aws.settings.stockOuts = [];
    await waitFor(() => racing.instances(/^InService$/).length === 3);
  };
  await racing.run(3);
  await waitFor(() => racing.sizeCalls().includes("set 2"));
  aws.settings.beforeCall = undefined;

  await racing.run(2);
  await sandbox.readyPods(racing.name, 2);
  await racing.settled(2);
  expect(host.violations).toEqual([]);
  const stopped = aws.instances().filter(({ id, state }) => busy.includes(id) && state !== "running");
  expect(racing.sizeCalls(idsOf(stopped)).filter((call) => call.startsWith("terminate"))).toHaveLength(
    stopped.length,
  );
});

test("a victim that a hook holds does not count: the size goes 3, 2, 3", async () => {
  await startController();
  const held = group("held");
  await held.create({ size: 3, hookSeconds: 300 }, { replicas: 3 });
  const ids = idsOf(await held.settled(3));
  await held.declare({ replicas: 2 });
  await waitFor(() => held.instances(/^Terminating:Wait$/).length === 1);
  await held.declare({ replicas: 3 });
  await sandbox.groupNodes(held.name, 3);

  const [{ id: InstanceId }] = held.instances(/^Terminating:Wait$/);
  const hook = {
    AutoScalingGroupName: held.name,
    LifecycleHookName: DRAIN_HOOK,
    LifecycleActionResult: "CONTINUE",
  };
  await autoScaling.completeLifecycleAction({ ...hook, InstanceId });
  await held.settled(3);
  expect(held.sizeCalls(ids)).toEqual(["terminate -1", "set 3"]);
});

test("of a template that never joins only the failed machines go, and the group backs off", async () => {
  const broken = group("broken");
  const healthy = idsOf(
    await sandbox.addGroup(broken.name, { size: 2, extra: { TerminationPolicies: ["OldestInstance"] } }),
  );
  const UserData = Buffer.from("#!/bin/sh\n# sandbox-never-joins\n").toString("base64");
  const version = { LaunchTemplateName: broken.name, SourceVersion: "1", LaunchTemplateData: { UserData } };
  await sandbox.ec2.createLaunchTemplateVersion(version);
  await startController({ NODETIDE_JOIN_TIMEOUT: "3s", NODETIDE_LAUNCH_BACKOFF: "10m" });
  await broken.declare(auto());
  // Until the healthy Nodes have the group's label, no pod fits on them.
  await retry(async () => expect(await broken.nodes()).toHaveLength(2));
  await broken.run(3);

  expect((await broken.condition("CanLaunch", "False", "NeverJoined")).message).toContain("did not join");
  expect(idsOf(await broken.settled(2))).toEqual(healthy);
  expect(broken.sizeCalls(idsOf(aws.instances()))).toContain("terminate -1");
  expect(broken.sizeCalls()).toEqual(["set 3"]);
  await broken.run(0);
});

test("while every call is throttled nothing is taken for gone, and work resumes afterwards", async () => {
  const controller = await startController();
  const throttled = group("throttled");
  await throttled.create({ size: 2 }, { replicas: 2 });
  const ids = idsOf(await throttled.settled(2));
  const { pid } = controller;
  aws.settings.faults.push({ kind: "rateLimit", caller: CONTROLLER });
  await throttled.declare({ replicas: 3 });
  expect((await throttled.condition("Found", "False", "Retrying")).message).toContain("Rate exceeded");
  expect(await throttled.nodes()).toHaveLength(2);
  aws.settings.faults = [];
  expect(idsOf(await throttled.settled(3))).toEqual(expect.arrayContaining(ids));
  expect(controller.pid).toBe(pid);
});

test("when most machines vanish at once, no Node goes until the cluster agrees", async () => {
  const vanishing = group("vanishing");
  const controller = await startController();
  await vanishing.create({ size: 4 }, { replicas: 4 });
  const machines = await vanishing.settled(4);
  await waitFor(async () => (await vanishing.nodes()).length === 4);
  await controller.kill();
  // Detached, they leave the listing while they run on and their Nodes stay Ready.
  const detach = { AutoScalingGroupName: vanishing.name, ShouldDecrementDesiredCapacity: true };
  await autoScaling.detachInstances({ ...detach, InstanceIds: idsOf(machines) });
  await waitFor(() => vanishing.instances().length === 0);
  await startController({ NODETIDE_CLOUD_SETTLE_TIME: "10m" });

  const { message } = await vanishing.condition("Stable", "False", "MassFailure");
  expect(message).toContain("4 of 4");
  for (const { nodeName } of machines) expect(await kube.get(NODES, nodeName)).toBeDefined();
  expect(vanishing.sizeCalls()).toEqual([]);
  expect((await vanishing.object()).status.conditions.map(({ type }) => type)).not.toContain("Sized");

  const [, fix] = /kubectl (label .*)$/.exec(message);
  for (const { nodeName } of machines) await sandbox.kubectl(...fix.replace("NAME", nodeName).split(" "));
  await vanishing.condition("Stable", "True");
  await vanishing.settled(4);
  for (const { nodeName } of machines) expect(await kube.get(NODES, nodeName)).toBeDefined();
});

test("a dry run says what it would do, and writes nothing anywhere", async () => {
  const rehearsed = group("rehearsed");
  await sandbox.addGroup(rehearsed.name, { size: 1 });
  await rehearsed.declare({ aws: { warmPool: { minSize: 1 }, additionalTags: { team: "a" } }, ...auto() });
  await rehearsed.run(2, {
    nodeSelector: { "node.kubernetes.io/instance-type": "m5.large" },
    cpu: "1900m",
    replicas: 30,
  });
  const before = await rehearsed.object();
  const since = aws.calls.length;
  const controller = await startController({ NODETIDE_DRY_RUN: "true", NODETIDE_LEADER_ELECT: "true" });
  await waitFor(
    () =>
      /would grow from 1 to/.test(controller.logs()) &&
      /would call autoscaling:PutWarmPool/.test(controller.logs()),
  );

  const writes = aws.calls
    .slice(since)
    .filter(({ caller, action }) => caller === CONTROLLER && !/:(Describe|Get)/.test(action));
  expect(writes).toEqual([]);
  expect(await rehearsed.object()).toEqual(before);
  expect(await rehearsed.nodes()).toEqual([]);
  expect(await kube.get(LEASES, { name: "nodetide-controller", namespace: "kube-system" })).toBeUndefined();
  await rehearsed.run(0);
});

test("one of two replicas leads, hands over on SIGTERM, and both answer probes and metrics", async () => {
  const start = async () => {
    const port = String(await freePort());
    const controller = await startController({
      NODETIDE_LEADER_ELECT: "true",
      NODETIDE_LEADER_ELECT_LEASE_DURATION: "30s",
      ENABLE_PROBES_SERVER: "true",
      ENABLE_PROMETHEUS_SERVER: "true",
      PROBES_SERVER_PORT: port,
      PROMETHEUS_SERVER_PORT: port,
    });
    const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
    await waitFor(async () => (await get("/readyz")).ok);
    expect(await (await get("/healthz")).json()).toEqual({ health: "OK" });
    return {
      controller,
      leads: async () => /^nodetide_leader 1$/m.test(await (await get("/metrics")).text()),
    };
  };
  const first = await start();
  await waitFor(first.leads);
  const second = await start();
  expect(await second.leads()).toBe(false);

  expect(await first.controller.kill("SIGTERM")).toBe(0);
  await waitFor(second.leads);
  const handed = group("handed");
  await handed.create({ size: 0 }, { replicas: 1 });
  await handed.settled(1);
});
