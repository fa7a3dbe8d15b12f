import { afterEach, expect, test } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { EVENTS, NODE_GROUPS } from "../../src/kube/resources.ts";
import { CONTROLLER, nodeGroup, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

const sandbox = await useSandbox({ agents: false, controller: false });
const { aws, kube, autoScaling } = sandbox;

const OPTION = "k8s.io/cluster-autoscaler/node-template/autoscaling-options/";
let controller;
let serial = 0;

async function start(selector, env = {}) {
  await controller?.kill();
  const launch = withEnv({
    NODETIDE_NODE_GROUP_AUTO_DISCOVERY: selector,
    NODETIDE_RESYNC_INTERVAL: "1s",
    ...env,
  });
  controller = await sandbox.startController(launch, `controller-${++serial}`);
}

afterEach(async () => {
  await controller?.kill();
  Object.assign(aws.settings, { faults: [], pageSize: 1000, beforeCall: undefined });
  for (const { metadata } of await kube.list(NODE_GROUPS)) {
    await kube.patch(NODE_GROUPS, metadata.name, { metadata: { finalizers: null } });
    await kube.delete(NODE_GROUPS, metadata.name);
  }
});

const discovered = () => kube.list(NODE_GROUPS, { labelSelector: LABELS.discovered });
const discovers = (...names) =>
  retry(async () => expect((await discovered()).map(({ metadata }) => metadata.name)).toEqual(names));
const specOf = async (name) => (await kube.get(NODE_GROUPS, name))?.spec;
const hasSpec = (name, spec) => retry(async () => expect(await specOf(name)).toMatchObject(spec));
const isListing = ({ caller, params }) =>
  caller === CONTROLLER && params.Filters?.[0].Name?.startsWith("tag");

/** A change to any NodeGroup brings the next listing forward. */
const touch = (name) =>
  kube.patch(NODE_GROUPS, name, { spec: { aws: { additionalTags: { n: `${++serial}` } } } });

test("makes NodeGroups for the groups with every tag, and follows their bounds and options", async () => {
  const tags = { on: "", cluster: "prod" };
  const options = { [`${OPTION}scaledownunneededtime`]: "2m0s", [`${OPTION}scaledownunreadytime`]: "1m" };
  await sandbox.createGroup("web", { size: 1, min: 1, max: 4, tags: { ...tags, ...options } });
  await sandbox.createGroup("Batch_Jobs", { size: 0, tags });
  await sandbox.createGroup("staging", { size: 0, tags: { ...tags, cluster: "staging" } });
  await sandbox.createGroup("off", { size: 0, tags: { cluster: "prod" } });
  await sandbox.eks.createNodegroup({
    clusterName: "sandbox",
    nodegroupName: "managed",
    scalingConfig: { minSize: 0, maxSize: 2, desiredSize: 0 },
    subnets: ["subnet-a"],
    nodeRole: "arn:aws:iam::123456789012:role/node",
  });
  aws.settings.pageSize = 1;
  await start(
    "asg:tag=on,cluster=prod;asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/sandbox",
  );
  await discovers(expect.stringMatching(/^batch-jobs-/), "managed", "web");
  await hasSpec("managed", { aws: { eksNodeGroup: { cluster: "sandbox", name: "managed" } } });
  await hasSpec("web", {
    aws: { autoScalingGroup: "web" },
    autoscaling: { minSize: 1, maxSize: 4, engine: "Builtin", scaleDownAfter: "2m0s" },
  });
  await retry(async () => {
    const [event] = await kube.list(EVENTS, {
      fieldSelector: "involvedObject.name=web,reason=OptionIgnored",
    });
    expect(event.message).toContain("scaledownunreadytime");
  });

  await autoScaling.updateAutoScalingGroup({ AutoScalingGroupName: "web", MinSize: 0, MaxSize: 7 });
  await kube.patch(NODE_GROUPS, "web", { spec: { autoscaling: { priority: 5 } } });
  await hasSpec("web", { autoscaling: { minSize: 0, maxSize: 7, priority: 5 } });

  await start("asg:tag=on,cluster=prod", { NODETIDE_DISCOVERED_ENGINE: "None" });
  await waitFor(async () => (await specOf("web")).autoscaling === undefined);
  await discovers(expect.stringMatching(/^batch-jobs-/), "web");
  await start("");
  await discovers();
  expect(aws.instances("web").map(({ lifecycleState }) => lifecycleState)).toEqual(["InService"]);
});

test("gives way to users' NodeGroups, and never writes their specs", async () => {
  for (const name of ["claimed", "applied", "namesake"])
    await sandbox.createGroup(name, { size: 0, tags: { shared: "" } });
  await sandbox.apply(nodeGroup("namesake", { aws: { autoScalingGroup: "elsewhere" } }));
  await start("asg:tag=shared");
  await discovers("applied", "claimed", expect.stringMatching(/^namesake-/));

  await sandbox.apply(
    nodeGroup("mine", { aws: { autoScalingGroup: "claimed", additionalTags: { by: "user" } } }),
    nodeGroup("applied", { aws: { autoScalingGroup: "applied" }, autoscaling: { maxSize: 2 } }),
  );
  await discovers(expect.stringMatching(/^namesake-/));
  await waitFor(async () => (await sandbox.describeGroup("claimed")).Tags.some(({ Key }) => Key === "by"));
  await hasSpec("applied", { autoscaling: { maxSize: 2 } });
  for (const name of ["mine", "namesake"])
    expect((await kube.get(NODE_GROUPS, name)).metadata.generation).toBe(1);

  await kube.delete(NODE_GROUPS, "mine");
  await discovers("claimed", expect.stringMatching(/^namesake-/));
});

test("a failed listing, or one that lacks a group just once, removes nothing", async () => {
  await sandbox.createGroup("kept", { size: 0, tags: { kept: "" } });
  await start("asg:tag=kept");
  await discovers("kept");
  const [{ metadata }] = await discovered();

  const tag = {
    ResourceId: "kept",
    ResourceType: "auto-scaling-group",
    Key: "kept",
    PropagateAtLaunch: true,
  };
  let listings = 0;
  aws.settings.beforeCall = async (call) => {
    if (!isListing(call)) return;
    await aws.call("autoscaling", ++listings === 1 ? "DeleteTags" : "CreateOrUpdateTags", { Tags: [tag] });
  };
  await touch("kept");
  await waitFor(() => listings >= 2);

  aws.settings.faults = [{ kind: "expiredCredentials", caller: CONTROLLER }];
  await touch("kept");
  // For longer than it takes to confirm a loss.
  await waitFor(() => {
    const failed = aws.calls.filter((call) => isListing(call) && call.error);
    return failed.length > 0 && failed.at(-1).at - failed[0].at > 6000;
  });
  expect(controller.logs()).toContain("Discovering groups failed");
  expect(await discovered()).toMatchObject([{ metadata: { uid: metadata.uid } }]);
  expect((await discovered())[0].metadata.deletionTimestamp).toBeUndefined();
});

test("settings that cannot work are refused", async () => {
  for (const [flag, message] of [
    ["--node-group-auto-discovery=mig:namePrefix=a", /--node-group-auto-discovery.*asg:tag=/],
    ["--discovered-engine=ClusterAutoscaler", /needs --externalgrpc-address/],
    ["--default-tags=eks:a=b", /--default-tags.*reserved/],
  ]) {
    expect(await sandbox.nodetide(["controller", flag])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
  }
});
