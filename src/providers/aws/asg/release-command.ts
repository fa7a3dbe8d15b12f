// Sees the release of an Auto Scaling group through to its end, with no controller to repeat it.

import { type Held, holdsAnything } from "../../../api/held.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import { isDenied } from "../client/errors.ts";
import { type AwsGroup, GroupReader } from "../client/group.ts";
import { HELD_TAG, writeHeldTags } from "../client/held-tags.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import { type AwsRelease, releaseAutoScalingGroup } from "./release.ts";
import { recallHeld, type Witness } from "./recall.ts";

export interface Unattended
  extends Pick<AwsRelease, "aws" | "dryRun" | "hasWorkloads" | "say">,
    Pick<Witness, "hasNode"> {
  /** Epoch milliseconds. */
  giveUpAt: number;
}

/** The controller's default. */
const SETTLE_MS = 20 * SECOND;

async function removeTags({ aws, say }: Unattended, { asg }: AwsGroup): Promise<void> {
  try {
    await writeHeldTags(aws, asg, new Map());
  } catch (error) {
    if (!isDenied(error)) throw error;
    say(`The tag ${HELD_TAG} stays: remove it by hand. ${messageOf(error)}`);
  }
}

export async function releaseUnattended(release: Unattended, group: NodeGroup): Promise<void> {
  const { aws, dryRun, giveUpAt, say } = release;
  const reader = new GroupReader(aws);
  const read = async () => ({ readAt: aws.clock.now(), cloud: await reader.read(group) });
  let reading = await read();
  const { held, foreign } = await recallHeld({ ...release, cluster: "" }, reading.cloud, group);
  if (foreign)
    return say("Nothing shows that its machines are in this cluster, so the group is left as it is.");
  const record = async (change: Held): Promise<void> => void Object.assign(held, change);
  const rest = { ledger: group.status?.ledger, settleMs: SETTLE_MS, record };

  for (let said = ""; holdsAnything(held); reading = await read()) {
    const awaited = await releaseAutoScalingGroup({ ...release, ...reading, ...rest }, held);
    if (!awaited) break;
    if (awaited !== said) say(`Waiting for ${awaited}.`);
    said = awaited;
    if (dryRun) return;
    if (aws.clock.now() > giveUpAt)
      throw new Error(`Gave up waiting for ${awaited}. Try again, or raise --timeout.`);
    await sleep(SECOND);
  }
  await removeTags(release, reading.cloud);
}
