import { expect, test } from "vitest";
import { NODE_GROUPS } from "../../src/kube/resources.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { nodeGroup, useWorld } from "../support/world.ts";

const world = await useWorld();
const auto = (more = {}) => ({ autoscaling: { maxSize: 5, scaleDownAfter: "1m", ...more } });
const BRISK = { every: 10_000 };
const templateOf = async (group) => (await group.status()).templates[0];

/** Waits until the scheduler has refused a pod, so that what follows is a decision. */
const refused = () =>
  world.until(async () => (await world.kubectl("get", "pods", "-o", "json")).includes("Unschedulable"));

test("what is done to the only node by hand decides nothing, while it is there or after", async () => {
  const group = world.group("odd");
  await group.create({ size: 0 }, auto({ minSize: 1 }));
  await group.settled(1);
  const [{ metadata }] = await group.nodes();
  await world.kubectl("taint", "node", metadata.name, "debug=yes:NoSchedule");
  await world.kubectl("label", "node", metadata.name, "special=yes");
  await group.run(1, { nodeSelector: { special: "yes" } }, "special");
  await refused();
  await world.runFor(MINUTE);
  expect(await group.desired()).toBe(1);

  await group.declare(auto());
  await group.settled(0, 0, BRISK);
  expect(await templateOf(group)).toMatchObject({ taints: [] });
  await group.run(1);
  await group.settled(1);
  expect(group.sizeCalls()).toEqual(["set 1", "set 1"]);
});

test("a label that only nodes show still brings a node, from zero and after a restart", async () => {
  const group = world.group("learnt");
  const patch = JSON.stringify({ metadata: { labels: { feature: "yes" } } });
  await group.create({ size: 1 }, auto());
  await group.settled(1);
  const [{ metadata }] = await group.nodes();
  await world.kubectl("patch", "node", metadata.name, "--field-manager=labeller", "-p", patch);
  await group.settled(0, 0, BRISK);
  await world.restartController();
  await group.run(1, { nodeSelector: { feature: "yes" } });
  await group.settled(1);

  // This time nothing adds the label.
  await group.settled(0, 0, BRISK);
  await world.runFor(20 * MINUTE, 5 * MINUTE);
  expect(group.sizeCalls()).toEqual(["set 1"]);
});

test("a stored template with a taint and no GPU keeps its labels, and no longer stops the group", async () => {
  const group = world.group("stored");
  world.stopController();
  await group.create({ size: 0, instanceType: "g4dn.xlarge" }, auto());
  const stored = {
    labels: { feature: "yes" },
    taints: [{ key: "debug", effect: "NoSchedule" }],
    allocatable: { cpu: "3920m", memory: "14Gi", pods: "110", "nvidia.com/gpu": "0" },
  };
  const status = JSON.stringify({ status: { shapeKey: "0123456789abcdef", templates: [stored] } });
  await world.kubectl("patch", "nodegroup", "stored", "--subresource=status", "--type=merge", "-p", status);
  await world.restartController();
  const containers = [{ name: "main", image: "pause", resources: { limits: { "nvidia.com/gpu": "1" } } }];
  await group.run(1, { nodeSelector: stored.labels, spec: { containers } });
  await world.until(() => group.inService().length === 1);
});

test("a mixed group is planned by its smallest type, until that is no longer listed", async () => {
  const group = world.group("mixed");
  const list = (...types) =>
    world.autoScaling.updateAutoScalingGroup({
      AutoScalingGroupName: "mixed",
      MixedInstancesPolicy: {
        LaunchTemplate: {
          LaunchTemplateSpecification: { LaunchTemplateName: "mixed", Version: "$Latest" },
          Overrides: types.map((InstanceType) => ({ InstanceType })),
        },
      },
    });
  await group.create({ size: 1, instanceType: "m5.4xlarge" }, auto({ minSize: 1 }));
  await group.settled(1);
  await list("m5.large", "m5.4xlarge");
  await world.step();
  await group.run(2, { cpu: "10" });
  await refused();
  await world.runFor(MINUTE);
  expect(group.sizeCalls()).toEqual([]);
  const events = () =>
    world.kubectl("get", "events", "--field-selector=reason=NotTriggerScaleUp", "-o", "json");
  await world.until(async () => expect(await events()).toMatch(/needs 10 CPU.*smallest.*m5.large/));

  await list("m5.4xlarge");
  await group.settled(2);
});

test("an empty group grows for a zone id and for huge pages, and not for CPU that EKS reserves", async () => {
  const group = world.group("empty");
  const nodeHints = { resources: { "hugepages-2Mi": "1Gi", "example.com/fpga": 1 } };
  await group.create({ size: 0, zones: ["us-east-1b"] }, auto({ nodeHints }));
  await group.run(1, { cpu: "1950m" }, "large");
  await refused();
  await world.runFor(MINUTE);
  expect(group.sizeCalls()).toEqual([]);

  const { AvailabilityZones } = await world.aws.call("ec2", "DescribeAvailabilityZones", {});
  const { ZoneId } = AvailabilityZones.find(({ ZoneName }) => ZoneName === "us-east-1b");
  const limits = { cpu: "1", memory: "64Mi", "hugepages-2Mi": "512Mi" };
  const containers = [{ name: "main", image: "pause", resources: { limits } }];
  await group.run(1, { nodeSelector: { "topology.k8s.aws/zone-id": ZoneId }, spec: { containers } });
  await world.until(() => group.inService().length === 1);
});

test.each([
  [{ gpu: 1 }, "not a resource name"],
  [{ "hugepages-2MB": "1Gi" }, "not a resource name"],
  [{ "example.com/fpga": -1 }, "use a quantity"],
  [{ memory: "4GB" }, "use a quantity"],
])("the hint %j is refused", async (resources, advice) => {
  const manifest = nodeGroup("bad", {
    aws: { autoScalingGroup: "bad" },
    ...auto({ nodeHints: { resources } }),
  });
  await expect(world.kube.create(NODE_GROUPS, manifest)).rejects.toThrow(advice);
});
