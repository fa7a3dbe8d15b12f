// Groups as people have them, all in one cluster, judged from the cloud's side.

import { expect, test } from "vitest";
import { addBootGate } from "../../src/providers/aws/bootgate/user-data.ts";
import { BRISK, groupIn } from "../support/groups.ts";
import { AGENT, CONTROLLER, nodeGroup, retry, useSandbox, waitFor, withEnv } from "../support/sandbox.ts";

const sandbox = await useSandbox({ controller: withEnv(BRISK) });
const { aws, autoScaling, host } = sandbox;
aws.settings.zoneRebalanceSeconds = 3;
const [weighted, pooled, managed, foreign] = ["weighted", "pooled", "managed", "foreign"].map((name) =>
  groupIn(sandbox, name),
);
// A node with one pod counts as underused, so the last pod moves wherever it was left.
const autoscaling = { minSize: 1, maxSize: 4, scaleDownAfter: "2s", scaleDownUtilizationPercent: 70 };
const idsOf = (instances) => instances.map(({ id }) => id).sort();
const inService = (name) =>
  aws.instances(name).filter(({ lifecycleState }) => lifecycleState === "InService");

async function createGroups() {
  await weighted.create(
    {
      size: 2,
      max: 16,
      zones: ["us-east-1a"],
      weights: { "m5.large": 2, "m5.xlarge": 4 },
      distribution: { OnDemandBaseCapacity: 2, OnDemandPercentageAboveBaseCapacity: 0 },
    },
    { autoscaling },
  );
  await pooled.create(
    { size: 1, userData: addBootGate("", "al2023", []) },
    { aws: { warmPool: { maxPreparedCapacity: 2, reuseOnScaleIn: true } }, autoscaling },
  );
  await foreign.create(
    { size: 2, userData: "sandbox-never-joins", tags: { "kubernetes.io/cluster/another": "owned" } },
    { aws: { additionalTags: { team: "ours" }, warmPool: { reuseOnScaleIn: true } }, replicas: 1 },
  );
  await sandbox.eks.createNodegroup({
    clusterName: "sandbox",
    nodegroupName: "managed",
    nodeRole: "arn:aws:iam::123456789012:role/node",
    subnets: ["subnet-0000000000000000a"],
    instanceTypes: ["m5.large"],
    capacityType: "SPOT",
    scalingConfig: { minSize: 0, maxSize: 4, desiredSize: 1 },
  });
  const eksNodeGroup = { cluster: "sandbox", name: "managed" };
  await sandbox.apply(nodeGroup("managed", { aws: { eksNodeGroup }, autoscaling }));
  return waitFor(async () => (await managed.object()).status?.cloudGroup);
}

/** Each pod needs most of an m5.large, and takes a second to stop. */
async function carry(load: Record<string, number>) {
  for (const group of [weighted, pooled, managed]) await group.run(load[group.name], { stopSeconds: 1 });
  for (const [name, replicas] of Object.entries(load)) await sandbox.readyPods(name, replicas);
}

/** Sends a notice to a Spot machine of the group that runs a pod of `app`. */
async function interruptBusy(app: string, pods: number, cloudGroup = app) {
  const busy = (await sandbox.readyPods(app, pods)).map(({ spec }) => spec.nodeName);
  const { id, nodeName } = inService(cloudGroup).find((one) => one.spot && busy.includes(one.nodeName));
  sandbox.interrupt(nodeName, "spot");
  return id;
}

test("through load, Spot notices and a refresh, no machine ends under a pod and nothing foreign is touched", async () => {
  const eksGroup = await createGroups();
  await carry({ weighted: 1, pooled: 1, managed: 1 });
  await pooled.settled(1, 1);
  const [base] = inService("weighted");
  const strangers = idsOf(foreign.instances());
  const unrefreshed = idsOf(pooled.instances());

  const refreshed = { AutoScalingGroupName: "pooled" };
  await autoScaling.startInstanceRefresh({
    ...refreshed,
    Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 200 },
  });
  const peak = { weighted: 4, pooled: 2, managed: 2 };
  await carry(peak);
  expect(new Set(inService("weighted").map(({ weight }) => weight))).toEqual(new Set([2, 4]));

  const noticed = [await interruptBusy("weighted", 4), await interruptBusy("managed", 2, eksGroup)];
  await waitFor(() => noticed.every((id) => !host.find(id)));
  await carry(peak);

  await carry({ weighted: 1, pooled: 1, managed: 1 });
  await retry(async () => {
    const [{ Status }] = (await autoScaling.describeInstanceRefreshes(refreshed)).InstanceRefreshes;
    expect(Status).toBe("Successful");
    expect(idsOf(aws.instances("weighted"))).toEqual([base.id]);
    expect(await weighted.desired()).toBe(base.weight);
    expect(aws.instances(eksGroup)).toHaveLength(1);
  });
  await pooled.settled(1, 1);
  await carry({ weighted: 1, pooled: 1, managed: 1 });
  expect(idsOf(pooled.instances()).filter((id) => unrefreshed.includes(id))).toEqual([]);

  expect(host.undrained).toEqual([]);
  const writes = aws.calls.filter(
    ({ caller, action }) => [AGENT, CONTROLLER].includes(caller) && !/:(Describe|Get|List)/.test(action),
  );
  const naming = (words) =>
    writes.filter(({ params }) => words.some((word) => JSON.stringify(params).includes(word)));
  expect(naming(["weighted"])).not.toEqual([]);
  expect(naming(["foreign", ...strangers])).toEqual([]);
  expect(idsOf(inService("foreign"))).toEqual(strangers);
  expect((await foreign.condition("Ready", "False")).message).toContain("another");
});
