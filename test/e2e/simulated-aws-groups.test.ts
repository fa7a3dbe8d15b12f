import { describe, expect, test, vi } from "vitest";
import { sleep } from "../../src/runtime/time.ts";
import { AwsError } from "../../src/sandbox/aws/errors.ts";
import { seededRandom } from "../../src/sandbox/faults.ts";
import { soon, startBareAws, useFakeClock } from "../support/simulated-aws.ts";

const group = { AutoScalingGroupName: "workers" };
const size = (DesiredCapacity) => ({ ...group, DesiredCapacity });
const protect = (members, ProtectedFromScaleIn) => ({
  ...group,
  InstanceIds: members.map(({ id }) => id),
  ProtectedFromScaleIn,
});
const complete = (LifecycleHookName, InstanceId, LifecycleActionResult = "CONTINUE") => ({
  ...group,
  LifecycleHookName,
  InstanceId,
  LifecycleActionResult,
});
const launchHook = (LifecycleHookName) => ({
  ...group,
  LifecycleHookName,
  LifecycleTransition: "autoscaling:EC2_INSTANCE_LAUNCHING",
});
const tag = (Key, Value = "v") => ({
  ResourceId: "workers",
  ResourceType: "auto-scaling-group",
  Key,
  Value,
  PropagateAtLaunch: true,
});
const tags = (count, from = 0) => Array.from({ length: count }, (_, index) => tag(`key-${from + index}`));
const reuse = { ...group, InstanceReusePolicy: { ReuseOnScaleIn: true } };
const newVersion = {
  LaunchTemplateName: "workers",
  SourceVersion: "1",
  LaunchTemplateData: { InstanceType: "m5.xlarge" },
};

describe("size", () => {
  test("spreads launches over zones, and gives kubelets the labels and taints of user data and tags", async () => {
    const { workers, booted } = await startBareAws();
    const members = await workers({
      size: 3,
      userData: "#!/bin/sh\nkubelet --node-labels=team=a,tier=web --register-with-taints=slow:NoExecute",
      tags: {
        "k8s.io/cluster-autoscaler/node-template/label/gpu": "true",
        "k8s.io/cluster-autoscaler/node-template/taint/dedicated": "ml:NoSchedule",
      },
    });
    expect(new Set(members.map(({ zone }) => zone)).size).toBe(3);
    expect(booted.get(members[0].id)).toMatchObject({
      providerId: `aws:///${members[0].zone}/${members[0].id}`,
      cpus: 2,
      memoryMiB: 8192,
      labels: { team: "a", tier: "web", gpu: "true" },
      taints: [
        { key: "dedicated", value: "ml", effect: "NoSchedule" },
        { key: "slow", effect: "NoExecute" },
      ],
    });
  });

  test("refuses sizes out of bounds in AWS's words", async () => {
    const { workers, autoScaling } = await startBareAws();
    const [{ id }] = await workers({ min: 1, max: 2 });
    await expect(autoScaling.setDesiredCapacity(size(3))).rejects.toThrow("is above max value");
    await expect(autoScaling.setDesiredCapacity(size(0))).rejects.toThrow("is below min value");
    const terminate = (InstanceId) =>
      autoScaling.terminateInstanceInAutoScalingGroup({ InstanceId, ShouldDecrementDesiredCapacity: true });
    await expect(terminate(id)).rejects.toThrow("will violate group's min size constraint");
    await expect(terminate("i-0123456789abcdef0")).rejects.toThrow("No managed instance found");
  });

  test("takes its victim from the fullest zone before it asks the policy", async () => {
    const { workers, autoScaling, membersIn, powerOffs } = await startBareAws();
    const [oldest] = await workers({
      zones: ["us-east-1a"],
      extra: { TerminationPolicies: ["OldestInstance"] },
    });
    await autoScaling.suspendProcesses({ ...group, ScalingProcesses: ["AZRebalance"] });
    await autoScaling.updateAutoScalingGroup({ ...size(2), AvailabilityZones: ["us-east-1b"] });
    const second = (await membersIn("InService", 2)).find(({ id }) => id !== oldest.id);
    await autoScaling.setDesiredCapacity(size(3));
    await membersIn("InService", 3);
    await autoScaling.updateAutoScalingGroup({ ...group, AvailabilityZones: ["us-east-1a", "us-east-1b"] });
    await autoScaling.setDesiredCapacity(size(2));
    await soon(() => expect(powerOffs.map(({ id }) => id)).toEqual([second.id]));
  });

  test("holds a scale-in while all are protected, and then blames whoever lowered the size", async () => {
    const { workers, autoScaling, as, powerOffs } = await startBareAws();
    const members = await workers({ size: 3, extra: { NewInstancesProtectedFromScaleIn: true } });
    await as("lowerer").autoScaling.setDesiredCapacity(size(2));
    await soon(
      async () =>
        (await autoScaling.describeScalingActivities(group)).Activities[0].StatusCode === "Cancelled",
    );
    expect(powerOffs).toEqual([]);
    await as("other").autoScaling.setInstanceProtection(protect([members[1]], false));
    await soon(() =>
      expect(powerOffs).toEqual([
        { id: members[1].id, state: "terminated", cause: "request", caller: "lowerer" },
      ]),
    );
  });

  test("decrements again when a terminate is repeated, and blames that caller for the second victim", async () => {
    const { workers, autoScaling, as, membersIn, describeGroup, powerOffs } = await startBareAws();
    const [{ id }] = await workers({ size: 3, hookSeconds: 300 });
    const request = { InstanceId: id, ShouldDecrementDesiredCapacity: true };
    await autoScaling.terminateInstanceInAutoScalingGroup(request);
    await as("repeater").autoScaling.terminateInstanceInAutoScalingGroup(request);
    expect((await describeGroup("workers")).DesiredCapacity).toBe(1);
    const victim = (await membersIn("Terminating:Wait", 2)).find((member) => member.id !== id);
    await autoScaling.completeLifecycleAction(complete("drain", victim.id));
    await soon(() =>
      expect(powerOffs).toMatchObject([{ id: victim.id, cause: "request", caller: "repeater" }]),
    );
  });

  test("replaces a stopped member, once that process is resumed", async () => {
    const { workers, autoScaling, ec2, membersIn, describeGroup, powerOffs } = await startBareAws();
    const [{ id }] = await workers();
    await autoScaling.suspendProcesses({ ...group, ScalingProcesses: ["ReplaceUnhealthy"] });
    await ec2.stopInstances({ InstanceIds: [id] });
    await soon(() => powerOffs.length === 1);
    expect((await describeGroup("workers")).Instances).toMatchObject([
      { LifecycleState: "InService", HealthStatus: "Unhealthy" },
    ]);
    await autoScaling.resumeProcesses(group);
    await soon(() => expect(powerOffs[1]).toEqual({ id, state: "terminated", cause: "cloud" }));
    expect((await membersIn("InService", 1))[0].id).not.toBe(id);
  });

  test.for([
    { fragment: "do not have sufficient", settings: { stockOuts: [{ instanceType: "m5.large" }] } },
    { fragment: "no Spot capacity available", spot: true, settings: { stockOuts: [{ market: "spot" }] } },
    { fragment: "are already running", settings: { instanceQuota: 0 } },
  ])("reports $fragment only as an activity, and keeps trying", async ({ fragment, spot, settings }) => {
    const { aws, createGroup, autoScaling, membersIn } = await startBareAws(settings);
    await createGroup("workers", { spot });
    await soon(async () =>
      expect((await autoScaling.describeScalingActivities(group)).Activities[0]).toMatchObject({
        StatusCode: "Failed",
        StatusMessage: expect.stringContaining(fragment),
      }),
    );
    Object.assign(aws.settings, { stockOuts: [], instanceQuota: undefined });
    await membersIn("InService", 1);
  });

  test("mixes markets, and falls over to the next type", async () => {
    const { workers } = await startBareAws({ stockOuts: [{ instanceType: "c5.large" }] });
    const MixedInstancesPolicy = {
      LaunchTemplate: {
        LaunchTemplateSpecification: { LaunchTemplateName: "workers" },
        Overrides: [{ InstanceType: "c5.large" }, { InstanceType: "r5.large" }],
      },
      InstancesDistribution: { OnDemandBaseCapacity: 1, OnDemandPercentageAboveBaseCapacity: 0 },
    };
    const members = await workers({ size: 3, extra: { LaunchTemplate: undefined, MixedInstancesPolicy } });
    expect(members.map(({ spot, instanceType }) => [spot, instanceType])).toEqual([
      [false, "r5.large"],
      [true, "r5.large"],
      [true, "r5.large"],
    ]);
  });

  test("with Capacity Rebalancing, launches a replacement and then terminates", async () => {
    const { aws, workers, autoScaling, membersIn, powerOffOf } = await startBareAws();
    const [{ id }] = await workers({ spot: true, extra: { CapacityRebalance: true } });
    await autoScaling.putLifecycleHook(launchHook("hold"));
    aws.interrupt(id, "rebalance");
    const [replacement] = await membersIn("Pending:Wait", 1);
    await membersIn("InService", 1);
    await autoScaling.completeLifecycleAction(complete("hold", replacement.id));
    expect(await powerOffOf(id)).toMatchObject({ cause: "cloud" });
  });

  test("evens out its zones", async () => {
    const { aws, workers, autoScaling } = await startBareAws({ zoneRebalanceSeconds: 0.05 });
    await workers({ size: 3, zones: ["us-east-1a"] });
    await autoScaling.updateAutoScalingGroup({
      ...group,
      AvailabilityZones: ["us-east-1a", "us-east-1b", "us-east-1c"],
    });
    await soon(() =>
      expect(
        aws
          .instances("workers")
          .map(({ zone }) => zone.at(-1))
          .sort(),
      ).toEqual(["a", "b", "c"]),
    );
  });

  test("moves members to standby and back, detaches them, and is deleted only by force", async () => {
    const { aws, workers, autoScaling, membersIn, describeGroup, powerOffs } = await startBareAws();
    const [first, second] = await workers({ size: 2 });
    await autoScaling.enterStandby({
      ...group,
      InstanceIds: [first.id],
      ShouldDecrementDesiredCapacity: true,
    });
    await membersIn("Standby", 1);
    await autoScaling.exitStandby({ ...group, InstanceIds: [first.id] });
    await autoScaling.detachInstances({
      ...group,
      InstanceIds: [second.id],
      ShouldDecrementDesiredCapacity: true,
    });
    await soon(() =>
      expect(aws.instances("workers")).toMatchObject([{ id: first.id, lifecycleState: "InService" }]),
    );
    await expect(autoScaling.deleteAutoScalingGroup(group)).rejects.toMatchObject({
      name: "ResourceInUseFault",
    });
    await autoScaling.deleteAutoScalingGroup({ ...group, ForceDelete: true });
    await soon(async () => (await describeGroup("workers")) === undefined);
    expect(powerOffs.map(({ id }) => id)).toEqual([first.id]);
  });
});

describe("hooks", () => {
  test("a completion by someone else keeps the cause, and works only while the hook waits", async () => {
    const { workers, autoScaling, as, membersIn, powerOffOf } = await startBareAws();
    const [{ id }] = await workers({ hookSeconds: 300 });
    await expect(autoScaling.completeLifecycleAction(complete("drain", id))).rejects.toThrow(
      "No active Lifecycle Action found",
    );
    await autoScaling.setDesiredCapacity(size(0));
    await membersIn("Terminating:Wait", 1);
    await expect(autoScaling.setInstanceProtection(protect([{ id }], true))).rejects.toThrow(
      "is not in InService or EnteringStandby or Standby",
    );
    await as("agent").autoScaling.completeLifecycleAction(complete("drain", id));
    expect(await powerOffOf(id)).toMatchObject({ cause: "request", caller: "user" });
  });

  test.for([
    { beatSeconds: 31, heldSeconds: 30 },
    { beatSeconds: 20, heldSeconds: 3000 },
  ])(
    "a heartbeat every $beatSeconds s holds a member for $heldSeconds s",
    async ({ beatSeconds, heldSeconds }) => {
      const { aws, workers, powerOffs } = await startBareAws();
      const [{ id }] = await workers({ hookSeconds: 30 });
      useFakeClock();
      const beat = { ...group, LifecycleHookName: "drain", InstanceId: id };
      setInterval(
        () => aws.call("autoscaling", "RecordLifecycleActionHeartbeat", beat).catch(() => {}),
        beatSeconds * 1000,
      );
      await aws.call("autoscaling", "TerminateInstanceInAutoScalingGroup", {
        InstanceId: id,
        ShouldDecrementDesiredCapacity: true,
      });
      await vi.advanceTimersByTimeAsync((heldSeconds - 1) * 1000);
      expect(powerOffs).toEqual([]);
      await vi.advanceTimersByTimeAsync(2000);
      expect(powerOffs).toEqual([{ id, state: "terminated", cause: "request", caller: "user" }]);
    },
  );

  test("a launch hook that times out abandons the machine by default", async () => {
    const { workers, autoScaling, powerOffs } = await startBareAws({ timeScale: 0.002 });
    await workers({ size: 0 });
    await autoScaling.putLifecycleHook({ ...launchHook("hold"), HeartbeatTimeout: 30 });
    await autoScaling.setDesiredCapacity(size(1));
    await soon(() => expect(powerOffs[0]).toMatchObject({ state: "terminated", cause: "cloud" }));
  });

  test("whoever abandons a launch is the cause of the termination", async () => {
    const { workers, autoScaling, as, membersIn, powerOffOf } = await startBareAws();
    await workers({ size: 0 });
    await autoScaling.putLifecycleHook(launchHook("hold"));
    await autoScaling.setDesiredCapacity(size(1));
    const [{ id }] = await membersIn("Pending:Wait", 1);
    await as("judge").autoScaling.completeLifecycleAction(complete("hold", id, "ABANDON"));
    expect(await powerOffOf(id)).toMatchObject({ cause: "request", caller: "judge" });
  });

  test("an abandoned termination is retained where the policy says so", async () => {
    const { workers, autoScaling, membersIn, powerOffOf } = await startBareAws();
    const InstanceLifecyclePolicy = { RetentionTriggers: { TerminateHookAbandon: "retain" } };
    const [{ id }] = await workers({ hookSeconds: 300, extra: { InstanceLifecyclePolicy } });
    await autoScaling.setDesiredCapacity(size(0));
    await membersIn("Terminating:Wait", 1);
    await autoScaling.completeLifecycleAction(complete("drain", id, "ABANDON"));
    await membersIn("Terminating:Retained", 1);
    await autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: id,
      ShouldDecrementDesiredCapacity: false,
    });
    expect(await powerOffOf(id)).toMatchObject({ state: "terminated" });
  });
});

describe("warm pools", () => {
  test.for([
    { PoolState: "Stopped", offs: ["stopped"], bootCount: 2 },
    { PoolState: "Hibernated", offs: ["hibernated"], bootCount: 2 },
    { PoolState: "Running", offs: [], bootCount: 1 },
  ])(
    "$PoolState: fills, holds a gated kubelet back, and is drawn on",
    async ({ PoolState, offs, bootCount }) => {
      const { workers, autoScaling, membersIn, describeGroup, booted, boots, powerOffs } =
        await startBareAws();
      await workers({ size: 0, max: 1, userData: "#!/bin/sh\n# nodetide-boot-gate" });
      await autoScaling.putLifecycleHook(launchHook("nodetide-launch"));
      await autoScaling.putWarmPool({ ...group, PoolState });
      const [{ id }] = await membersIn(`Warmed:${PoolState}`, 1);
      expect(powerOffs.map(({ state }) => state)).toEqual(offs);
      expect(booted.get(id).mayStartKubelet()).toBe(false);
      expect(await describeGroup("workers")).toMatchObject({
        Instances: [],
        WarmPoolSize: 1,
        WarmPoolConfiguration: { PoolState },
      });
      expect((await autoScaling.describeWarmPool(group)).Instances).toMatchObject([{ InstanceId: id }]);
      expect((await autoScaling.describeAutoScalingInstances({})).AutoScalingInstances).toMatchObject([
        { InstanceId: id },
      ]);

      await autoScaling.setDesiredCapacity(size(1));
      expect(await membersIn("Pending:Wait", 1)).toMatchObject([{ id, openHooks: ["nodetide-launch"] }]);
      expect(booted.get(id).mayStartKubelet()).toBe(true);
      await soon(() => expect(boots).toHaveLength(bootCount));
    },
  );

  test.for([
    { gate: "nodetide", userData: "# nodetide-boot-gate", opensAgain: false },
    { gate: "Bottlerocket", userData: "[settings.autoscaling]\nshould-wait = true", opensAgain: true },
  ])(
    "the one unprotected member returns through the terminate hook, behind the gate of $gate",
    async ({ userData, opensAgain }) => {
      const { aws, workers, autoScaling, as, membersIn, booted, powerOffs } = await startBareAws();
      const members = await workers({
        size: 3,
        max: 3,
        hookSeconds: 300,
        userData,
        extra: { NewInstancesProtectedFromScaleIn: true },
      });
      const { id } = members[2];
      expect(booted.get(id).mayStartKubelet()).toBe(true);
      await autoScaling.putWarmPool(reuse);
      await autoScaling.setInstanceProtection(protect([{ id }], false));
      await as("parker").autoScaling.setDesiredCapacity(size(2));
      expect(await membersIn("Warmed:Pending:Wait", 1)).toMatchObject([{ id }]);
      await autoScaling.completeLifecycleAction(complete("drain", id));
      await membersIn("Warmed:Stopped", 1);
      expect(powerOffs).toEqual([{ id, state: "stopped", cause: "request", caller: "parker" }]);
      expect(aws.instances()).toHaveLength(3);
      expect(booted.get(id).mayStartKubelet()).toBe(opensAgain);
      await autoScaling.setDesiredCapacity(size(3));
      expect((await membersIn("InService", 3))[2]).toMatchObject({ id, protected: true });
    },
  );

  test("a full pool is trimmed, and a terminate by id ignores reuse", async () => {
    const { aws, workers, autoScaling, powerOffOf } = await startBareAws();
    const [{ id }] = await workers({ size: 2 });
    await autoScaling.putWarmPool({ ...reuse, MaxGroupPreparedCapacity: 0 });
    await autoScaling.terminateInstanceInAutoScalingGroup({
      InstanceId: id,
      ShouldDecrementDesiredCapacity: true,
    });
    expect(await powerOffOf(id)).toMatchObject({ state: "terminated" });
    await autoScaling.setDesiredCapacity(size(0));
    await soon(() => expect(aws.instances().map(({ state }) => state)).toEqual(["terminated", "terminated"]));
  });

  test("a member that cannot start is terminated, and a cold one takes its place", async () => {
    const { aws, workers, autoScaling, membersIn, powerOffs } = await startBareAws();
    await workers({ size: 0, max: 1 });
    await autoScaling.putWarmPool(group);
    const [warm] = await membersIn("Warmed:Stopped", 1);
    aws.settings.stockOuts = [{ zone: warm.zone }];
    await autoScaling.setDesiredCapacity(size(1));
    expect((await membersIn("InService", 1))[0].zone).not.toBe(warm.zone);
    await soon(() => expect(powerOffs.at(-1)).toEqual({ id: warm.id, state: "terminated", cause: "cloud" }));
  });

  test("a machine that someone stops while it warms still comes to rest", async () => {
    const { workers, autoScaling, ec2, membersIn } = await startBareAws();
    await workers({ size: 0, max: 1 });
    await autoScaling.putLifecycleHook(launchHook("hold"));
    await autoScaling.putWarmPool(group);
    const [{ id }] = await membersIn("Warmed:Pending:Wait", 1);
    await ec2.stopInstances({ InstanceIds: [id] });
    await autoScaling.completeLifecycleAction(complete("hold", id));
    await membersIn("Warmed:Stopped", 1);
  });

  test("is refused on Spot, and is deleted with its members only by force", async () => {
    const { aws, workers, createGroup, autoScaling, membersIn, describeGroup } = await startBareAws();
    await createGroup("spot", { spot: true, size: 0 });
    await expect(autoScaling.putWarmPool({ AutoScalingGroupName: "spot" })).rejects.toThrow("Spot");
    await workers({ size: 0, max: 2 });
    await autoScaling.putWarmPool(group);
    await membersIn("Warmed:Stopped", 2);
    await expect(autoScaling.deleteWarmPool(group)).rejects.toMatchObject({ name: "ResourceInUseFault" });
    await autoScaling.deleteWarmPool({ ...group, ForceDelete: true });
    await soon(async () => !(await describeGroup("workers")).WarmPoolConfiguration);
    expect(aws.instances().map(({ state }) => state)).toEqual(["terminated", "terminated"]);
  });
});

describe("instance refresh", () => {
  const latest = async (autoScaling) =>
    (await autoScaling.describeInstanceRefreshes(group)).InstanceRefreshes[0];

  test("replaces the members in service and the pool", async () => {
    const { aws, workers, autoScaling, ec2, membersIn } = await startBareAws();
    await workers({ size: 2, max: 3 });
    await autoScaling.putWarmPool(group);
    await membersIn("Warmed:Stopped", 1);
    await ec2.createLaunchTemplateVersion(newVersion);
    await autoScaling.startInstanceRefresh(group);
    await soon(async () =>
      expect(await latest(autoScaling)).toMatchObject({ Status: "Successful", PercentageComplete: 100 }),
    );
    expect(aws.instances("workers").map(({ instanceType }) => instanceType)).toEqual(
      Array(3).fill("m5.xlarge"),
    );
  });

  test("waits on protection, runs alone, can be cancelled, and fails in the end", async () => {
    const { aws, workers, autoScaling, powerOffs } = await startBareAws();
    await workers({ extra: { NewInstancesProtectedFromScaleIn: true } });
    await autoScaling.startInstanceRefresh(group);
    await soon(async () => expect((await latest(autoScaling)).StatusReason).toContain("protected"));
    await expect(autoScaling.startInstanceRefresh(group)).rejects.toMatchObject({
      name: "InstanceRefreshInProgressFault",
    });
    await autoScaling.cancelInstanceRefresh(group);
    await soon(async () => (await latest(autoScaling)).Status === "Cancelled");
    aws.settings.refreshWaitSeconds = 0.05;
    await autoScaling.startInstanceRefresh(group);
    await soon(async () => (await latest(autoScaling)).Status === "Failed");
    expect(powerOffs).toEqual([]);
  });
});

describe("tags", () => {
  test("hold to the limits, which leave out AWS's own", async () => {
    const { aws, workers, autoScaling, describeGroup } = await startBareAws();
    await workers({ size: 0 });
    aws.setReservedTag("workers", "aws:cloudformation:stack-name", "nodes");
    const put = (Tags) => autoScaling.createOrUpdateTags({ Tags });
    for (const bad of [
      tags(26),
      [tag("aws:x")],
      [tag("k", "aws:x")],
      [tag("k".repeat(129))],
      [tag("k", "v".repeat(257))],
    ]) {
      await expect(put(bad)).rejects.toMatchObject({ name: "ValidationError" });
    }
    await put(tags(25));
    await put(tags(25, 25));
    await expect(put(tags(2, 49))).rejects.toMatchObject({ name: "LimitExceededFault" });
    await autoScaling.deleteTags({ Tags: [tag("key-0", "wrong"), tag("key-1")] });
    const keys = (await describeGroup("workers")).Tags.map(({ Key }) => Key);
    expect([keys.length, keys.includes("key-0"), keys.includes("key-1")]).toEqual([50, true, false]);
  });

  test("keep any text, and reach only later launches", async () => {
    const { workers, autoScaling, membersIn, describeGroup } = await startBareAws();
    await workers();
    const odd = tag("a&b <c>", 'é "😀" +=%');
    await autoScaling.createOrUpdateTags({ Tags: [odd, { ...tag("stays", ""), PropagateAtLaunch: false }] });
    expect((await describeGroup("workers")).Tags).toMatchObject([odd, { Key: "stays", Value: "" }]);
    await autoScaling.setDesiredCapacity(size(2));
    const members = await membersIn("InService", 2);
    expect(members.map((member) => [member.tags[odd.Key], member.tags.stays])).toEqual([
      [undefined, undefined],
      [odd.Value, undefined],
    ]);
  });

  test("a key with a slash fails every launch where tags are exposed in metadata", async () => {
    const { workers, autoScaling, ec2 } = await startBareAws();
    await workers({ size: 0, tags: { "example.com/team": "a" } });
    await ec2.createLaunchTemplateVersion({
      ...newVersion,
      LaunchTemplateData: { MetadataOptions: { InstanceMetadataTags: "enabled" } },
    });
    await autoScaling.setDesiredCapacity(size(1));
    await soon(async () =>
      expect((await autoScaling.describeScalingActivities(group)).Activities[0].StatusMessage).toContain(
        "not a valid tag key",
      ),
    );
  });

  test("filter groups, over short pages", async () => {
    const { createGroup, autoScaling } = await startBareAws({ pageSize: 1 });
    for (const [name, team] of Object.entries({ one: "a", two: "b", three: "a" }))
      await createGroup(name, { size: 0, tags: { team } });
    const Filters = [{ Name: "tag:team", Values: ["a"] }];
    const first = await autoScaling.describeAutoScalingGroups({ Filters });
    const last = await autoScaling.describeAutoScalingGroups({ Filters, NextToken: first.NextToken });
    expect(
      [first, last].map((page) => page.AutoScalingGroups.map((one) => one.AutoScalingGroupName)),
    ).toEqual([["one"], ["three"]]);
    expect(last.NextToken).toBeUndefined();
  });
});

test.for([1, 2, 3, 4, 5, 6])("comes to rest at its sizes after random history %i", async (seed) => {
  const { aws, createGroup, powerOffs } = await startBareAws({
    timeScale: 0.002,
    spotNoticeSeconds: 0.05,
    zoneRebalanceSeconds: 0.05,
  });
  await createGroup("workers", { size: 3, max: 6, hookSeconds: 30 });
  const random = seededRandom(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const scaling = (action, params) => aws.call("autoscaling", action, params);
  const steps = [
    () => scaling("SetDesiredCapacity", size(pick([0, 1, 3, 5, 6]))),
    () => scaling("PutWarmPool", { ...reuse, PoolState: pick(["Stopped", "Running", "Hibernated"]) }),
    () => scaling("DeleteWarmPool", { ...group, ForceDelete: pick([true, false]) }),
    () =>
      scaling("PutLifecycleHook", { ...launchHook("hold"), HeartbeatTimeout: 30, DefaultResult: "CONTINUE" }),
    () =>
      scaling("StartInstanceRefresh", {
        ...group,
        Preferences: { MinHealthyPercentage: pick([0, 90, 100]) },
      }),
    (id) =>
      scaling(
        "CompleteLifecycleAction",
        complete(pick(["hold", "drain"]), id, pick(["CONTINUE", "ABANDON"])),
      ),
    (id) =>
      scaling("TerminateInstanceInAutoScalingGroup", {
        InstanceId: id,
        ShouldDecrementDesiredCapacity: pick([true, false]),
      }),
    (id) =>
      aws.call("ec2", pick(["StopInstances", "StartInstances", "RebootInstances", "TerminateInstances"]), {
        InstanceIds: [id],
      }),
  ];
  for (let step = 0; step < 100; step++) {
    await pick(steps)(pick(aws.instances("workers"))?.id).catch((error) =>
      expect(error).toBeInstanceOf(AwsError),
    );
    await sleep(random() * 15);
  }
  await soon(async () => {
    const [{ DesiredCapacity, WarmPoolConfiguration }] = (await scaling("DescribeAutoScalingGroups", {}))
      .AutoScalingGroups;
    const alive = aws.instances().filter(({ state }) => state !== "terminated");
    const states = alive.map(({ lifecycleState, state }) => `${lifecycleState} ${state}`);
    expect(states.filter((state) => state === "InService running")).toHaveLength(DesiredCapacity);
    expect(
      states.filter(
        (state) => !/^(InService running|Warmed:Running running|Warmed:\w+ed stopped)$/.test(state),
      ),
    ).toEqual([]);
    expect(alive).toHaveLength(WarmPoolConfiguration ? 6 : DesiredCapacity);
  });
  const terminated = powerOffs.filter(({ state }) => state === "terminated").map(({ id }) => id);
  expect(terminated).toEqual([...new Set(terminated)]);
});
