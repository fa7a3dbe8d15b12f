import { expect, test, vi } from "vitest";
import { templateFromShape } from "../../src/cluster/templates.ts";
import { group } from "../../src/inventory/testing/machines.ts";
import { directAccess } from "../../src/providers/access.ts";
import { Aws } from "../../src/providers/aws/client/clients.ts";
import { GroupReader } from "../../src/providers/aws/client/group.ts";
import { LaunchSettingsCache } from "../../src/providers/aws/client/launch-settings.ts";
import { showsTagsInMetadata } from "../../src/providers/aws/client/metadata-tags.ts";
import { shapeOf } from "../../src/providers/aws/client/shape.ts";
import { silentLog } from "../../src/runtime/log.ts";
import { soon, startBareAws } from "../support/simulated-aws.ts";

const SIZED = group({ autoscaling: { maxSize: 5 } });
const OPTIONAL = ["ec2:DescribeImages", "ec2:DescribeAvailabilityZones", "ec2:Get*"];
const REQUIREMENTS = { VCpuCount: { Min: 3 }, MemoryMiB: { Min: 10_000 }, AllowedInstanceTypes: ["m5.*"] };
const volumes = (sizes) =>
  Object.entries(sizes).map(([DeviceName, VolumeSize]) => ({ DeviceName, Ebs: { VolumeSize } }));

async function start(denied = []) {
  const cloud = await startBareAws();
  const all = { Effect: "Allow", Action: "*", Resource: "*" };
  cloud.aws.settings.policies.us = [{ Statement: [all, { ...all, Effect: "Deny", Action: denied }] }];
  for (const [name, value] of Object.entries({ ...cloud.aws.env, AWS_ACCESS_KEY_ID: "us" })) {
    vi.stubEnv(name, value);
  }
  const ours = new Aws(directAccess(silentLog));
  const reader = new GroupReader(ours);
  async function foresee(declared = SIZED) {
    const shape = await shapeOf(ours, await reader.read(declared));
    return { shape, ...templateFromShape(shape, declared) };
  }
  return { ...cloud, ours, reader, foresee };
}

test.each([
  ["an m5.large", {}, { allocatable: { cpu: "1930m", memory: "7108Mi", pods: "29" } }],
  [
    "a kubeadm node, which reserves nothing",
    { userData: "#!/bin/sh\nkubeadm join" },
    { allocatable: { cpu: "2", pods: "110" } },
  ],
  [
    "labels, taints and pods in user data",
    {
      userData: "#!/bin/sh\nbootstrap.sh --node-labels=a=b --register-with-taints=c:NoSchedule --max-pods=99",
    },
    { labels: { a: "b" }, allocatable: { pods: "99" }, shape: { bootTaints: [{ key: "c" }] } },
  ],
  [
    "a data volume after the root",
    { template: { BlockDeviceMappings: volumes({ "/dev/xvda": 20, "/dev/xvdb": 500 }) } },
    { allocatable: { "ephemeral-storage": "17408Mi" } },
  ],
  [
    "Bottlerocket's data volume",
    {
      userData: '[settings.kubernetes]\ncluster-name = "a"',
      template: { BlockDeviceMappings: volumes({ "/dev/xvdb": 500, "/dev/xvda": 4 }) },
    },
    { shape: { diskGiB: 500 } },
  ],
  [
    "an image with another root",
    {
      template: {
        ImageId: "ami-ubuntu",
        BlockDeviceMappings: volumes({ "/dev/xvda": 500, "/dev/sda1": 30 }),
      },
    },
    { shape: { diskGiB: 30 } },
  ],
  [
    "a Windows image",
    { template: { ImageId: "ami-windows" } },
    {
      labels: { "kubernetes.io/os": "windows" },
      allocatable: { "vpc.amazonaws.com/PrivateIPv4Address": "9" },
    },
  ],
  [
    "mixed types, by the least of each",
    { weights: { "g4dn.xlarge": 1, "c5.xlarge": 1, "r5.large": 1 } },
    {
      shape: { instanceType: "r5.large", memoryMiB: 8192 },
      allocatable: { cpu: "1930m", "nvidia.com/gpu": "0" },
    },
  ],
  [
    "requirements, by the smallest type that meets them",
    { template: { InstanceType: undefined, InstanceRequirements: REQUIREMENTS } },
    { shape: { instanceType: "m5.xlarge", atLeast: false }, allocatable: { cpu: "3920m" } },
  ],
])("foresees %s", async (_, options, expected) => {
  const { createGroup, foresee } = await start();
  await createGroup("workers", { size: 0, ...options });
  expect(await foresee()).toMatchObject(expected);
});

test("does without the optional reads, and does not repeat them", async () => {
  const { aws, ours, createGroup, foresee } = await start(OPTIONAL);
  const BlockDeviceMappings = volumes({ "/dev/sda1": 30, "/dev/sdf": 500 });
  const template = { InstanceType: undefined, InstanceRequirements: REQUIREMENTS, BlockDeviceMappings };
  await createGroup("workers", { size: 0, template, userData: "<powershell>\n</powershell>" });
  expect(await foresee()).toMatchObject({
    shape: { cpus: 3, memoryMiB: 10_000, diskGiB: 30, atLeast: true, zoneIds: undefined },
    labels: { "kubernetes.io/os": "windows" },
  });
  await foresee();
  expect(ours.cache.denied.size).toBe(3);
  expect(aws.calls.filter(({ error }) => error)).toHaveLength(3);
});

test("an EKS node group's tags outrank its Auto Scaling group's, and it is read again only for a reason", async () => {
  const { aws, eks, autoScaling, reader, foresee } = await start();
  const names = { clusterName: "sandbox", nodegroupName: "managed" };
  const Key = "k8s.io/cluster-autoscaler/node-template/resources/example.com/fpga";
  await eks.createNodegroup({
    ...names,
    scalingConfig: { minSize: 0, maxSize: 2, desiredSize: 0 },
    subnets: ["subnet-a"],
    nodeRole: "arn:aws:iam::123456789012:role/node",
    tags: { [Key]: "2" },
  });
  const name = await soon(
    async () => (await eks.describeNodegroup(names)).nodegroup.resources?.autoScalingGroups[0].name ?? false,
  );
  const tag = { ResourceId: name, ResourceType: "auto-scaling-group", PropagateAtLaunch: false };
  await autoScaling.createOrUpdateTags({ Tags: [{ ...tag, Key, Value: "1" }] });
  const managed = {
    ...SIZED,
    spec: { ...SIZED.spec, aws: { eksNodeGroup: { cluster: "sandbox", name: "managed" } } },
  };
  expect((await foresee(managed)).allocatable["example.com/fpga"]).toBe("2");

  const reads = () => aws.calls.filter(({ caller, action }) => caller === "us" && action.startsWith("eks:"));
  await reader.read(managed);
  expect(reads()).toHaveLength(1);
  await autoScaling.updateAutoScalingGroup({ AutoScalingGroupName: name, MaxSize: 5 });
  await reader.read(managed);
  expect(reads()).toHaveLength(2);
});

test.each([
  ["the account's default", "enabled", { size: 0 }, [], true],
  ["the account's default", "disabled", { size: 0 }, [], false],
  [
    "the template, over the default",
    "enabled",
    { size: 0, template: { MetadataOptions: { InstanceMetadataTags: "disabled" } } },
    [],
    false,
  ],
  ["an instance, if the default is denied", "enabled", { size: 1 }, OPTIONAL, true],
  ["an instance, if the default is denied", "disabled", { size: 1 }, OPTIONAL, false],
  ["nothing, if there is none", "enabled", { size: 0 }, OPTIONAL, undefined],
])("tags in metadata are told by %s (%s)", async (_, InstanceMetadataTags, ...row) => {
  const [options, denied, expected] = row;
  const { ours, reader, ec2, workers } = await start(denied);
  await ec2.modifyInstanceMetadataDefaults({ InstanceMetadataTags });
  await workers(options);
  const { asg } = await reader.read(SIZED);
  expect(await showsTagsInMetadata(ours, new LaunchSettingsCache(ours), asg)).toBe(expected);
});
