import type { Instance } from "@aws-sdk/client-ec2";
import type { Event } from "../../../api/node-group.ts";
import { chunks, eachOf } from "../../../runtime/collections.ts";
import { SECOND } from "../../../runtime/time.ts";
import { count } from "../../../runtime/words.ts";
import type { Aws } from "../client/clients.ts";
import { MAX_INSTANCES_PER_CALL, removeInstanceTags, setInstanceTags } from "../client/tags.ts";
import type { AwsPlan, AwsState } from "../context.ts";
import { type InstanceChange, planInstanceTags } from "./instance-plan.ts";
import type { Tags } from "./rules.ts";

export type InstanceReader = (id: string) => Promise<Instance | undefined>;

const NOTICE_WITHIN_MS = 50 * SECOND;
const MIN_INTERVAL_MS = 4 * SECOND;

/** Every third reading of a group at rest, or sooner where waiting for another would take too long. */
const intervalFor = (resyncMs: number): number =>
  Math.max(Math.min(2.5 * resyncMs, NOTICE_WITHIN_MS - resyncMs), MIN_INTERVAL_MS);

async function apply(aws: Aws, changes: InstanceChange[]): Promise<Event[]> {
  const calls = changes.flatMap((change) =>
    chunks(change.ids, MAX_INSTANCES_PER_CALL).map((ids) => ({ ...change, ids })),
  );
  await eachOf(calls, 2, async ({ ids, set, remove }) => {
    await removeInstanceTags(aws, ids, remove);
    if (set.length > 0) await setInstanceTags(aws, ids, set);
  });
  const tagged = calls.reduce((sum, { ids }) => sum + ids.length, 0);
  const message = `Updated the tags of ${count(tagged, "instance")} to match the NodeGroup.`;
  return tagged > 0 ? [{ reason: "InstancesTagged", message }] : [];
}

/** Copies one group's tags to the instances that it already has, which propagation never reaches. */
export class InstanceSweep {
  readonly #aws: Aws;
  readonly #read: InstanceReader;
  #last: { goal: string; at: number; full: string[] } | undefined;

  constructor(aws: Aws, read: InstanceReader) {
    this.#aws = aws;
    this.#read = read;
  }

  /** Reads only when the goal has changed or a check is due. `full` are the instances that have no room. */
  async run({ status, cloud, timings, now }: AwsState, wanted: Tags): Promise<AwsPlan & { full: string[] }> {
    const stale = status.staleInstanceTags ?? [];
    if (wanted.size + stale.length === 0) {
      this.#last = undefined;
      return { full: [] };
    }
    const goalWith = (keys: string[]): string => JSON.stringify([[...wanted], keys]);
    const last = this.#last?.goal === goalWith(stale) ? this.#last : undefined;
    if (last && now - last.at < intervalFor(timings.resyncMs)) return { full: last.full };

    const ids = cloud.machines.flatMap(({ id, cloudState }) => (/Terminat/.test(cloudState) ? [] : id));
    const instances = (await Promise.all(ids.map(this.#read))).filter((one) => one !== undefined);
    const { changes, full } = planInstanceTags(instances, wanted, stale);
    const events = await apply(this.#aws, changes);

    // A machine can be launching with a tag as it is removed, so only a second, clean look settles it.
    const clean =
      instances.length === ids.length &&
      full.length === 0 &&
      changes.every(({ remove }) => remove.length === 0);
    const settled = last && clean;
    this.#last = { goal: goalWith(settled ? [] : stale), at: now, full };
    return { full, events, record: settled ? () => ({ staleInstanceTags: undefined }) : undefined };
  }
}
