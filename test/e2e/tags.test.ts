import { afterEach, describe, expect, test } from "vitest";
import { LABELS } from "../../src/api/marks.ts";
import { EVENTS, NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { CONTROLLER, nodeGroup, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

const FAST = { NODETIDE_RESYNC_INTERVAL: "1s" };
const sandbox = await useSandbox({
  agents: false,
  controller: withEnv({ ...FAST, MANAGED_ASG_TAG: "drain-me" }),
});
const { aws, kube, autoScaling, ec2, controller } = sandbox;

const numbered = (count, prefix) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}${index}`, "v"]));
const declare = (name, additionalTags, rest = {}, spec = {}) =>
  sandbox.apply(nodeGroup(name, { aws: { autoScalingGroup: name, additionalTags, ...rest }, ...spec }));
const onGroup = (ResourceId, Key, rest = {}) => ({
  ResourceId,
  ResourceType: "auto-scaling-group",
  Key,
  ...rest,
});
const tagsOf = async (name) =>
  Object.fromEntries((await sandbox.describeGroup(name)).Tags.map(({ Key, Value }) => [Key, Value]));
const hasTags = (name, tags) => retry(async () => expect(await tagsOf(name)).toEqual(tags));
const instancesHave = (name, key, values) =>
  retry(() => expect(aws.instances(name).map(({ tags }) => tags[key])).toEqual(values));
const statusOf = async (name) => (await kube.get(NODE_GROUPS, name)).status;

/** Waits for a condition with this reason, judged from the latest spec. */
const reaches = (name, reason, type = "TagsInSync") =>
  retry(async () => {
    const { metadata, status } = await kube.get(NODE_GROUPS, name);
    const condition = status?.conditions?.find((one) => one.type === type);
    expect(condition).toMatchObject({ reason, observedGeneration: metadata.generation });
    return condition;
  });

const callsAbout = (text, pattern) =>
  aws.calls.filter(
    ({ caller, action, params }) =>
      caller === CONTROLLER && pattern.test(action) && JSON.stringify(params).includes(`"${text}"`),
  );
const writesTo = (name) => callsAbout(name, /:(CreateOrUpdateTags|CreateTags|DeleteTags)$/);
const driftEvents = (name) =>
  kube.list(EVENTS, { fieldSelector: `involvedObject.name=${name},reason=TagDrift` });

async function passes(name, count) {
  const reads = () => callsAbout(name, /DescribeAutoScalingGroups/).length;
  const before = reads();
  await waitFor(() => reads() > before + count);
}

describe.concurrent("with one controller", () => {
  test("deletes only its own tag, and refuses the ownership key", async () => {
    const theirs = { "kubernetes.io/cluster/default_prod": "owned", shared: "x" };
    await sandbox.createGroup("own", { size: 0, tags: theirs });
    await declare("own", { team: "a", shared: "x" });
    await hasTags("own", { ...theirs, team: "a" });
    await declare("own", undefined);
    await hasTags("own", theirs);
    expect(
      callsAbout("own", /DeleteTags/).flatMap(({ params }) => params.Tags.map(({ Key }) => Key)),
    ).toEqual(["team"]);
    await expect(declare("own", { "kubernetes.io/cluster/default_prod": "shared" })).rejects.toThrow(
      /reserved/,
    );
  });

  test("reaches running and parked instances, mends them, and takes a dropped tag off again", async () => {
    const nodes = await sandbox.addGroup("fleet", { size: 2, max: 3 });
    await autoScaling.putWarmPool({ AutoScalingGroupName: "fleet", MinSize: 1 });
    await waitFor(() =>
      aws.instances("fleet").some(({ lifecycleState }) => lifecycleState === "Warmed:Stopped"),
    );
    await declare("fleet", { cost: "42", old: "x" });
    await instancesHave("fleet", "cost", ["42", "42", "42"]);
    for (const { name } of nodes) {
      await waitFor(async () => (await kube.get(NODES, name)).metadata.labels[LABELS.nodeGroup] === "fleet");
    }

    await declare("fleet", { cost: "42" });
    await instancesHave("fleet", "old", [undefined, undefined, undefined]);
    const Tags = [
      { Key: "cost", Value: "0" },
      { Key: "theirs", Value: "x" },
    ];
    await ec2.createTags({ Resources: [nodes[0].id], Tags });
    await instancesHave("fleet", "cost", ["42", "42", "42"]);
    expect(aws.instances("fleet").find(({ id }) => id === nodes[0].id).tags.theirs).toBe("x");
    await waitFor(async () => (await statusOf("fleet")).staleInstanceTags === undefined);
    expect((await statusOf("fleet")).ownedTags).toEqual(["cost"]);
  });

  test("at rest writes nothing, and reads instances far less often than the group", async () => {
    const [{ id }] = await sandbox.addGroup("rest");
    await declare("rest", { team: "a" });
    await reaches("rest", "InSync");
    await passes("rest", 2);
    const state = async () => ({
      writes: [writesTo("rest").length, writesTo(id).length],
      version: (await kube.get(NODE_GROUPS, "rest")).metadata.resourceVersion,
    });
    const before = await state();
    const reads = callsAbout(id, /DescribeInstances/).length;
    const since = Date.now();
    await passes("rest", 5);
    expect(await state()).toEqual({ ...before, writes: [1, 1] });
    expect(callsAbout(id, /DescribeInstances/).length - reads).toBeLessThan(1 + (Date.now() - since) / 3000);
  });

  test("puts back what Terraform stripped, leaves what it added, and reports it", async () => {
    await sandbox.createGroup("drift", { size: 0 });
    await declare("drift", { team: "a", cost: "1" });
    await reaches("drift", "InSync");
    await passes("drift", 1);
    expect(await driftEvents("drift")).toEqual([]);
    await autoScaling.createOrUpdateTags({
      Tags: [
        onGroup("drift", "owner", { Value: "terraform", PropagateAtLaunch: true }),
        onGroup("drift", "cost", { Value: "1", PropagateAtLaunch: false }),
      ],
    });
    await autoScaling.deleteTags({ Tags: [onGroup("drift", "team")] });
    await hasTags("drift", { team: "a", cost: "1", owner: "terraform" });
    expect((await sandbox.describeGroup("drift")).Tags.every((tag) => tag.PropagateAtLaunch)).toBe(true);
    await waitFor(async () =>
      (await driftEvents("drift")).some(({ message }) => /team.*ignore_tags/.test(message)),
    );
  });

  test("finds the group behind an EKS node group, and prunes all but what EKS needs", async () => {
    const names = { clusterName: "sandbox", nodegroupName: "managed" };
    const scalingConfig = { minSize: 0, maxSize: 1, desiredSize: 0 };
    await sandbox.eks.createNodegroup({
      ...names,
      scalingConfig,
      subnets: ["subnet-a"],
      nodeRole: "arn:aws:iam::123456789012:role/node",
    });
    const name = await waitFor(
      async () => (await sandbox.eks.describeNodegroup(names)).nodegroup.resources?.autoScalingGroups[0].name,
    );
    const fromEks = await tagsOf(name);
    expect(Object.keys(fromEks)).toHaveLength(5);
    await autoScaling.createOrUpdateTags({
      Tags: [onGroup(name, "junk", { Value: "", PropagateAtLaunch: true })],
    });

    const gpu = { "k8s.io/cluster-autoscaler/node-template/label/gpu": "true" };
    const additionalTags = { ...gpu, "k8s.io/cluster-autoscaler/enabled": "false" };
    const eksNodeGroup = { cluster: "sandbox", name: "managed" };
    await sandbox.apply(
      nodeGroup("managed", { aws: { eksNodeGroup, additionalTags, tagPruning: "Unlisted" } }),
    );
    expect((await reaches("managed", "ProtectedTag")).message).toContain("k8s.io/cluster-autoscaler/enabled");
    expect(await tagsOf(name)).toEqual({ ...fromEks, ...gpu });
  });

  test("pruning the unlisted spares the termination handler's tag, by either name", async () => {
    const spared = { Name: "n", "aws-node-termination-handler/managed": "", "drain-me": "" };
    await sandbox.createGroup("pruned", { size: 0, tags: { ...spared, junk: "x" } });
    await declare("pruned", undefined, { tagPruning: "Unlisted" });
    await hasTags("pruned", spared);
  });

  test("keeps launches working where instance metadata shows tags", async () => {
    await sandbox.createGroup("metadata", { size: 0 });
    await ec2.createLaunchTemplateVersion({
      LaunchTemplateName: "metadata",
      SourceVersion: "1",
      LaunchTemplateData: { MetadataOptions: { InstanceMetadataTags: "enabled" } },
    });
    await declare("metadata", { "example.com/team": "a", cost: "1" });
    expect((await reaches("metadata", "NotPropagated")).message).toContain("example.com/team");
    expect(await tagsOf("metadata")).toEqual({ "example.com/team": "a", cost: "1" });
    await autoScaling.setDesiredCapacity({ AutoScalingGroupName: "metadata", DesiredCapacity: 1 });
    await sandbox.groupNodes("metadata", 1);
    await instancesHave("metadata", "cost", ["1"]);
  });

  test("fills a group to the limit, swaps a key there, and writes nothing beyond it", async () => {
    const theirs = numbered(10, "theirs");
    await sandbox.createGroup("full", { size: 0, tags: theirs });
    await declare("full", numbered(40, "a"));
    await hasTags("full", { ...theirs, ...numbered(40, "a") });
    await declare("full", numbered(40, "b"));
    await reaches("full", "InSync");
    expect(await tagsOf("full")).toEqual({ ...theirs, ...numbered(40, "b") });

    const writes = writesTo("full").length;
    await declare("full", numbered(42, "c"));
    expect(await reaches("full", "TooManyTags")).toMatchObject({
      status: "False",
      message: expect.stringMatching(/would have 52 tags.*Remove 2/),
    });
    expect(writesTo("full")).toHaveLength(writes);
  });

  test("reports on a paused group, and writes to it only once it is resumed", async () => {
    await sandbox.createGroup("paused", { size: 0 });
    await declare("paused", { team: "a" }, {}, { paused: true });
    expect((await reaches("paused", "Paused")).message).toContain("team");
    expect(writesTo("paused")).toEqual([]);
    await declare("paused", { team: "a" });
    await hasTags("paused", { team: "a" });
  });

  test("says that a group is missing, and tags it once it exists", async () => {
    await declare("missing", { team: "a" });
    expect((await reaches("missing", "NotFound", "Found")).message).toMatch(/"missing".*Create it/);
    await sandbox.createGroup("missing", { size: 0 });
    await hasTags("missing", { team: "a" });

    await reaches("missing", "InSync");
    await sandbox.autoScaling.deleteAutoScalingGroup({ AutoScalingGroupName: "missing" });
    await reaches("missing", "NotFound", "Found");
    expect((await kube.get(NODE_GROUPS, "missing")).status).not.toHaveProperty("ready");
  });

  test("of two NodeGroups that claim one group, the second does nothing until the first is gone", async () => {
    await sandbox.createGroup("claimed", { size: 0 });
    await declare("claimed", { team: "a" });
    await reaches("claimed", "InSync");
    await declare("another", { team: "b" }, { autoScalingGroup: "claimed" });
    expect((await reaches("another", "Conflict", "Found")).message).toMatch(/NodeGroup claimed.*Delete one/);
    expect(await tagsOf("claimed")).toEqual({ team: "a" });
    await kube.delete(NODE_GROUPS, "claimed");
    await hasTags("claimed", { team: "b" });
  });
});

describe("through faults", () => {
  afterEach(() => {
    Object.assign(aws.settings, { policies: {}, listLagSeconds: 0, afterCall: undefined });
  });

  test("names a denied permission, does not hammer, and claims no tag that it could not set", async () => {
    await sandbox.createGroup("denied", { size: 0, tags: { team: "theirs" } });
    const Statement = { Effect: "Allow", Action: ["*:Describe*", "*:DeleteTags"], Resource: "*" };
    aws.settings.policies = { [CONTROLLER]: [{ Statement }] };
    await declare("denied", { team: "a" });
    expect((await reaches("denied", "PermissionDenied")).message).toContain("autoscaling:CreateOrUpdateTags");
    await passes("denied", 4);
    expect(writesTo("denied").length).toBeLessThan(3);

    aws.settings.policies = {};
    await declare("denied", { cost: "1" });
    await hasTags("denied", { team: "theirs", cost: "1" });
  });

  test("removes a tag that was dropped before any reading showed it", async () => {
    await sandbox.createGroup("lagging", { size: 0 });
    await declare("lagging", undefined);
    await reaches("lagging", "Found", "Found");
    aws.settings.afterCall = async ({ action }) => {
      if (action !== "autoscaling:CreateOrUpdateTags") return;
      aws.settings.listLagSeconds = 1;
      await declare("lagging", undefined);
    };
    await declare("lagging", { team: "a" });
    await waitFor(() => callsAbout("lagging", /DeleteTags/).length > 0);
    aws.settings.listLagSeconds = 0;
    await hasTags("lagging", {});
  });

  test("removes a tag that was set just before a crash and dropped while it was down", async () => {
    await sandbox.addGroup("crash");
    let killed;
    aws.settings.afterCall = async ({ action }) => {
      if (action === "autoscaling:CreateOrUpdateTags") killed = await controller.kill();
    };
    await declare("crash", { team: "a" });
    await waitFor(() => killed !== undefined);
    aws.settings.afterCall = undefined;
    await declare("crash", { env: "own" });

    const dry = await sandbox.startController(withEnv({ ...FAST, NODETIDE_DRY_RUN: "true" }), "dry");
    await waitFor(() =>
      /Dry run: (Updated|would update) the tags.*crash.*set env; removed team/.test(dry.logs()),
    );
    await dry.kill();
    expect(await tagsOf("crash")).toEqual({ team: "a" });

    await sandbox.startController(withEnv({ ...FAST, NODETIDE_DEFAULT_TAGS: "env=default,org=x" }), "second");
    await hasTags("crash", { env: "own", org: "x" });
    await instancesHave("crash", "org", ["x"]);
  });
});
