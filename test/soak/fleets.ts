// One history's machines, as their cloud truly has them.

import assert from "node:assert/strict";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { MANAGED } from "../../src/sandbox/termination-handler.ts";
import { computeAs } from "../support/compute.ts";
import { ZONES } from "../support/gcp-groups.ts";
import { DRAIN_HOOK } from "../support/sandbox.ts";
import { MAX_SIZE, type Script } from "./script.ts";
import type { World } from "./world.ts";

export const THEIR_TAG = { "kubernetes.io/cluster/sandbox": "owned", owner: "someone-else" };

/** Longer than any history, so that a hook that is never completed shows. */
const HOOK_SECONDS = 3600;

export interface Member {
  id: string;
  nodeName: string;
  zone: string;
  /** In the cloud's own words. */
  state: string;
  inService: boolean;
  /** Its Node may stay, tainted. */
  pooled: boolean;
}

function awsFleet({ sandbox }: World, script: Script) {
  const { name, kind, poolState: state, gated, queue, theirHook } = script;
  const call = (action: string, params = {}) =>
    sandbox.aws.call("autoscaling", action, { AutoScalingGroupName: name, ...params });
  const describe = async () =>
    (await sandbox.aws.call("autoscaling", "DescribeAutoScalingGroups", { AutoScalingGroupNames: [name] }))
      .AutoScalingGroups[0];
  const warmPool =
    kind === "pool" ? { maxPreparedCapacity: MAX_SIZE, state, reuseOnScaleIn: true } : undefined;

  return {
    spec: { aws: { autoScalingGroup: name, additionalTags: { team: "soak" }, warmPool } },
    describe,

    async create() {
      const userData = gated || kind === "their-pool" ? addBootGate("", "al2023", []) : undefined;
      // AWS's own choice then falls on the machines that have had pods the longest.
      const extra = { TerminationPolicies: ["OldestInstance"] };
      await sandbox.createGroup(name, {
        size: 2,
        max: MAX_SIZE + 2,
        spot: kind === "spot",
        tags: { ...THEIR_TAG, ...(queue && MANAGED) },
        hookSeconds: theirHook ? HOOK_SECONDS : undefined,
        userData,
        extra,
      });
      const pool = { MaxGroupPreparedCapacity: MAX_SIZE, InstanceReusePolicy: { ReuseOnScaleIn: true } };
      if (kind === "their-pool") await call("PutWarmPool", pool);
    },

    members: (): Member[] =>
      sandbox.aws.instances(name).map(({ id, nodeName, zone, state, openHooks, lifecycleState = "" }) => ({
        id,
        nodeName,
        zone,
        state: [state, lifecycleState, ...openHooks].join(" "),
        inService: lifecycleState === "InService",
        pooled: /^Warmed:(Stopped|Running|Hibernated)$/.test(lifecycleState),
      })),

    size: async () => (await describe()).DesiredCapacity,
    resize: (DesiredCapacity: number) => call("SetDesiredCapacity", { DesiredCapacity }),
    terminate: ({ id }: Member) => sandbox.aws.call("ec2", "TerminateInstances", { InstanceIds: [id] }),

    async assertReleased() {
      const { NewInstancesProtectedFromScaleIn, Tags } = await describe();
      assert.equal(NewInstancesProtectedFromScaleIn, false, "new instances are still protected");
      assert.deepEqual(
        sandbox.aws.instances(name).filter((one) => one.protected),
        [],
        "protection is left",
      );
      const hooks = (await call("DescribeLifecycleHooks")).LifecycleHooks.map((one) => one.LifecycleHookName);
      assert.deepEqual(hooks, theirHook ? [DRAIN_HOOK] : [], `its hooks are [${hooks}]`);
      assert.ok(
        Tags.some(({ Key }) => Key === "team"),
        "the declared tag is missing",
      );
    },

    destroy: () => call("DeleteAutoScalingGroup", { ForceDelete: true }),
  };
}

function gcpFleet({ sandbox }: World, { name, terminationAction }: Script) {
  const vms = () => sandbox.gcp.instances().filter((vm) => vm.name.startsWith(`${name}-`));
  const gcp = { project: "sandbox", zones: ZONES, instanceTemplate: "workers", provisioningModel: "Spot" };
  return {
    spec: { gcp: { ...gcp, instanceTerminationAction: terminationAction, deletionPolicy: "Delete" } },
    create: async () => {},
    members: (): Member[] =>
      vms().map((vm) => ({
        id: vm.id,
        nodeName: vm.name,
        zone: vm.zone.split("/").at(-1),
        state: vm.status,
        inService: vm.status === "RUNNING",
        pooled: false,
      })),
    size: async () => vms().length,

    terminate: ({ nodeName, zone }: Member) => computeAs(sandbox.gcp).delete(nodeName, zone),

    assertReleased: async () => assert.deepEqual(vms(), [], "VMs are left"),
    destroy: async () => {},
  };
}

export const fleetOf = (world: World, script: Script) =>
  script.kind === "gcp" ? gcpFleet(world, script) : awsFleet(world, script);

export type Fleet = ReturnType<typeof fleetOf>;
