import { describe, expect, test } from "vitest";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { iamPolicy } from "../support/chart.ts";
import { computeAs } from "../support/compute.ts";
import { gcpGroup, watchGcpGroups } from "../support/gcp-groups.ts";
import { CONTROLLER } from "../support/sandbox.ts";
import { useWorld } from "../support/world.ts";

const world = await useWorld();
const { aws, gcp, kube, autoScaling, until } = world;
const SLOWLY = { every: MINUTE / 3 };
const ONE_ZONE = ["us-east-1a"];
const RENEWAL = { renewal: { soak: "1s" } };
/** It finds outdated machines, and replaces none. */
const WATCHING = { ...RENEWAL, disruption: { paused: true } };

const idsOf = (instances) => instances.map(({ id }) => id).sort();
const outdatedAre = (group, count) =>
  until(async () => expect((await group.status()).outdated).toBe(count), SLOWLY);
const resize = ({ name }, replicas) => kube.patch(NODE_GROUPS, name, { spec: { replicas } });
const newVersion = ({ name }, LaunchTemplateData = { KeyName: "patched" }) =>
  world.ec2.createLaunchTemplateVersion({ LaunchTemplateName: name, SourceVersion: "1", LaunchTemplateData });
const callsOf = (cloud, since, action) =>
  cloud.calls.slice(since).filter((call) => call.caller === CONTROLLER && call.action === action);

describe("on AWS", () => {
  test("an SSM alias moves the image; a denied look-up is unknown, and scaling goes on", async () => {
    const Name = "/sandbox/images/workers";
    const publish = (Value) =>
      aws.call("ssm", "PutParameter", {
        Name,
        Value,
        Type: "String",
        DataType: "aws:ec2:image",
        Overwrite: true,
      });
    await publish("ami-old");
    const group = world.group("aliased");
    const template = { ImageId: `resolve:ssm:${Name}` };
    await group.create({ size: 1, zones: ONE_ZONE, template }, { replicas: 1, ...WATCHING });
    await group.settled(1);
    await outdatedAre(group, 0);

    // The clock stands, so the answer "ami-old" is still kept when the new machine appears.
    await publish("ami-new");
    await resize(group, 2);
    await until(async () => (await group.status()).machines.length === 2, { every: 100 });
    const flagged = (await group.status()).machines.filter(({ outdated }) => outdated);
    expect(flagged.map(({ state }) => state)).toEqual(["running"]);
    await group.settled(2, 0, SLOWLY);
    const since = aws.calls.length;
    await world.runFor(MINUTE);
    expect(callsOf(aws, since, "ec2:DescribeInstances")).toEqual([]);

    const tags = [
      {
        Key: "kubernetes.io/cluster/sandbox",
        Value: "owned",
        ResourceId: group.name,
        ResourceType: "auto-scaling-group",
        PropagateAtLaunch: true,
      },
    ];
    await autoScaling.createOrUpdateTags({ Tags: tags });
    aws.settings.policies[CONTROLLER] = [iamPolicy("scaling")];
    await outdatedAre(group, 0);
    expect(await group.conditionNow("UpToDate")).toMatchObject({
      status: "Unknown",
      message: expect.stringContaining("Allow ssm:GetParameters"),
    });
    const doctor = await world.nodetide(["doctor"], { env: world.cloudEnv(CONTROLLER) });
    expect(doctor.stdout).toMatch(/Allow\s+ssm:GetParameters/);
    await resize(group, 3);
    await group.settled(3, 0, SLOWLY);
    aws.settings.policies[CONTROLLER].push(iamPolicy("renewal"));
    await outdatedAre(group, 1);
  });

  test("launch configurations, $Default, overrides and a refresh's own configuration", async () => {
    const group = world.group("sources");
    const { name: AutoScalingGroupName } = group;
    const update = (changes) => autoScaling.updateAutoScalingGroup({ AutoScalingGroupName, ...changes });
    const version = (Version) => ({ LaunchTemplateName: group.name, Version });
    const mixed = (Overrides) => ({
      MixedInstancesPolicy: { LaunchTemplate: { LaunchTemplateSpecification: version("2"), Overrides } },
    });
    await group.create(
      { size: 1, zones: ONE_ZONE, extra: { LaunchTemplate: version("$Default") } },
      { replicas: 1, ...WATCHING },
    );
    await group.settled(1);
    await newVersion(group);
    await world.runFor(MINUTE);
    await outdatedAre(group, 0);
    await world.ec2.modifyLaunchTemplate({ LaunchTemplateName: group.name, DefaultVersion: "2" });
    await outdatedAre(group, 1);
    aws.settings.faults = [{ kind: "serverError", action: "ec2:DescribeLaunchTemplateVersions" }];
    await outdatedAre(group, 0);
    expect(await group.conditionNow("Ready")).toMatchObject({ status: "True" });
    aws.settings.faults = [];

    await update(mixed([{ InstanceType: "c5.large", LaunchTemplateSpecification: version("1") }]));
    await outdatedAre(group, 1);
    await update(
      mixed([
        { InstanceType: "c5.large" },
        { InstanceType: "m5.large", LaunchTemplateSpecification: version("1") },
      ]),
    );
    await outdatedAre(group, 0);
    await autoScaling.createLaunchConfiguration({
      LaunchConfigurationName: "blue",
      ImageId: "ami-blue",
      InstanceType: "m5.large",
    });
    await update({ LaunchConfigurationName: "blue" });
    await outdatedAre(group, 1);
    await resize(group, 2);
    await group.settled(2, 0, SLOWLY);
    await outdatedAre(group, 1);

    await autoScaling.suspendProcesses({ AutoScalingGroupName, ScalingProcesses: ["InstanceRefresh"] });
    await autoScaling.startInstanceRefresh({
      AutoScalingGroupName,
      DesiredConfiguration: { LaunchTemplate: version("2") },
    });
    await outdatedAre(group, 2);
  });

  test("a pool made elsewhere is renewed first, not while Launch is suspended, and in a stock-out too", async () => {
    const group = world.group("their-pool");
    const where = { AutoScalingGroupName: group.name };
    const launching = { ...where, ScalingProcesses: ["Launch"] };
    await group.create(
      { size: 1, zones: ONE_ZONE, userData: addBootGate("#!/bin/bash\n", "al2023") },
      { replicas: 1, ...RENEWAL },
    );
    await autoScaling.putWarmPool({
      ...where,
      MinSize: 2,
      MaxGroupPreparedCapacity: 0,
      InstanceReusePolicy: { ReuseOnScaleIn: true },
    });
    const [node] = await group.settled(1, 2, SLOWLY);
    const old = idsOf(group.instances());
    await autoScaling.suspendProcesses(launching);
    await newVersion(group);
    await group.condition("UpToDate", "False", "Blocked", SLOWLY);
    await world.runFor(MINUTE);
    expect(idsOf(group.instances())).toEqual(old);

    aws.settings.stockOuts = [{}];
    await autoScaling.resumeProcesses(launching);
    await until(() => group.instances().length === 1, SLOWLY);
    expect(idsOf(group.inService())).toEqual([node.id]);
    aws.settings.stockOuts = [];
    await until(() => group.instances().every(({ id }) => !old.includes(id)), { every: MINUTE });
    await group.settled(1, 2, SLOWLY);
  });

  test("a roll ends with even zones, and so needs no further drain", async () => {
    const group = world.group("even");
    const zones = ["us-east-1a", "us-east-1b"];
    await group.create({ size: 2, zones }, { replicas: 2, ...RENEWAL });
    const old = idsOf(await group.settled(2));
    await group.run(2);
    await world.readyPods(group.name, 2);
    await newVersion(group);
    await until(() => group.instances().every(({ id }) => !old.includes(id)), SLOWLY);
    expect(
      group
        .instances()
        .map(({ zone }) => zone)
        .sort(),
    ).toEqual(zones);
  });

  test("AZRebalance takes no node when a replacement has left the zones uneven", async () => {
    aws.settings.zoneRebalanceSeconds = 30;
    const group = world.group("uneven");
    await group.create({ size: 2, zones: ["us-east-1a", "us-east-1b"] }, { replicas: 2, ...RENEWAL });
    const machines = await group.settled(2);
    await group.run(2);
    await world.readyPods(group.name, 2);
    const victim = machines.find(({ zone }) => zone === "us-east-1b");
    aws.settings.stockOuts = [{ zone: victim.zone }];
    await kube.patch(NODES, victim.nodeName, {
      metadata: { annotations: { "nodetide.io/replace": "true" } },
    });
    await until(() => !idsOf(group.instances()).includes(victim.id), SLOWLY);
    const zones = () =>
      group
        .instances()
        .map(({ zone }) => zone)
        .sort();
    expect(zones()).toEqual(["us-east-1a", "us-east-1a"]);

    aws.settings.stockOuts = [];
    await until(() => expect(zones()).toEqual(["us-east-1a", "us-east-1b"]), SLOWLY);
    await until(async () => !(await group.status()).held, SLOWLY);
    // Each of the two went by our call, after our drain.
    const ours = callsOf(aws, 0, "autoscaling:TerminateInstanceInAutoScalingGroup");
    expect(ours.slice(-2).map(({ params }) => params.InstanceId)).toEqual([victim.id, expect.any(String)]);
  });
});

describe("on GCP", () => {
  const compute = computeAs(gcp);
  const { vmsOf, isSettled } = watchGcpGroups(world);
  const disks = [
    { boot: true, autoDelete: true, initializeParams: { sourceImage: "global/images/family/node" } },
  ];
  const has = (path) => until(() => compute.call("GET", path));

  test("an image family and a reused name; a replacement launches in the old VM's zone", async () => {
    const publish = (name) =>
      compute
        .call("POST", "global/images", { name, family: "node" })
        .then(() => has(`global/images/${name}`));
    const addTemplate = () =>
      compute.addTemplate("family", { disks }).then(() => has("global/instanceTemplates/family"));
    await publish("node-1");
    await addTemplate();
    const group = world.group("family");
    await world.apply(gcpGroup(group.name, { replicas: 1, ...WATCHING }, { instanceTemplate: "family" }));
    const old = await until(() => isSettled(group.name, 1));
    const [{ zone }] = vmsOf(group.name);
    await publish("node-2");
    await outdatedAre(group, 1);
    const since = gcp.calls.length;
    gcp.settings.faults = [{ kind: "rateLimit", action: "compute.images.getFromFamily" }];
    await outdatedAre(group, 0);
    expect(await group.conditionNow("UpToDate")).toMatchObject({ status: "Unknown" });
    gcp.settings.faults = [];
    await outdatedAre(group, 1);
    await compute.call("POST", "global/images/node-2/deprecate", { state: "DEPRECATED" });
    await group.condition("UpToDate", "True", "UpToDate", SLOWLY);
    expect(callsOf(gcp, since, "compute.disks.list")).toEqual([]);

    await compute.call("DELETE", "global/instanceTemplates/family");
    await until(async () => !(await compute.call("GET", "global/instanceTemplates/family")));
    await addTemplate();
    await outdatedAre(group, 1);
    await kube.patch(NODE_GROUPS, group.name, { spec: { disruption: null } });
    await until(() => isSettled(group.name, 1, old), SLOWLY);
    await outdatedAre(group, 0);
    expect(vmsOf(group.name).map((vm) => vm.zone)).toEqual([zone]);
  });
});
