import { afterEach, expect, test } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { NODES } from "../../src/kube/resources.ts";
import { CONTROLLER, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

// No CRD, no cluster name and no agent: the labeller needs none of them.
const sandbox = await useSandbox({ agents: false, controller: false, crd: false });
const { aws, kube } = sandbox;

let controller;
let serial = 0;

async function start(env = {}) {
  controller = await sandbox.startController(
    withEnv({ NODETIDE_CLUSTER_NAME: "", ...env }),
    `controller-${++serial}`,
  );
}

afterEach(async () => {
  await controller.kill();
  Object.assign(aws.settings, {
    policies: {},
    faults: [],
    listLagSeconds: 0,
    pageSize: 1000,
    beforeCall: undefined,
  });
  for (const { metadata } of await kube.list(NODES)) await kube.delete(NODES, metadata.name);
  aws.calls.length = 0;
});

const register = (name, providerID, labels = {}) =>
  kube.create(NODES, { metadata: { name, labels }, spec: { providerID } });
const labelsOf = async (name) => (await kube.get(NODES, name)).metadata.labels ?? {};
const hasLabels = (name, labels) => retry(async () => expect(await labelsOf(name)).toEqual(labels));
const instance = (options) => aws.addBareInstances(1, options)[0];
const lookups = () => aws.calls.filter(({ action }) => action === "ec2:DescribeInstances");

const idOnly = (id) => ({ [LABELS.instanceId]: id, [LABELS.eksctlInstanceId]: id });
const all = (id, lifecycle) => ({
  ...idOnly(id),
  [LABELS.lifecycle]: lifecycle,
  [LABELS.eksctlLifecycle]: lifecycle,
});

test("labels EC2 nodes at once, skips foreign ones, and follows when late data comes", async () => {
  const [onDemand, spot, late] = [instance(), instance({ spot: true }), instance()];
  const vanished = "i-0123456789abcdef0";
  await register("on-demand", onDemand.providerId);
  await register("spot", `aws://${spot.zone}/${spot.id}`);
  await register("vanished", `aws:///us-east-1a/${vanished}`);
  await register("fargate", "aws:///us-east-1a/0a1b/fargate-ip-10-0-0-1.ec2.internal");
  await register("hybrid", `eks-hybrid:///us-east-1/prod/${onDemand.id}`);
  await register("late");
  await start();
  await hasLabels("on-demand", all(onDemand.id, "on-demand"));
  await hasLabels("spot", all(spot.id, "spot"));
  await hasLabels("vanished", idOnly(vanished));

  await kube.patch(NODES, "late", { spec: { providerID: late.providerId } });
  await hasLabels("late", all(late.id, "on-demand"));

  // From this read on, EC2 shows nothing newer.
  aws.settings.listLagSeconds = 3600;
  await sandbox.ec2.describeInstances({});
  const unlisted = instance({ spot: true });
  await register("unlisted", unlisted.providerId);
  await hasLabels("unlisted", idOnly(unlisted.id));
  aws.settings.listLagSeconds = 0;
  await hasLabels("unlisted", all(unlisted.id, "spot"));

  expect([await labelsOf("fargate"), await labelsOf("hybrid")]).toEqual([{}, {}]);
  expect(await labelsOf("vanished")).toEqual(idOnly(vanished));
  expect(controller.logs()).not.toMatch(/fargate|hybrid/);
});

test("mends its own labels, never overwrites eksctl's, and labels a Node that registers again", async () => {
  const [first, second] = [instance({ spot: true }), instance()];
  await register("node", first.providerId, {
    [LABELS.eksctlLifecycle]: "mine",
    [LABELS.lifecycle]: "on-demand",
  });
  await start();
  const expected = { ...all(first.id, "spot"), [LABELS.eksctlLifecycle]: "mine" };
  await hasLabels("node", expected);

  const labels = { [LABELS.instanceId]: null, [LABELS.lifecycle]: "on-demand" };
  await kube.patch(NODES, "node", { metadata: { labels } });
  await hasLabels("node", expected);

  await kube.delete(NODES, "node");
  await register("node", second.providerId);
  await hasLabels("node", all(second.id, "on-demand"));
});

test("shares calls between Nodes, follows pages, and after a restart writes nothing", async () => {
  const instances = aws.addBareInstances(210);
  await Promise.all(instances.map(({ nodeName, providerId }) => register(nodeName, providerId)));
  aws.settings.pageSize = 150;
  await start();
  const labelled = () => kube.list(NODES, { labelSelector: `${LABELS.lifecycle}=on-demand` });
  await waitFor(async () => (await labelled()).length === 210);
  expect(lookups()).toHaveLength(3);

  await controller.kill();
  await start({ NODETIDE_LOG_LEVEL: "debug" });
  await waitFor(() => lookups().length === 6);
  const last = instance();
  await register("last", last.providerId);
  await hasLabels("last", all(last.id, "on-demand"));
  expect(
    controller
      .logs()
      .match(/Labelling the Node.*/g)
      .filter((line) => !line.includes("last")),
  ).toEqual([]);
});

test("without permission, sets the instance id and says so once", async () => {
  aws.settings.policies = { [CONTROLLER]: [] };
  await start({ NODETIDE_EKSCTL_LABELS: "false" });
  for (const { id, nodeName, providerId } of aws.addBareInstances(3)) {
    await register(nodeName, providerId);
    await hasLabels(nodeName, { [LABELS.instanceId]: id });
  }
  expect(controller.logs().match(/instance id only.*ec2:DescribeInstances/g)).toHaveLength(1);
});

test("sets the instance id while EC2 hangs, and the lifecycle after it has failed and recovered", async () => {
  let answer;
  const held = new Promise((resolve) => {
    answer = resolve;
  });
  aws.settings.beforeCall = () => held;
  aws.settings.faults = [{ kind: "serverError", count: 4 }];
  const { id, providerId } = instance();
  await register("node", providerId);
  await start();
  await hasLabels("node", idOnly(id));
  answer();
  await hasLabels("node", all(id, "on-demand"));
});

test("a dry run labels nothing", async () => {
  await register("node", instance().providerId);
  await start({ NODETIDE_DRY_RUN: "true" });
  await waitFor(() => controller.logs().includes("would label"));
  await controller.kill("SIGTERM");
  expect(await labelsOf("node")).toEqual({});
});
