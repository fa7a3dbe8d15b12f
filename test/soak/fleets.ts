// One group's machines, as their cloud truly has them, and what their owner can do there.

import assert from "node:assert/strict";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { MANAGED } from "../../src/sandbox/termination-handler.ts";
import { computeAs } from "../support/compute.ts";
import { DRAIN_HOOK } from "../support/sandbox.ts";
import { type GroupScript, MAX_SIZE, type Script } from "./script.ts";
import { HISTORY_LABEL, type World } from "./stage.ts";

export const THEIR_TAG = { owner: "someone-else" };

/** The words by which the simulated machine misbehaves. */
export const FLAWS = {
  neverReady: "sandbox-pods-never-ready",
  neverJoins: "sandbox-never-joins",
  staysTainted: "sandbox-startup-taint=node.cilium.io/agent-not-ready",
};
const ODDITIES = { unnamed: "sandbox-no-provider-id", foreign: FLAWS.neverJoins };

/** The longest that AWS allows, so that a hook that is never completed shows. */
const HOOK_SECONDS = 7200;
/** Room for replacements. */
const CLOUD_MAX = MAX_SIZE + 2;

export interface Image {
  number: number;
  flaw?: keyof typeof FLAWS;
}

export interface Member {
  id: string;
  nodeName: string;
  zone: string;
  /** In the cloud's own words. */
  state: string;
  inService: boolean;
  /** Its Node may stay, tainted. */
  pooled: boolean;
  spot: boolean;
  weight: number;
}

const startupScript = (history: Script, { kind }: GroupScript, { number, flaw }: Image) =>
  `#!/bin/bash\n# image-${number}. ${FLAWS[flaw] ?? ""} ${ODDITIES[kind] ?? ""}\nkubelet --node-labels=${HISTORY_LABEL}=${history.name}\n`;

function launchOptions({ kind, variant, size }: GroupScript) {
  if (kind === "mixed")
    return { distribution: { OnDemandBaseCapacity: 1, OnDemandPercentageAboveBaseCapacity: 0 } };
  if (kind !== "weighted") return { spot: kind === "spot" };
  return {
    weights: { "m5.large": 2, ...(variant ? { "m5.xlarge": 4 } : { "m5a.large": 2 }) },
    distribution: { OnDemandPercentageAboveBaseCapacity: 0 },
    size: 2 * size,
    max: (variant ? 4 : 2) * CLOUD_MAX,
  };
}

function awsFleet({ sandbox, instances }: World, history: Script, script: GroupScript) {
  const { name, kind, poolState: state, gated, theirHook, variant } = script;
  const { aws } = sandbox;
  const zones = ["a", "b", "c"].slice(0, script.zones);
  const eksNames = { clusterName: "sandbox", nodegroupName: name };
  let cloudName = name;
  const call = (action: string, params = {}) =>
    aws.call("autoscaling", action, { AutoScalingGroupName: cloudName, ...params });
  const describe = async () =>
    (await aws.call("autoscaling", "DescribeAutoScalingGroups", { AutoScalingGroupNames: [cloudName] }))
      .AutoScalingGroups[0];
  const warmPool = { maxPreparedCapacity: MAX_SIZE, state, reuseOnScaleIn: true };
  const hasGate = kind === "their-pool" || (kind === "pool" && gated);
  const userDataOf = (image: Image) => {
    const text = startupScript(history, script, image);
    return hasGate ? addBootGate(text, "al2023", []) : text;
  };

  async function createManaged() {
    await aws.call("eks", "CreateNodegroup", {
      ...eksNames,
      nodeRole: "arn:aws:iam::123456789012:role/node",
      subnets: zones.map((zone) => `subnet-0000000000000000${zone}`),
      instanceTypes: ["m5.large"],
      capacityType: variant ? "SPOT" : "ON_DEMAND",
      labels: { [HISTORY_LABEL]: history.name },
      scalingConfig: { minSize: 0, maxSize: CLOUD_MAX, desiredSize: script.size },
    });
    const Filters = [{ Name: "tag:eks:nodegroup-name", Values: [name] }];
    const { AutoScalingGroups } = await aws.call("autoscaling", "DescribeAutoScalingGroups", { Filters });
    cloudName = AutoScalingGroups[0].AutoScalingGroupName;
    const Tags = Object.entries(history.queue ? MANAGED : {}).map(([Key, Value]) => ({
      ...{ Key, Value, PropagateAtLaunch: true },
      ...{ ResourceId: cloudName, ResourceType: "auto-scaling-group" },
    }));
    if (history.queue) await aws.call("autoscaling", "CreateOrUpdateTags", { Tags });
  }

  async function createSelfManaged() {
    const ours = { "kubernetes.io/cluster/sandbox": "owned", ...(history.queue && MANAGED) };
    const theirs = variant && { "kubernetes.io/cluster/another": "owned" };
    await sandbox.createGroup(name, {
      size: script.size,
      max: CLOUD_MAX,
      zones: zones.map((zone) => `us-east-1${zone}`),
      tags: { ...THEIR_TAG, ...(kind === "foreign" ? theirs : ours) },
      hookSeconds: theirHook ? HOOK_SECONDS : undefined,
      userData: userDataOf({ number: 1 }),
      // AWS's own choice then falls on the machines that have had pods the longest.
      extra: { TerminationPolicies: ["OldestInstance"] },
      ...launchOptions(script),
    });
    const pool = { MaxGroupPreparedCapacity: MAX_SIZE, InstanceReusePolicy: { ReuseOnScaleIn: true } };
    if (kind === "their-pool") await call("PutWarmPool", pool);
  }

  return {
    cloudName: () => cloudName,
    spec: () => ({
      aws: {
        ...(kind === "eks" ? { eksNodeGroup: { cluster: "sandbox", name } } : { autoScalingGroup: name }),
        additionalTags: { team: "soak" },
        warmPool: kind === "pool" ? warmPool : undefined,
      },
    }),
    create: kind === "eks" ? createManaged : createSelfManaged,

    members: (): Member[] =>
      instances()
        .filter(({ group }) => group === cloudName)
        .map(({ id, nodeName, zone, state, spot, weight = 1, openHooks, lifecycleState = "" }) => ({
          ...{ id, nodeName, zone, spot, weight },
          state: [state, lifecycleState, ...openHooks].join(" "),
          inService: lifecycleState === "InService",
          pooled: /^Warmed:(Stopped|Running|Hibernated)$/.test(lifecycleState),
        })),

    /** In capacity units. */
    size: async () => (await describe()).DesiredCapacity,
    resize: (DesiredCapacity: number) => call("SetDesiredCapacity", { DesiredCapacity }),
    terminate: ({ id }: Member) => aws.call("ec2", "TerminateInstances", { InstanceIds: [id] }),

    publish: (image: Image) =>
      aws.call("ec2", "CreateLaunchTemplateVersion", {
        LaunchTemplateName: name,
        SourceVersion: "1",
        LaunchTemplateData: { UserData: Buffer.from(userDataOf(image)).toString("base64") },
      }),

    /** Has the cloud itself replace every machine. */
    refresh: (launchFirst: boolean) =>
      kind === "eks"
        ? aws.call("eks", "UpdateNodegroupVersion", eksNames)
        : call("StartInstanceRefresh", {
            Preferences: {
              InstanceWarmup: 15,
              ScaleInProtectedInstances: "Refresh",
              ...(launchFirst && { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 }),
            },
          }),

    async assertReleased() {
      const { NewInstancesProtectedFromScaleIn } = await describe();
      assert.equal(NewInstancesProtectedFromScaleIn, false, "new instances are still protected");
      const held = aws.instances(cloudName).filter((one) => one.protected);
      assert.equal(held.length, 0, "protection is left");
      const hooks = (await call("DescribeLifecycleHooks")).LifecycleHooks.map((one) => one.LifecycleHookName);
      if (kind !== "eks") assert.deepEqual(hooks, theirHook ? [DRAIN_HOOK] : [], `its hooks are [${hooks}]`);
    },
  };
}

function gcpFleet({ sandbox, vms }: World, history: Script, script: GroupScript) {
  const { name, terminationAction, variant } = script;
  const compute = computeAs(sandbox.gcp);
  const members = (): Member[] =>
    vms()
      .filter((vm) => vm.name.startsWith(`${name}-`))
      .map((vm) => ({
        ...{ id: vm.id, nodeName: vm.name, zone: vm.zone.split("/").at(-1), spot: true, weight: 1 },
        ...{ state: vm.status, inService: vm.status === "RUNNING", pooled: false },
      }));
  let instanceTemplate: string;

  async function publish(image: Image) {
    instanceTemplate = `${name}-v${image.number}`;
    const items = [{ key: "startup-script", value: startupScript(history, script, image) }];
    await compute.addTemplate(instanceTemplate, { metadata: { items } });
  }

  return {
    cloudName: () => name,
    spec: () => ({
      gcp: {
        project: "sandbox",
        zones: ["a", "b", "c"].slice(0, script.zones).map((zone) => `us-central1-${zone}`),
        instanceTemplate,
        machineTypes: variant ? ["e2-standard-2", "e2-standard-4"] : undefined,
        provisioningModel: "Spot",
        instanceTerminationAction: terminationAction,
        deletionPolicy: "Delete",
      },
    }),
    create: () => publish({ number: 1 }),
    publish,
    members,
    size: async () => members().length,
    terminate: ({ nodeName, zone }: Member) => compute.delete(nodeName, zone),
    assertReleased: async () => assert.equal(members().length, 0, "VMs are left"),
  };
}

export const fleetOf = (world: World, history: Script, script: GroupScript) =>
  (script.kind === "gcp" ? gcpFleet : awsFleet)(world, history, script);

export type Fleet = ReturnType<typeof fleetOf>;
