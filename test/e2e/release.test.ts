import { expect, test } from "vitest";
import { ANNOTATIONS, FINALIZER, HOOKS, LABELS } from "../../src/api/marks.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { CLUSTER_TAG, helm, iamPolicy, installChart, installedController } from "../support/chart.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { BRISK, groupIn } from "../support/groups.ts";
import { DRAIN_HOOK, retry, useSandbox, waitFor } from "../support/sandbox.ts";

const sandbox = await useSandbox({ crd: false, agents: false, controller: false, chart: false });
const { kube, aws, autoScaling } = sandbox;
const { settled, vmsOf } = watchGcpGroups(sandbox);
const install = () => installChart(sandbox, { agent: { enabled: false }, controller: { replicas: 0 } });
await install();
const launch = installedController(sandbox, { ...BRISK, NODETIDE_LEADER_ELECT_LEASE_DURATION: "12s" });
const controller = await sandbox.startController(launch);

Object.assign(aws.settings.policies, { leaver: [iamPolicy("release")], reader: [iamPolicy("doctor")] });
const release = (...args) => sandbox.nodetide(["release", ...args], { env: { AWS_ACCESS_KEY_ID: "leaver" } });
const idsOf = (group) =>
  group
    .instances()
    .filter(({ state }) => state !== "terminated")
    .map(({ id }) => id)
    .sort();
const hooksOf = async ({ name }) =>
  (await autoScaling.describeLifecycleHooks({ AutoScalingGroupName: name })).LifecycleHooks.map(
    ({ LifecycleHookName }) => LifecycleHookName,
  );
const protectedIn = (group) =>
  group
    .instances()
    .filter((one) => one.protected)
    .map(({ id }) => id);
const resize = ({ name }, DesiredCapacity) =>
  autoScaling.setDesiredCapacity({ AutoScalingGroupName: name, DesiredCapacity });

/** A group whose machines nodetide protects, with both its hooks beside one of the user's. */
async function heldGroup(name, replicas, warm, options = {}) {
  const group = groupIn(sandbox, name);
  const warmPool = { maxPreparedCapacity: replicas + warm, reuseOnScaleIn: true };
  const userData = addBootGate("", "al2023", []);
  await sandbox.addGroup(name, { size: replicas, tags: CLUSTER_TAG, userData, hookSeconds: 300, ...options });
  const declare = (size) => group.declare({ aws: { warmPool }, replicas: size });
  await options.before?.(group);
  await declare(replicas);
  await group.settled(replicas, warm);
  await waitFor(() => protectedIn(group).length === replicas);
  return { ...group, scaleTo: declare };
}

async function expectLetGo(group, stillProtected = []) {
  expect(await hooksOf(group)).toEqual([DRAIN_HOOK]);
  expect(protectedIn(group)).toEqual(stillProtected);
  const { NewInstancesProtectedFromScaleIn, WarmPoolConfiguration, Tags } = await sandbox.describeGroup(
    group.name,
  );
  expect(Tags.filter(({ Key }) => Key.startsWith("nodetide.io/"))).toEqual([]);
  expect(NewInstancesProtectedFromScaleIn).toBe(false);
  expect(WarmPoolConfiguration.Status).toBeUndefined();
}

const pinFirst = (group) =>
  autoScaling.setInstanceProtection({
    AutoScalingGroupName: group.name,
    InstanceIds: [idsOf(group)[0]],
    ProtectedFromScaleIn: true,
  });
const [draining, starting, crowded] = await Promise.all([
  heldGroup("draining", 2, 1),
  heldGroup("starting", 1, 0, { before: pinFirst }),
  heldGroup("crowded", 2, 0),
]);

test("changes nothing while a controller runs, and says what to do", async () => {
  const { code, stderr } = await release("draining");
  expect(code).toBe(1);
  expect(stderr).toContain("kubectl delete nodegroup draining");
  expect(await hooksOf(draining)).toContain(HOOKS.launch);
});

test("helm uninstall, in the middle of a drain, removes no machine", async () => {
  await draining.run(2, { stopSeconds: 500, graceSeconds: 500 });
  await sandbox.readyPods("draining", 2);
  const before = idsOf(draining);
  await draining.scaleTo(1);
  await waitFor(async () => (await draining.nodes()).some(({ spec }) => spec.unschedulable));

  await helm(sandbox, ["uninstall", "nodetide"]);
  await controller.kill("SIGTERM");
  expect(idsOf(draining)).toEqual(before);
  expect((await draining.object()).metadata).toMatchObject({ finalizers: [FINALIZER] });
});

test("a dry run, a wrong name and a lack of rights all leave the record of what is held", async () => {
  const before = await kube.list(NODE_GROUPS);
  const [dry, wrong, denied] = await Promise.all([
    release("--dry-run"),
    release("drainign"),
    sandbox.nodetide(["release", "draining"], { env: { AWS_ACCESS_KEY_ID: "reader" } }),
  ]);
  expect(dry).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("(dry run) draining: Removed scale-in protection"),
  });
  expect(wrong).toMatchObject({ code: 1, stderr: expect.stringContaining("crowded, draining, starting") });
  expect(denied).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("autoscaling:DeleteLifecycleHook"),
  });
  expect(await kube.list(NODE_GROUPS)).toEqual(before);
  expect(protectedIn(draining)).toHaveLength(2);
  expect((await draining.nodes()).filter(({ spec }) => spec.unschedulable)).toHaveLength(1);
});

test("lets go of one group: protection, hooks, taints and finalizer, and nobody else's", async () => {
  const [cordoned, other] = (await draining.nodes()).sort((a) => (a.spec.unschedulable ? -1 : 1));
  const theirs = { key: "theirs", effect: "NoSchedule" };
  await sandbox.kubectl("cordon", other.metadata.name);
  await sandbox.kubectl("taint", "node", cordoned.metadata.name, "theirs:NoSchedule");
  const before = idsOf(draining);

  expect(await release("draining")).toMatchObject({ code: 0 });
  await expectLetGo(draining);
  expect(idsOf(draining)).toEqual(before);
  const { metadata, status } = await draining.object();
  expect([metadata.finalizers, status.held, status.ledger]).toEqual([undefined, undefined, undefined]);
  await retry(async () => {
    const { metadata, spec } = await kube.get(NODES, cordoned.metadata.name);
    expect([spec.unschedulable, spec.taints, metadata.annotations?.[ANNOTATIONS.controllerRecord]]).toEqual([
      undefined,
      [theirs],
      undefined,
    ]);
    expect(metadata.labels[LABELS.nodeGroup]).toBe("draining");
  });
  expect((await kube.get(NODES, other.metadata.name)).spec.unschedulable).toBe(true);
  expect(protectedIn(crowded)).toHaveLength(2);
});

test("lets go of all, with a machine on the launch hook, more machines than places, and a lost status", async () => {
  await kube.patch(NODE_GROUPS, "starting", { status: null }, { subresource: "status" });
  const pinned = idsOf(starting);
  await Promise.all([resize(starting, 2), resize(crowded, 1)]);
  await waitFor(() => starting.instances(/^Pending:Wait$/).length === 1);
  const before = [idsOf(starting), idsOf(crowded)];

  const { code, stdout } = await release();
  expect([code, stdout]).toEqual([0, expect.stringContaining("Raised the desired capacity from 1 to 2")]);
  await expectLetGo(starting, pinned);
  await expectLetGo(crowded);
  expect(await crowded.desired()).toBe(2);
  expect(
    [starting, crowded].map((group) =>
      group
        .instances(/^InService$/)
        .map(({ id }) => id)
        .sort(),
    ),
  ).toEqual(before);
  expect(await release()).toMatchObject({
    code: 0,
    stdout: expect.not.stringMatching(/Removed|Raised|Lifted/),
  });
});

test("deleting the CRD removes only the machines of a group that asked for that", async () => {
  await sandbox.kubectl("delete", "nodegroups", "draining", "starting");
  await install();
  await controller.start();
  await sandbox.apply(
    gcpGroup("kept", { replicas: 1 }),
    gcpGroup("asked", { replicas: 1 }, { deletionPolicy: "Delete" }),
  );
  await Promise.all([
    settled("kept", 1),
    settled("asked", 1),
    waitFor(() => protectedIn(crowded).length === 2),
  ]);
  const before = idsOf(crowded);

  await sandbox.kubectl("delete", "crd", "nodegroups.nodetide.io");
  await expectLetGo(crowded);
  expect(idsOf(crowded)).toEqual(before);
  expect([vmsOf("kept").length, vmsOf("asked").length]).toEqual([1, 0]);
});

test("with no controller, release ends a deletion of the CRD that waits for one", async () => {
  await sandbox.kubectl("apply", "-f", "charts/nodetide/crds");
  await retry(() => crowded.scaleTo(2));
  await waitFor(() => protectedIn(crowded).length === 2);
  await controller.kill("SIGTERM");
  const before = idsOf(crowded);
  await sandbox.kubectl("delete", "crd", "nodegroups.nodetide.io", "--wait=false");
  await waitFor(async () => (await crowded.object()).metadata.deletionTimestamp);

  expect(await release()).toMatchObject({ code: 0 });
  await sandbox.kubectl("delete", "crd", "nodegroups.nodetide.io", "--ignore-not-found");
  await expectLetGo(crowded);
  expect(idsOf(crowded)).toEqual(before);
  expect(await release()).toMatchObject({ code: 0, stdout: "There are no NodeGroups to release.\n" });
});
