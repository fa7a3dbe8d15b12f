// Labels, tags, discovery and scaling against an imitation of AWS that owes nothing to the sandbox's.

import { expect, test } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { deployment, nodeGroup, retry, useCluster, waitFor } from "../support/cluster.ts";
import { startMoto } from "../support/moto.ts";

const cluster = await useCluster({ crd: true });
const { kube } = cluster;

const byKey = (tags = []) => Object.fromEntries(tags.map(({ Key, Value }) => [Key, Value]));

async function startBoth(context, args = []) {
  const moto = await startMoto(context);
  context.onTestFinished(() => moto.close());
  const flags = ["--leader-elect=false", "--resync-interval=1s", ...args];
  const controller = await cluster.startNodetide(["controller", ...flags], { env: moto.env });
  context.onTestFinished(() => controller.kill());
  return moto;
}

test("labels Nodes, tags a group and its instances, and discovers another", async (context) => {
  const moto = await startBoth(context, [
    "--default-tags=org=x",
    "--node-group-auto-discovery=asg:tag=on,env=prod",
    "--discovered-engine=None",
  ]);
  const { autoScaling, ec2 } = moto;
  const theirs = { "kubernetes.io/cluster/default_prod": "owned", "aws:cloudformation:stack-name": "stack" };
  await moto.createGroup("web", { size: 2, tags: { ...theirs, junk: "x" } });
  await moto.createGroup("found", { size: 0, tags: { on: "", env: "prod" } });
  await moto.createGroup("passed-over", { size: 0, tags: { on: "", env: "test" } });
  const ids = (await moto.describeGroup("web")).Instances.map(({ InstanceId }) => InstanceId);
  const { Instances } = await ec2.runInstances({
    ImageId: "ami-12c6146b",
    MinCount: 1,
    MaxCount: 1,
    InstanceMarketOptions: { MarketType: "spot" },
  });

  const lifecycles = {
    "i-0123456789abcdef0": undefined,
    [ids[0]]: "on-demand",
    [Instances[0].InstanceId]: "spot",
  };
  for (const name of Object.keys(lifecycles)) {
    await kube.create(NODES, { metadata: { name }, spec: { providerID: `aws:///us-east-1a/${name}` } });
  }
  await retry(async () => {
    const labels = (await kube.list(NODES)).map(({ metadata }) => metadata.labels ?? {});
    const seen = labels.map((one) => [one[LABELS.instanceId], one[LABELS.lifecycle]]);
    expect(Object.fromEntries(seen)).toStrictEqual(lifecycles);
  });

  const declare = (aws) => cluster.apply(nodeGroup("web", { aws: { autoScalingGroup: "web", ...aws } }));
  const groupHas = (tags) =>
    retry(async () => expect(byKey((await moto.describeGroup("web")).Tags)).toEqual(tags));
  const instancesHave = (key, value) =>
    retry(async () => {
      const { Reservations } = await ec2.describeInstances({ InstanceIds: ids });
      const values = Reservations.flatMap((one) => one.Instances.map(({ Tags }) => byKey(Tags)[key]));
      expect(values).toEqual([value, value]);
    });
  await declare({ additionalTags: { team: "a" } });
  await groupHas({ ...theirs, junk: "x", org: "x", team: "a" });
  await instancesHave("team", "a");
  await waitFor(async () => (await kube.get(NODES, ids[0])).metadata.labels[LABELS.nodeGroup] === "web");

  await autoScaling.deleteTags({
    Tags: [{ ResourceId: "web", ResourceType: "auto-scaling-group", Key: "team" }],
  });
  await groupHas({ ...theirs, junk: "x", org: "x", team: "a" });

  await declare({ tagPruning: "Unlisted" });
  await groupHas({ ...theirs, org: "x" });
  await instancesHave("team", undefined);

  await waitFor(async () => byKey((await moto.describeGroup("found")).Tags).org === "x");
  expect((await kube.list(NODE_GROUPS)).map(({ metadata }) => metadata.name)).toEqual(["found", "web"]);
});

test("scales a group up for pending pods, and down by the id of the idle machine", async (context) => {
  const moto = await startBoth(context);
  await moto.createGroup("scaled", { size: 0 });
  const autoscaling = { maxSize: 5, scaleDownAfter: "1s" };
  await cluster.apply(nodeGroup("scaled", { aws: { autoScalingGroup: "scaled" }, autoscaling }));
  const run = (replicas) =>
    cluster.apply(
      deployment("load", { replicas, cpu: "1200m", nodeSelector: { [LABELS.nodeGroup]: "scaled" } }),
    );
  const instances = (count) =>
    retry(async () => {
      const { DesiredCapacity, Instances } = await moto.describeGroup("scaled");
      expect([DesiredCapacity, Instances.length]).toEqual([count, count]);
      return Instances;
    });

  await run(2);
  // moto runs nothing on its instances, so the test stands in for their kubelets.
  for (const { InstanceId: id, AvailabilityZone: zone } of await instances(2)) {
    await cluster.addNode({ id, zone, nodeName: id });
  }
  await cluster.readyPods("load", 2);
  await run(1);
  const [{ spec }] = await cluster.readyPods("load", 1);
  expect(await instances(1)).toMatchObject([{ InstanceId: spec.nodeName }]);
});
