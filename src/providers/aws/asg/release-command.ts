// `nodetide release`: repeats the release of an Auto Scaling group until it is done, with no controller running.

import { type Held, holdsAnything } from "../../../api/held.ts";
import type { NodeGroup } from "../../../api/node-group.ts";
import { messageOf } from "../../../runtime/errors.ts";
import { SECOND, sleep } from "../../../runtime/time.ts";
import type { ReleaseOptions } from "../../cloud.ts";
import { isDenied } from "../client/errors.ts";
import { type AwsGroup, GroupReader } from "../client/group.ts";
import { HELD_TAG, writeHeldTags } from "../client/held-tags.ts";
import { recoverHeld } from "./recover-held.ts";
import { type AwsRelease, releaseActions } from "./release.ts";

type Options = ReleaseOptions & Pick<AwsRelease, "aws">;

/** The controller's default. */
const SETTLE_MS = 20 * SECOND;

async function removeTags({ aws, say }: Options, { asg }: AwsGroup): Promise<void> {
  try {
    await writeHeldTags(aws, asg, new Map());
  } catch (error) {
    if (!isDenied(error)) throw error;
    say(`The tag ${HELD_TAG} stays: remove it by hand. ${messageOf(error)}`);
  }
}

/** Updates `held`, and gives what the release waits for. */
async function advance(release: AwsRelease & ReleaseOptions, held: Held): Promise<string | undefined> {
  for (const action of releaseActions(release, held)) {
    const { change, message, awaited } = await action();
    Object.assign(held, change);
    if (message) release.say(message);
    if (awaited) return awaited;
  }
  return undefined;
}

export async function releaseUnattended(release: Options, group: NodeGroup): Promise<void> {
  const { aws, dryRun, giveUpAt, say } = release;
  const reader = new GroupReader(aws);
  const read = async () => ({ readAt: aws.clock.now(), cloud: await reader.read(group) });
  let reading = await read();
  const { held, foreign } = await recoverHeld({ ...release, cluster: "" }, reading.cloud, group);
  if (foreign)
    return say("Nothing shows that its machines are in this cluster, so the group is left as it is.");
  const rest = { ledger: group.status?.ledger, settleMs: SETTLE_MS };

  for (let said = ""; holdsAnything(held); reading = await read()) {
    const awaited = await advance({ ...release, ...reading, ...rest }, held);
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
