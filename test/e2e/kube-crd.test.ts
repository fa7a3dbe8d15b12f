import { beforeAll, expect, test } from "vitest";
import { nodeGroupSpec } from "../../src/api/node-group-spec.ts";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { nodeGroup, retry, useCluster } from "../support/cluster.ts";

const cluster = await useCluster();
const { kube, kubectl } = cluster;

beforeAll(async () => {
  await kubectl("apply", "-f", "charts/nodetide/crds");
  await retry(() => kubectl("get", "nodegroups"));
});

const kubectlApply = (...items) =>
  cluster.run(cluster.binaries.kubectl, ["apply", "-f", "-"], {
    input: items.map((item) => JSON.stringify(item)).join("\n"),
  });

const aws = (fields = {}) => ({ aws: { autoScalingGroup: "workers", ...fields } });
const eks = (name = "workers") => ({ aws: { eksNodeGroup: { cluster: "prod", name } } });
const gcp = (fields = {}) => ({
  gcp: { project: "sandbox", zones: ["us-central1-a"], instanceTemplate: "workers", ...fields },
});
const tagged = (additionalTags) => aws({ additionalTags });
const scaled = (fields) => ({ ...aws(), autoscaling: { maxSize: 3, ...fields } });
const manyTags = (count) => Object.fromEntries(Array.from({ length: count }, (_, at) => [`k${at}`, "v"]));

const accepted = {
  "every AWS field": {
    ...aws({
      additionalTags: { team: "search" },
      tagPruning: "Owned",
      warmPool: { minSize: 2, maxPreparedCapacity: 10, state: "Stopped", reuseOnScaleIn: true },
    }),
    autoscaling: {
      minSize: 1,
      maxSize: 20,
      engine: "Builtin",
      priority: 0,
      spareNodes: 0,
      scaleDownAfter: "10m",
      scaleDownUtilizationPercent: 50,
      maxConcurrentDrains: 1,
      nodeHints: { labels: {}, taints: [] },
    },
    paused: false,
  },
  "every GCP field": {
    ...gcp({
      zones: ["us-central1-a", "us-central1-b"],
      provisioningModel: "Spot",
      instanceTerminationAction: "Delete",
      join: "Template",
      deletionPolicy: "Retain",
    }),
    replicas: 3,
  },
  "an EKS node group": eks(),
  "an empty pool": aws({ warmPool: {} }),
  "a regional template": gcp({ instanceTemplate: "regions/us-central1/instanceTemplates/workers" }),
  "fifty tags": tagged(manyTags(50)),
  "the longest tag, counted in characters": tagged({ ["é".repeat(128)]: "é".repeat(256) }),
  "an empty tag value": tagged({ team: "" }),
  "a tag that only resembles a reserved one": tagged({ "kubernetes-io/cluster/a": "x", laws: "my aws:" }),
  "a node template tag": tagged({ "k8s.io/cluster-autoscaler/node-template/label/a": "b" }),
  "a compound duration": scaled({ scaleDownAfter: "1h30m" }),
  "node hints": scaled({
    nodeHints: {
      labels: { "example.com/gpu": "a100" },
      taints: [{ key: "example.com/gpu", effect: "NoSchedule" }],
    },
  }),
};

const refused = [
  ["no cloud", {}, "set exactly one of aws and gcp"],
  ["both clouds", { ...aws(), ...gcp() }, "set exactly one of aws and gcp"],
  ["no AWS group", { aws: {} }, "set exactly one of autoScalingGroup and eksNodeGroup"],
  ["two AWS groups", aws(eks().aws), "set exactly one of autoScalingGroup and eksNodeGroup"],
  ["an empty group name", aws({ autoScalingGroup: "" }), "spec.aws.autoScalingGroup"],
  ["an EKS group without its cluster", { aws: { eksNodeGroup: { name: "a" } } }, "cluster: Required"],
  ["a misspelt field", aws({ additionalTag: {} }), 'unknown field "spec.aws.additionalTag"'],
  ...["aws:a", "AWS:a", "eks:a", "kubernetes.io/cluster/prod"].map((key) => [
    `the tag key ${key}`,
    tagged({ [key]: "x" }),
    "are reserved for AWS and EKS",
  ]),
  ["a reserved tag value", tagged({ a: "aws:b" }), "values that start with aws:"],
  ["an empty tag key", tagged({ "": "x" }), "1 to 128 characters"],
  ["a long tag key", tagged({ ["k".repeat(129)]: "x" }), "1 to 128 characters"],
  ["a long tag value", tagged({ a: "v".repeat(257) }), "spec.aws.additionalTags.a: Too long"],
  ["a tag value that is a number", tagged({ a: 1 }), "must be of type string"],
  ["fifty-one tags", tagged(manyTags(51)), "at most 50"],
  ["an unknown pruning mode", aws({ tagPruning: "All" }), 'supported values: "Owned", "Unlisted"'],
  ["a negative pool", aws({ warmPool: { minSize: -1 } }), "spec.aws.warmPool.minSize"],
  ["an unknown pool state", aws({ warmPool: { state: "Off" } }), "spec.aws.warmPool.state"],
  ["a pool above its cap", aws({ warmPool: { minSize: 3, maxPreparedCapacity: 2 } }), "at least minSize"],
  ["replicas with autoscaling", { ...scaled(), replicas: 1 }, "not both"],
  ["negative replicas", { ...aws(), replicas: -1 }, "spec.replicas"],
  ["no maximum", { ...aws(), autoscaling: {} }, "maxSize: Required"],
  ["a minimum above the maximum", scaled({ minSize: 4 }), "minSize must not be above maxSize"],
  ["a duration in words", scaled({ scaleDownAfter: "10 minutes" }), "such as 90s, 10m or 1h30m"],
  ["a duration with no unit", scaled({ scaleDownAfter: "10" }), "such as 90s, 10m or 1h30m"],
  ["a share above 100", scaled({ scaleDownUtilizationPercent: 101 }), "less than or equal to 100"],
  ["no drains", scaled({ maxConcurrentDrains: 0 }), "greater than or equal to 1"],
  ["a taint with no effect", scaled({ nodeHints: { taints: [{ key: "a" }] } }), "effect: Required"],
  [
    "a taint as kubectl takes it",
    scaled({ nodeHints: { taints: [{ key: "a=b", effect: "NoSchedule" }] } }),
    "such as team",
  ],
  ["a label key with a space", scaled({ nodeHints: { labels: { "my team": "a" } } }), "not a label key"],
  ["a label value with a slash", scaled({ nodeHints: { labels: { team: "a/b" } } }), "labels[team]"],
  ["no zones", gcp({ zones: [] }), "spec.gcp.zones"],
  ["a repeated zone", gcp({ zones: ["us-central1-a", "us-central1-a"] }), "Duplicate value"],
  ["a region for a zone", gcp({ zones: ["us-central1"] }), "such as us-central1-a"],
  ["a path for a project", gcp({ project: "a/../b" }), "the project's id"],
  ["a path for a template", gcp({ instanceTemplate: "../workers" }), "regions/REGION/instanceTemplates/NAME"],
  ["a termination action without Spot", gcp({ instanceTerminationAction: "Stop" }), "for Spot VMs only"],
];

const nameOf = (title) => title.toLowerCase().replace(/[^a-z0-9]+/g, "-");

test("valid objects apply, and the API server's defaults are the schema's", async () => {
  const entries = Object.entries(accepted);
  const applied = await kubectlApply(...entries.map(([title, spec]) => nodeGroup(nameOf(title), spec)));
  expect(applied).toMatchObject({ code: 0, stderr: "" });
  for (const [title, spec] of entries) {
    expect((await kube.get(NODE_GROUPS, nameOf(title))).spec, title).toEqual(nodeGroupSpec.parse(spec));
  }
});

test.each(refused)("%s is refused", async (_, spec, message) => {
  expect(await kubectlApply(nodeGroup("refused", spec))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});

test.each(["a.b", "a".repeat(64)])("the name %s is refused", async (name) => {
  expect((await kubectlApply(nodeGroup(name, aws()))).stderr).toContain("at most 63 characters and no dots");
});

test.each([
  ["autoScalingGroup", aws(), aws({ autoScalingGroup: "other" })],
  ["eksNodeGroup", eks(), eks("other")],
  ["autoScalingGroup", aws(), eks()],
  ["the cloud", aws(), gcp()],
  ["project", gcp(), gcp({ project: "other" })],
])("%s cannot be changed", async (field, before, after) => {
  await kube.delete(NODE_GROUPS, "fixed");
  await cluster.apply(nodeGroup("fixed", before));
  await expect(cluster.apply(nodeGroup("fixed", after))).rejects.toThrow(`${field} cannot be changed`);
});

test("zones and the template can be changed", async () => {
  await cluster.apply(nodeGroup("moving", gcp()));
  const changed = gcp({ zones: ["us-central1-b"], instanceTemplate: "newer" });
  await cluster.apply(nodeGroup("moving", changed));
  expect((await kube.get(NODE_GROUPS, "moving")).spec).toMatchObject(changed);
});

test("kubectl scale sets replicas, unless the group is autoscaled", async () => {
  await cluster.apply(
    nodeGroup("sized", { ...gcp(), replicas: 1 }),
    nodeGroup("unsized", aws()),
    nodeGroup("autoscaled", scaled()),
  );
  await kubectl("scale", "nodegroup/sized", "nodegroup/unsized", "--replicas=5");
  expect(await kubectl("get", "ng", "sized", "unsized", "-o", "jsonpath={.items[*].spec.replicas}")).toBe(
    "5 5",
  );
  await expect(kubectl("scale", "nodegroup/autoscaled", "--replicas=5")).rejects.toThrow("not both");
});

test("kubectl get shows the counts, and status keeps fields that the schema does not know", async () => {
  await cluster.apply(nodeGroup("shown", aws()));
  const ready = {
    type: "Ready",
    status: "True",
    reason: "InStep",
    message: "",
    lastTransitionTime: new Date(),
  };
  const counts = { warming: 1, warm: 2, launching: 3, joining: 4, ready: 5, draining: 6, failed: 7 };
  const status = { targetSize: 12, ...counts, conditions: [ready], ledger: { version: 9 } };
  const stored = await kube.patch(NODE_GROUPS, "shown", { status }, { subresource: "status" });
  expect(stored.status.ledger).toEqual({ version: 9 });
  const [head, row] = (await kubectl("get", "nodegroups", "shown")).replace(/ +/g, " ").split("\n");
  expect(head).toBe("NAME TARGET WARMING WARM LAUNCHING JOINING READY DRAINING FAILED OUTDATED STATUS AGE");
  expect(row).toMatch(/^shown 12 1 2 3 4 5 6 7 InStep /);
});
