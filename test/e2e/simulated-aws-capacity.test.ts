// Groups that do not count instances, and what AWS does to a group by itself.

import { describe, expect, test } from "vitest";
import { HOUR, MINUTE } from "../../src/runtime/time.ts";
import { AwsError } from "../../src/sandbox/aws/errors.ts";
import { seededRandom } from "../../src/sandbox/faults.ts";
import { nodeFor } from "../../src/sandbox/kubelet/node-object.ts";
import { TestClock } from "../support/clock.ts";
import { soon, startBareAws } from "../support/simulated-aws.ts";

const group = { AutoScalingGroupName: "workers" };
const size = (DesiredCapacity) => ({ ...group, DesiredCapacity });
const hold = { ...group, LifecycleHookName: "hold" };
const launchHook = { ...hold, LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING" };
const protectedGroup = { NewInstancesProtectedFromScaleIn: true };
const mixed = (Overrides, InstancesDistribution?) => ({
  LaunchTemplate: undefined,
  MixedInstancesPolicy: {
    LaunchTemplate: { LaunchTemplateSpecification: { LaunchTemplateName: "workers" }, Overrides },
    InstancesDistribution,
  },
});
const fourCores = { VCpuCount: { Min: 4, Max: 8 }, MemoryMiB: { Min: 16_384 } };

async function start(settings = {}) {
  const clock = new TestClock();
  const bare = await startBareAws(settings, clock);
  return {
    ...bare,
    clock,
    /** Lets all that the group has to do within a minute happen. */
    async rest() {
      await clock.advance(MINUTE);
      return bare.aws.instances("workers");
    },
    activities: async () => (await bare.autoScaling.describeScalingActivities(group)).Activities,
    release: (InstanceId, LifecycleActionResult = "CONTINUE") =>
      bare.autoScaling.completeLifecycleAction({ ...hold, InstanceId, LifecycleActionResult }),
  };
}
const pluck = (members, key) => members.map((member) => member[key]).sort();

describe("capacity units", () => {
  test("launches overshoot, and a scale-in takes only what leaves the desired capacity", async () => {
    const { createGroup, autoScaling, describeGroup, rest } = await start();
    await createGroup("workers", { size: 13, max: 13, weights: { "m5.xlarge": 4 } });
    expect(await rest()).toHaveLength(4);
    expect(pluck((await describeGroup("workers")).Instances, "WeightedCapacity")).toEqual(Array(4).fill("4"));
    await autoScaling.setDesiredCapacity(size(9));
    expect(await rest()).toHaveLength(3);
    await autoScaling.setDesiredCapacity(size(4));
    expect(await rest()).toHaveLength(1);
  });

  test("a decrement subtracts the weight, within the minimum", async () => {
    const { createGroup, autoScaling, describeGroup, rest } = await start();
    await createGroup("workers", { size: 8, min: 2, weights: { "m5.xlarge": 4 } });
    const [first, second] = await rest();
    const terminate = ({ id }) =>
      autoScaling.terminateInstanceInAutoScalingGroup({
        InstanceId: id,
        ShouldDecrementDesiredCapacity: true,
      });
    await terminate(first);
    expect((await describeGroup("workers")).DesiredCapacity).toBe(4);
    await expect(terminate(second)).rejects.toThrow("min size constraint");
  });

  test("new weights apply to running members, and a dropped type keeps its last", async () => {
    const { workers, autoScaling, rest } = await start();
    await workers({ size: 2 });
    const weigh = (InstanceType, WeightedCapacity, units) =>
      autoScaling.updateAutoScalingGroup({ ...size(units), ...mixed([{ InstanceType, WeightedCapacity }]) });
    await expect(weigh("m5.xlarge", "4", 4)).rejects.toThrow("m5.large must be given a weight");
    await weigh("m5.large", "2", 4);
    await weigh("m5.xlarge", "4", 8);
    expect(pluck(await rest(), "weight")).toEqual([2, 2, 4]);
  });

  test("the On-Demand base is in units, comes first and goes last", async () => {
    const { createGroup, autoScaling, rest } = await start();
    const distribution = { OnDemandBaseCapacity: 4, OnDemandPercentageAboveBaseCapacity: 0 };
    await createGroup("workers", { size: 10, weights: { "m5.large": 2 }, distribution });
    expect((await rest()).map(({ spot }) => spot)).toEqual([false, false, true, true, true]);
    await autoScaling.setDesiredCapacity(size(4));
    expect(pluck(await rest(), "spot")).toEqual([false, false]);
  });

  test.for([
    { distribution: {}, types: ["r5.large"] },
    { distribution: { OnDemandAllocationStrategy: "lowest-price" }, types: ["c5.large"] },
    { distribution: { OnDemandPercentageAboveBaseCapacity: 0 }, types: ["c5.large", "m5.large"] },
    {
      distribution: { OnDemandPercentageAboveBaseCapacity: 0, SpotAllocationStrategy: "capacity-optimized" },
      types: ["c5.large", "m5.large", "r5.large"],
    },
  ])("$distribution launches $types", async ({ distribution, types }) => {
    const { createGroup, rest } = await start();
    const overrides = ["r5.large", "m5.large", "c5.large"].map((InstanceType) => ({ InstanceType }));
    await createGroup("workers", { size: 18, extra: mixed(overrides, distribution) });
    expect([...new Set(pluck(await rest(), "instanceType"))]).toEqual(types);
  });

  test.for([
    { DesiredCapacityType: undefined, units: 2, weight: undefined },
    { DesiredCapacityType: "vcpu", units: 7, weight: 4 },
    { DesiredCapacityType: "memory-mib", units: 32_768, weight: 16_384 },
  ])("attributes select types, counted in $DesiredCapacityType", async ({ units, weight, ...unit }) => {
    const { createGroup, rest } = await start();
    const InstanceRequirements = { ...fourCores, AllowedInstanceTypes: ["m5.*"] };
    await createGroup("workers", { size: units, extra: { ...mixed([{ InstanceRequirements }]), ...unit } });
    expect(await rest()).toMatchObject(Array(2).fill({ instanceType: "m5.xlarge", weight }));
  });

  test("a launch template holds requirements, and EC2 lists their matches", async () => {
    const { workers, ec2 } = await start();
    const InstanceRequirements = {
      ...fourCores,
      CpuManufacturers: ["amd"],
      ExcludedInstanceTypes: ["r*", "*6*"],
    };
    const [member] = await workers({ template: { InstanceType: undefined, InstanceRequirements } });
    expect(member.instanceType).toBe("m5a.xlarge");
    const { LaunchTemplateVersions } = await ec2.describeLaunchTemplateVersions({
      LaunchTemplateName: "workers",
    });
    expect(LaunchTemplateVersions[0].LaunchTemplateData.InstanceRequirements).toEqual(InstanceRequirements);
    const { InstanceTypes } = await ec2.getInstanceTypesFromInstanceRequirements({
      ArchitectureTypes: ["x86_64"],
      VirtualizationTypes: ["hvm"],
      InstanceRequirements,
    });
    expect(pluck(InstanceTypes, "InstanceType")).toEqual(["c5a.2xlarge", "m5a.2xlarge", "m5a.xlarge"]);
  });

  test("refuses what AWS refuses", async () => {
    const { createGroup, autoScaling } = await start();
    await createGroup("workers", { size: 0, weights: { "m5.large": 2 } });
    await expect(autoScaling.putWarmPool(group)).rejects.toThrow("instance weights");
    for (const [fragment, changes] of Object.entries({
      "all instance types": mixed([
        { InstanceType: "m5.large", WeightedCapacity: "1" },
        { InstanceType: "c5.large" },
      ]),
      "attribute-based": { DesiredCapacityType: "vcpu" },
      prioritized: mixed([{ InstanceRequirements: fourCores }], {
        OnDemandAllocationStrategy: "prioritized",
      }),
      "86400": { MaxInstanceLifetime: 3600 },
      "at most 100 above": {
        InstanceMaintenancePolicy: { MinHealthyPercentage: 0, MaxHealthyPercentage: 101 },
      },
    })) {
      await expect(autoScaling.updateAutoScalingGroup({ ...group, ...changes })).rejects.toThrow(fragment);
    }
  });
});

describe("by itself, a group", () => {
  test("records a stock-out, launches in another zone later, and moves back once it ends", async () => {
    const { aws, createGroup, rest, activities, clock } = await start({
      stockOuts: [{ zone: "us-east-1a" }],
      nextZoneSeconds: 90,
      launchRetrySeconds: 600,
    });
    await createGroup("workers", { size: 2, zones: ["us-east-1a", "us-east-1b"] });
    expect(await rest()).toEqual([]);
    expect(await activities()).toMatchObject([
      { StatusCode: "Failed", Details: expect.stringContaining("us-east-1a") },
    ]);
    expect(pluck(await rest(), "zone")).toEqual(["us-east-1b", "us-east-1b"]);
    aws.settings.stockOuts = [];
    await clock.advance(MINUTE);
    expect(pluck(await rest(), "zone")).toEqual(["us-east-1a", "us-east-1b"]);
  });

  test("launches to even out its zones, and stays too large while all are protected", async () => {
    const { workers, autoScaling, rest, powerOffs } = await start();
    const members = await workers({ size: 2, max: 2, zones: ["us-east-1a"], extra: protectedGroup });
    await autoScaling.updateAutoScalingGroup({ ...group, AvailabilityZones: ["us-east-1a", "us-east-1b"] });
    expect(pluck(await rest(), "zone")).toEqual(["us-east-1a", "us-east-1a", "us-east-1b"]);
    await autoScaling.setInstanceProtection({
      ...group,
      InstanceIds: [members[1].id],
      ProtectedFromScaleIn: false,
    });
    await rest();
    expect(powerOffs).toEqual([{ id: members[1].id, state: "terminated", cause: "cloud" }]);
  });

  test("under a maintenance policy, keeps an unhealthy member until its replacement has warmed up", async () => {
    const { workers, autoScaling, describeGroup, rest, clock, activities } = await start();
    const InstanceMaintenancePolicy = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110 };
    const [{ id }] = await workers({
      extra: { ...protectedGroup, InstanceMaintenancePolicy, DefaultInstanceWarmup: 300 },
    });
    await autoScaling.setInstanceHealth({ InstanceId: id, HealthStatus: "Unhealthy" });
    await rest();
    expect((await describeGroup("workers")).Instances).toMatchObject([
      { LifecycleState: "InService", HealthStatus: "Unhealthy" },
      { LifecycleState: "InService", HealthStatus: "Healthy" },
    ]);
    expect((await activities())[0].Cause).toContain("unhealthy instance");
    await clock.advance(5 * MINUTE);
    expect(pluck(await rest(), "id")).not.toContain(id);
  });

  test("refreshes ahead, retries an abandoned launch, and fails after an hour of that", async () => {
    const { workers, autoScaling, rest, release, clock, powerOffs } = await start();
    const members = await workers({ size: 2 });
    await autoScaling.putLifecycleHook({ ...launchHook, HeartbeatTimeout: 600 });
    const Preferences = { MinHealthyPercentage: 100, MaxHealthyPercentage: 150 };
    await autoScaling.startInstanceRefresh({ ...group, Preferences });
    const ahead = await rest();
    expect(pluck(ahead, "lifecycleState")).toEqual(["InService", "InService", "Pending:Wait"]);
    await release(ahead[2].id);
    await rest();
    expect(pluck(powerOffs, "id")).toEqual([members[0].id]);
    await clock.advance(2 * HOUR);
    const [refresh] = (await autoScaling.describeInstanceRefreshes(group)).InstanceRefreshes;
    expect(refresh).toMatchObject({ Status: "Failed", PercentageComplete: 50 });
    expect(pluck(await rest(), "id")).toEqual(pluck([members[1], ahead[2]], "id"));
  });

  test("replaces what has outlived its lifetime, unless it is protected", async () => {
    const { workers, autoScaling, clock, powerOffs, rest } = await start();
    const [kept, old] = await workers({ size: 2, extra: { MaxInstanceLifetime: 86_400 } });
    await autoScaling.setInstanceProtection({ ...group, InstanceIds: [kept.id], ProtectedFromScaleIn: true });
    await clock.advance(23 * HOUR);
    expect(powerOffs).toEqual([]);
    await clock.advance(HOUR);
    expect(await rest()).toHaveLength(2);
    expect(powerOffs).toEqual([{ id: old.id, state: "terminated", cause: "cloud" }]);
  });

  test("follows its schedules", async () => {
    const { workers, autoScaling, clock, rest } = await start();
    await workers();
    const put = (ScheduledActionName, more) =>
      autoScaling.putScheduledUpdateGroupAction({ ...group, ScheduledActionName, ...more });
    const listed = async () =>
      (await autoScaling.describeScheduledActions(group)).ScheduledUpdateGroupActions;
    await expect(put("bad", { MinSize: 1, Recurrence: "61 * * * *" })).rejects.toThrow("is invalid");
    await put("once", { MinSize: 3, StartTime: new Date(clock.now() + 30_000) });
    expect(await rest()).toHaveLength(3);
    await put("nightly", {
      MinSize: 0,
      DesiredCapacity: 0,
      Recurrence: "15 2 * * MON-FRI",
      TimeZone: "Asia/Kolkata",
    });
    const [{ StartTime }, ...others] = await listed();
    expect([StartTime.toISOString().slice(11, 16), others]).toEqual(["20:45", []]);
    await clock.advance(StartTime.getTime() - clock.now());
    expect(await rest()).toEqual([]);
    expect((await listed())[0].StartTime.getTime()).toBeGreaterThan(clock.now());
    await autoScaling.deleteScheduledAction({ ...group, ScheduledActionName: "nightly" });
    expect(await listed()).toEqual([]);
  });
});

test.for([1, 2, 3, 4])("a weighted mixed group comes to rest after random history %i", async (seed) => {
  const { aws, createGroup, clock, describeGroup, activities } = await start({ zoneRebalanceSeconds: 1 });
  const random = seededRandom(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  await createGroup("workers", {
    size: 12,
    max: 40,
    weights: { "m5.large": 1, "c5.xlarge": 2, "r5.2xlarge": 5 },
    distribution: {
      OnDemandBaseCapacity: pick([0, 3]),
      OnDemandPercentageAboveBaseCapacity: pick([0, 30]),
      SpotAllocationStrategy: pick(["lowest-price", "capacity-optimized"]),
    },
    extra: {
      CapacityRebalance: true,
      InstanceMaintenancePolicy: { MinHealthyPercentage: 90, MaxHealthyPercentage: 120 },
    },
  });
  const scaling = (action, params) => aws.call("autoscaling", action, params);
  const steps = [
    () => scaling("SetDesiredCapacity", size(pick([1, 7, 12, 25]))),
    () => scaling("StartInstanceRefresh", group),
    async () => Object.assign(aws.settings, { stockOuts: [{ zone: pick(["us-east-1a", "us-east-1b"]) }] }),
    (InstanceId) => scaling("SetInstanceHealth", { InstanceId, HealthStatus: "Unhealthy" }),
    (InstanceId) =>
      scaling("TerminateInstanceInAutoScalingGroup", { InstanceId, ShouldDecrementDesiredCapacity: true }),
  ];
  for (let step = 0; step < 30; step++) {
    await pick(steps)(pick(aws.instances("workers"))?.id).catch((error) =>
      expect(error).toBeInstanceOf(AwsError),
    );
    await clock.advance(random() * 200);
  }
  aws.settings.stockOuts = [];
  await clock.advance(10 * MINUTE);
  const [last] = await activities();
  await clock.advance(10 * MINUTE);
  expect((await activities())[0]).toEqual(last);
  const { DesiredCapacity, Instances } = await describeGroup("workers");
  const weights = Instances.map(({ WeightedCapacity }) => Number(WeightedCapacity));
  const overshoot = weights.reduce((sum, weight) => sum + weight, 0) - DesiredCapacity;
  expect(overshoot).toBeGreaterThanOrEqual(0);
  expect(overshoot).toBeLessThan(Math.min(...weights));
  expect(
    Instances.filter((one) => `${one.LifecycleState} ${one.HealthStatus}` !== "InService Healthy"),
  ).toEqual([]);
});

describe("a machine", () => {
  const volumes = (sizes, more = {}) =>
    Object.entries(sizes).map(([DeviceName, VolumeSize]) => ({ DeviceName, Ebs: { VolumeSize, ...more } }));
  async function nodeOf(options) {
    const { workers, booted } = await start();
    const [{ id }] = await workers(options);
    return nodeFor(booted.get(id), { id, kubeletVersion: "v1", gpus: 0, taints: [] });
  }

  test("has the pods and the zone id that EC2's descriptions give", async () => {
    const { ec2 } = await start();
    const { status, metadata } = await nodeOf({});
    const [{ NetworkInfo }] = (await ec2.describeInstanceTypes({ InstanceTypes: ["m5.large"] }))
      .InstanceTypes;
    const [zone] = (await ec2.describeAvailabilityZones({})).AvailabilityZones;
    expect(NetworkInfo).toMatchObject({ MaximumNetworkInterfaces: 3, Ipv4AddressesPerInterface: 10 });
    expect(status.allocatable).toMatchObject({ pods: "29", cpu: "1930m", memory: "7278592Ki" });
    expect([metadata.labels["topology.k8s.aws/zone-id"], zone.ZoneId]).toEqual(["use1-az6", "use1-az6"]);
  });

  test("keeps pods on its root volume, or on Bottlerocket's data volume", async () => {
    const BlockDeviceMappings = volumes({ "/dev/xvdb": 500, "/dev/xvda": 30 });
    const diskOf = async (ImageId) =>
      (await nodeOf({ template: { ImageId, BlockDeviceMappings } })).status.capacity["ephemeral-storage"];
    expect([await diskOf("ami-1"), await diskOf("ami-bottlerocket"), await diskOf("ami-ubuntu")]).toEqual([
      "30Gi",
      "500Gi",
      "20Gi",
    ]);
  });

  test("registers as its user data says", async () => {
    const { spec, status, metadata } = await nodeOf({
      userData: `# sandbox-no-provider-id sandbox-startup-taint=example.com/starting
[settings.kubernetes]
max-pods = 40
[settings.kubernetes.node-labels]
"example.com/team" = "a"
[settings.kubernetes.node-taints]
slow = ["yes:NoExecute"]`,
    });
    expect([status.allocatable.pods, metadata.labels["example.com/team"]]).toEqual(["40", "a"]);
    expect(spec).toEqual({
      taints: [
        { key: "slow", value: "yes", effect: "NoExecute" },
        { key: "example.com/starting", effect: "NoSchedule" },
      ],
    });
  });

  test("is stopped, and not hibernated, unless its root volume is encrypted", async () => {
    const { workers, autoScaling, ec2, rest } = await start();
    const template = { BlockDeviceMappings: volumes({ "/dev/xvda": 20 }, { Encrypted: false }) };
    await workers({ size: 0, max: 1, template });
    await autoScaling.putWarmPool({ ...group, PoolState: "Hibernated" });
    const restingAs = (states) =>
      soon(async () => expect(pluck(await rest(), "lifecycleState")).toEqual(states));
    await restingAs(["Warmed:Stopped"]);
    await ec2.enableEbsEncryptionByDefault({});
    await autoScaling.updateAutoScalingGroup({ ...group, MaxSize: 2 });
    await restingAs(["Warmed:Hibernated", "Warmed:Stopped"]);
  });

  test("takes the account's metadata defaults where its template is silent", async () => {
    const { createGroup, ec2, activities, membersIn } = await start();
    await ec2.modifyInstanceMetadataDefaults({ InstanceMetadataTags: "enabled" });
    expect((await ec2.getInstanceMetadataDefaults({})).AccountLevel.InstanceMetadataTags).toBe("enabled");
    await createGroup("workers", { tags: { "example.com/team": "a" } });
    await soon(async () => expect((await activities())[0].StatusMessage).toContain("not a valid tag key"));
    await ec2.modifyInstanceMetadataDefaults({ InstanceMetadataTags: "no-preference" });
    await membersIn("InService", 1);
  });
});

describe("EKS", () => {
  const named = { clusterName: "prod", nodegroupName: "web" };
  /** Its two nodes each hold a pod that leaves once `cluster.blocked` is false. */
  async function startNodeGroup() {
    const bare = await start();
    const cluster = { blocked: true, cordoned: new Set(), tainted: new Set() };
    const mark = (set, id, on) => Boolean(on ? set.add(id) : set.delete(id) || true);
    bare.host.nodes = {
      isReady: async () => true,
      setCordon: async (id, on) => mark(cluster.cordoned, id, on),
      setTaint: async (id, _, on) => mark(cluster.tainted, id, on),
      evictAll: async () => !cluster.blocked,
    };
    const scalingConfig = { minSize: 1, maxSize: 2, desiredSize: 2 };
    await bare.eks.createNodegroup({
      ...named,
      nodeRole: "role",
      subnets: ["subnet-a", "subnet-b"],
      scalingConfig,
    });
    await bare.rest();
    const described = async () => (await bare.eks.describeNodegroup(named)).nodegroup;
    const { name } = (await described()).resources.autoScalingGroups[0];
    const members = await bare.membersIn("InService", 2, name);
    const statusOf = async ({ update }) =>
      (await bare.eks.describeUpdate({ name: "prod", nodegroupName: "web", updateId: update.id })).update;
    return { ...bare, cluster, described, name, members, statusOf };
  }

  test("holds a terminated machine while it drains its Node, for 15 minutes at most", async () => {
    const { aws, autoScaling, clock, cluster, members, name, powerOffs } = await startNodeGroup();
    const [{ id }] = members;
    await autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: id,
      ShouldDecrementDesiredCapacity: true,
    });
    await clock.advance(10 * MINUTE);
    expect(aws.instances(name)[0].openHooks).toEqual(["Terminate-LC-Hook"]);
    expect([...cluster.cordoned]).toEqual([id]);
    await clock.advance(6 * MINUTE);
    expect(pluck(powerOffs, "id")).toEqual([id]);
  });

  test("raises both sizes for an upgrade, fails on a pod that stays, and puts the sizes back", async () => {
    const { aws, eks, clock, cluster, members, name, described, statusOf } = await startNodeGroup();
    const failing = await eks.updateNodegroupVersion(named);
    await clock.advance(MINUTE);
    expect((await described()).scalingConfig).toEqual({ minSize: 1, maxSize: 4, desiredSize: 4 });
    expect([...cluster.tainted].sort()).toEqual(pluck(members, "id"));
    await clock.advance(HOUR);
    expect(await statusOf(failing)).toMatchObject({
      status: "Failed",
      errors: [{ errorCode: "PodEvictionFailure" }],
    });

    cluster.blocked = false;
    const before = pluck(aws.instances(name), "id");
    const passing = await eks.updateNodegroupVersion(named);
    await clock.advance(MINUTE);
    expect((await statusOf(passing)).status).toBe("Successful");
    expect((await described()).scalingConfig).toEqual({ minSize: 1, maxSize: 2, desiredSize: 2 });
    expect(aws.instances(name).map(({ id }) => before.includes(id))).toEqual([false, false]);
  });

  test("deletes a node group by scaling it to zero, which protection stalls", async () => {
    const { aws, eks, autoScaling, cluster, members, name, described, rest } = await startNodeGroup();
    const protect = (ProtectedFromScaleIn) =>
      autoScaling.setInstanceProtection({
        AutoScalingGroupName: name,
        InstanceIds: [members[0].id],
        ProtectedFromScaleIn,
      });
    cluster.blocked = false;
    await eks.tagResource({ resourceArn: (await described()).nodegroupArn, tags: { team: "a" } });
    await protect(true);
    await eks.deleteNodegroup(named);
    await rest();
    expect(await described()).toMatchObject({
      status: "DELETING",
      scalingConfig: { maxSize: 0 },
      tags: { team: "a" },
    });
    expect(pluck(aws.instances(name), "id")).toEqual([members[0].id]);
    await protect(false);
    await rest();
    await expect(described()).rejects.toMatchObject({ name: "ResourceNotFoundException" });
  });
});
