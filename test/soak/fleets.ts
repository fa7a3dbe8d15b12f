// One history's machines, as their cloud truly has them.

import assert from "node:assert/strict";
import { addBootGate } from "../../src/bootgate/user-data.ts";
import { computeAs } from "../support/compute.ts";
import { ZONES } from "../support/gcp-groups.ts";
import { MAX_SIZE, type Script } from "./script.ts";
import type { World } from "./world.ts";

export const THEIR_TAG = { "kubernetes.io/cluster/sandbox": "owned", owner: "someone-else" };

export interface Member {
  id: string;
  nodeName: string;
  inService: boolean;
  /** Its Node may stay, tainted. */
  pooled: boolean;
}

function awsFleet({ sandbox }: World, script: Script) {
  const { name, kind, poolState: state, gated } = script;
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
      const options = { size: 2, max: MAX_SIZE + 2, spot: kind === "spot", tags: THEIR_TAG, userData, extra };
      await sandbox.createGroup(name, options);
      const pool = { MaxGroupPreparedCapacity: MAX_SIZE, InstanceReusePolicy: { ReuseOnScaleIn: true } };
      if (kind === "their-pool") await call("PutWarmPool", pool);
    },

    members: (): Member[] =>
      sandbox.aws.instances(name).map(({ id, nodeName, lifecycleState = "" }) => ({
        id,
        nodeName,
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
      assert.deepEqual((await call("DescribeLifecycleHooks")).LifecycleHooks, [], "hooks are left");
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
        inService: vm.status === "RUNNING",
        pooled: false,
      })),
    size: async () => vms().length,

    terminate: ({ nodeName }: Member) =>
      computeAs(sandbox.gcp).delete(
        nodeName,
        vms()
          .find((vm) => vm.name === nodeName)
          ?.zone.split("/")
          .at(-1),
      ),

    assertReleased: async () => assert.deepEqual(vms(), [], "VMs are left"),
    destroy: async () => {},
  };
}

export const fleetOf = (world: World, script: Script) =>
  script.kind === "gcp" ? gcpFleet(world, script) : awsFleet(world, script);

export type Fleet = ReturnType<typeof fleetOf>;
