// The controller is upgraded in the middle of a removal that takes a group from three machines to two.

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { LEDGER_VERSION } from "../../src/api/ledger.ts";
import { NODE_GROUPS, NODES, PODS } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { HELD_TAG } from "../../src/providers/aws/client/held-tags.ts";
import { MINUTE, SECOND } from "../../src/runtime/time.ts";
import { computeAs, ZONE } from "../support/compute.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();
const { kube, aws, gcp, autoScaling, clock } = world;
const PACE = { every: 5 * SECOND };
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const uidsOf = (pods) => pods.map(({ metadata }) => metadata.uid);

/** The fixture as if it had been written just now, about this group and machine. */
function load(fixture, group, id) {
  const text = readFileSync(`test/fixtures/ledger-v1/${fixture}.json`, "utf8");
  const { at, status } = JSON.parse(text);
  const shift = clock.now() - at;
  return JSON.parse(
    text
      .replaceAll(status.ledger.removals[0].id, id)
      .replace(/(?<="cloudGroup": "[^"]*)\w+(?=")/, group)
      .replace(/\b\d{13}\b/g, (ms) => String(Number(ms) + shift))
      .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => new Date(Date.parse(time) + shift).toISOString()),
  );
}

/** Replaces the whole status, so that nothing which today's controller wrote during the set-up remains. */
async function restore(group, nodeName, { status, node }) {
  await kube.patch(NODES, nodeName, node);
  await kube.replace(NODE_GROUPS, { ...(await group.object()), status }, { subresource: "status" });
}

/** Puts a pod on two of the three nodes. A new choice would take the empty node, so a busy one shows the ledger's. */
async function pickNode(group, nodeNames, busy = false) {
  await world.until(async () => (await group.nodes()).length === 3);
  await group.run(2);
  const pods = await world.readyPods(group.name, 2);
  const nodeName = nodeNames.find((name) => pods.some(({ spec }) => spec.nodeName === name) === busy);
  return { nodeName, staying: pods.filter(({ spec }) => spec.nodeName !== nodeName) };
}

async function expectFinished(group, staying) {
  expect((await group.status()).ledger).toMatchObject({ version: LEDGER_VERSION, target: 2, removals: [] });
  expect(uidsOf(await kube.list(PODS))).toEqual(expect.arrayContaining(uidsOf(staying)));
}

const terminate = (ShouldDecrementDesiredCapacity) => (_, InstanceId) =>
  autoScaling.terminateInstanceInAutoScalingGroup({ InstanceId, ShouldDecrementDesiredCapacity });
const lower = (AutoScalingGroupName) =>
  autoScaling.setDesiredCapacity({ AutoScalingGroupName, DesiredCapacity: 2 });

const fixed = (replicas) => ({ replicas });
const scaled = (minSize) => ({ autoscaling: { minSize, maxSize: 3 } });
const pooled = (replicas) => ({
  replicas,
  aws: { warmPool: { maxPreparedCapacity: 3, reuseOnScaleIn: true } },
});

// `arrived` repeats the old controller's call, where that had reached the cloud.
test.for([
  ["draining, for the autoscaler", { fixture: "unneeded", spec: scaled }],
  ["draining, with a pod left", { fixture: "draining", busy: true }],
  ["drained", { fixture: "drained" }],
  ["sent, and the call was lost", { fixture: "sent" }],
  ["sent, and the answer was lost", { fixture: "sent", arrived: terminate(true) }],
  ["sent and answered", { fixture: "answered", arrived: terminate(true) }],
  ["left", { fixture: "left", arrived: terminate(true) }],
  ["unsure", { fixture: "unsure" }],
  ["unsure, and the call came late", { fixture: "unsure", arrived: terminate(true) }],
  ["unsure, and the second call was lost", { fixture: "unsure-sent" }],
  ["unsure and left", { fixture: "unsure-left", arrived: terminate(false) }],
  ["parking, and the call was lost", { fixture: "parking-sent", spec: pooled }],
  ["parking, and the answer was lost", { fixture: "parking-sent", spec: pooled, arrived: lower }],
  ["parking and answered", { fixture: "parking-answered", spec: pooled, arrived: lower }],
])("AWS: %s", async ([title, { fixture, spec = fixed, busy, arrived }]) => {
  const group = world.group(title.replace(/\W+/g, "-"));
  const where = { AutoScalingGroupName: group.name };
  const parks = spec === pooled;
  await group.create({ size: 3, zones: ["us-east-1a"], userData: addBootGate("", "al2023") }, spec(3));
  const machines = await group.settled(3);
  if (parks) await world.until(() => group.inService().every((one) => one.protected));
  const { nodeName, staying } = await pickNode(
    group,
    machines.map((one) => one.nodeName),
    busy,
  );
  const { id } = machines.find((one) => one.nodeName === nodeName);

  world.stopController();
  // That commit wrote no such tags, and removed a machine's protection before it recorded the parking.
  const { Tags } = await world.describeGroup(group.name);
  const ours = Tags.filter(({ Key }) => Key.startsWith(HELD_TAG));
  if (ours.length > 0) await autoScaling.deleteTags({ Tags: ours });
  if (parks)
    await autoScaling.setInstanceProtection({ ...where, InstanceIds: [id], ProtectedFromScaleIn: false });
  await group.declare(spec(2));
  await restore(group, nodeName, load(fixture, group.name, id));
  const since = aws.calls.length;
  await arrived?.(group.name, id);

  await world.restartController();
  await group.settled(2, Number(parks), PACE);
  await world.runFor(3 * MINUTE, MINUTE);

  const resizes = aws.calls
    .slice(since)
    .filter(
      ({ params, error }) =>
        !error &&
        (params.DesiredCapacity !== undefined || String(params.ShouldDecrementDesiredCapacity) === "true"),
    );
  expect(resizes).toHaveLength(1);
  // The first call may yet arrive, and would then lower the size a second time.
  if (fixture.startsWith("unsure")) expect(group.sizeCalls([id])).not.toContain("terminate -1");
  expect(await group.desired()).toBe(2);
  expect(idsOf(group.inService())).toEqual(idsOf(machines).filter((one) => one !== id));
  expect(idsOf(group.instances(/^Warmed:/))).toEqual(parks ? [id] : []);
  await expectFinished(group, staying);
});

test.for([
  ["drained", { fixture: "gcp-drained" }],
  ["deleting, and the call was lost", { fixture: "gcp-sent" }],
  ["deleting, and the answer was lost", { fixture: "gcp-sent", arrived: true }],
  ["deleting and answered", { fixture: "gcp-answered", arrived: true }],
])("GCP: %s", async ([title, { fixture, arrived }]) => {
  const { isSettled, insertsOf } = watchGcpGroups(world);
  const group = world.group(`vms-${title.replace(/\W+/g, "-")}`);
  const declare = (replicas) => world.apply(gcpGroup(group.name, { replicas }, { zones: [ZONE] }));
  await declare(3);
  const names = await world.until(() => isSettled(group.name, 3));
  const { nodeName, staying } = await pickNode(group, names);

  world.stopController();
  await declare(2);
  const stored = load(fixture, group.name, nodeName);
  const [deletion] = stored.status.ledger.gcp.deletions;
  // The cloud remembers request ids from one test to the next, and names its own operations.
  if (deletion) deletion.requestId = crypto.randomUUID();
  if (arrived) {
    const path = `zones/${ZONE}/instances/${nodeName}?requestId=${deletion.requestId}`;
    const { name } = await computeAs(gcp).call("DELETE", path);
    deletion.operation &&= name;
  }
  await restore(group, nodeName, stored);

  await world.restartController();
  await world.until(() => isSettled(group.name, 2), PACE);
  await world.runFor(3 * MINUTE, MINUTE);

  expect(await isSettled(group.name, 2)).toEqual(names.filter((name) => name !== nodeName));
  expect(insertsOf(group.name)).toHaveLength(3);
  await expectFinished(group, staying);
});
