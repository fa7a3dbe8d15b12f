// Takes our hooks and our protection off an Auto Scaling group, in an order that costs no machine.

import { SetDesiredCapacityCommand } from "@aws-sdk/client-auto-scaling";
import type { Held } from "../../api/held.ts";
import { HOOKS } from "../../api/marks.ts";
import type { CloudMachine, NodeGroup } from "../../api/node-group.ts";
import type { Aws } from "../../cloud/aws/clients.ts";
import { type AwsGroup, GroupReader } from "../../cloud/aws/group.ts";
import { deleteOurHooks } from "../../cloud/aws/hooks.ts";
import { restoreProtection } from "../../cloud/aws/protection.ts";
import { SECOND, sleep } from "../../runtime/time.ts";

export interface AwsRelease {
  aws: Aws;
  dryRun: boolean;
  /** Epoch milliseconds. */
  giveUpAt: number;
  hasWorkloads(machine: CloudMachine): Promise<boolean>;
  say(line: string): void;
}

/** How long a reading may lag behind a call whose answer the controller never recorded. */
const UNANSWERED_MS = 20 * SECOND;

/** Reads the group until `step` gives nothing more to wait for. */
async function until(
  { aws, dryRun, giveUpAt, say }: AwsRelease,
  group: NodeGroup,
  step: (cloud: AwsGroup) => Promise<string | undefined>,
): Promise<void> {
  const reader = new GroupReader(aws);
  for (let said = ""; ; await sleep(SECOND)) {
    const awaited = await step(await reader.read(group));
    if (!awaited) return;
    if (awaited !== said) say(`Waiting for ${awaited}.`);
    said = awaited;
    if (dryRun) return;
    if (Date.now() > giveUpAt)
      throw new Error(`Gave up waiting for ${awaited}. Try again, or raise --timeout.`);
  }
}

async function releaseHooks(release: AwsRelease, cloud: AwsGroup): Promise<string | undefined> {
  for (const machine of cloud.machines) {
    const { id, state, cloudState } = machine;
    // It could reach the launch hook between this reading and the deletion, which would terminate it.
    if (cloudState.endsWith("Pending")) return `${id} to start`;
    const isLeaving = cloudState.endsWith(":Wait") && state !== "starting";
    if (isLeaving && (await release.hasWorkloads(machine)))
      return `${id} to be drained, or its hook to time out`;
  }
  await deleteOurHooks(release.aws, cloud);
  release.say(`Removed the hooks ${HOOKS.launch} and ${HOOKS.terminate}.`);
  return undefined;
}

/** Only protection keeps AWS from picking a victim while there are more machines than places. */
async function makeRoomForAll({ aws, say }: AwsRelease, { name, size, machines }: AwsGroup): Promise<void> {
  const count = machines.filter(({ state }) => state === "running" || state === "starting").length;
  if (count <= size.desired) return;
  if (count > size.max) {
    throw new Error(
      `"${name}" has ${count} machines and a maximum of ${size.max}, so AWS would remove one that has not been drained. Raise its maximum, and try again.`,
    );
  }
  const input = { AutoScalingGroupName: name, DesiredCapacity: count };
  await aws.autoScalingOnce.send(new SetDesiredCapacityCommand(input));
  say(`Raised the desired capacity from ${size.desired} to ${count}, so that AWS removes no machine.`);
}

async function releaseProtection(
  release: AwsRelease,
  group: NodeGroup,
  found: NonNullable<Held["protection"]>,
): Promise<void> {
  const { call, former } = group.status?.ledger?.aws ?? {};
  const settledAt = Math.max(former?.until ?? 0, call ? call.at + UNANSWERED_MS : 0);
  await until(release, group, async (cloud) => {
    if (Date.now() < settledAt) return "the last change of size to show";
    await makeRoomForAll(release, cloud);
    await restoreProtection(release.aws, cloud, found);
    // It was launched protected, and can be freed only once it is in service.
    const starting = cloud.machines.find(({ state }) => state === "starting");
    return starting && `${starting.id} to enter service`;
  });
  release.say("Removed scale-in protection.");
}

export async function releaseAutoScalingGroup(release: AwsRelease, group: NodeGroup): Promise<void> {
  const { hooks, protection, pool } = group.status?.held ?? {};
  // The hooks go first, because with no controller they hold up every machine that is starting.
  if (hooks) await until(release, group, (cloud) => releaseHooks(release, cloud));
  if (protection && !protection.newInstances) await releaseProtection(release, group, protection);
  if (pool) release.say("The warm pool stays.");
}
