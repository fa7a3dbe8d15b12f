import type { Instance } from "@aws-sdk/client-ec2";
import type { AwsGroup } from "../client/group.ts";
import { MAX_INSTANCES_PER_CALL, removeInstanceTags, setInstanceTags } from "../client/tags.ts";
import { chunks, eachOf } from "../../../runtime/collections.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";
import { type InstanceChange, planInstanceTags } from "./instance-plan.ts";
import type { Tags } from "./rules.ts";

export type InstanceReader = (id: string) => Promise<Instance | undefined>;

const NOTICE_WITHIN_MS = 50 * SECOND;
const MIN_INTERVAL_MS = 4 * SECOND;

/** Every third reading of a group at rest, or sooner where waiting for another would take too long. */
const intervalFor = (resyncMs: number): number =>
  Math.max(Math.min(2.5 * resyncMs, NOTICE_WITHIN_MS - resyncMs), MIN_INTERVAL_MS);

async function apply(pass: Pass<AwsGroup>, changes: InstanceChange[]): Promise<void> {
  const calls = changes.flatMap((change) =>
    chunks(change.ids, MAX_INSTANCES_PER_CALL).map((ids) => ({ ...change, ids })),
  );
  await eachOf(calls, 2, async ({ ids, set, remove }) => {
    await removeInstanceTags(pass.term.aws, ids, remove);
    if (set.length > 0) await setInstanceTags(pass.term.aws, ids, set);
  });
  const count = calls.reduce((sum, { ids }) => sum + ids.length, 0);
  if (count > 0) pass.tell("InstancesTagged", `Brought the tags of ${count} instance(s) in line.`);
}

/** Carries one group's tags to the instances that it already has, which propagation never reaches. */
export class InstanceSweep {
  readonly #read: InstanceReader;
  #last: { goal: string; at: number; full: string[] } | undefined;

  constructor(read: InstanceReader) {
    this.#read = read;
  }

  /** Reads only when the goal has changed or a check is due. Gives the instances that have no room. */
  async run(pass: Pass<AwsGroup>, wanted: Tags): Promise<string[]> {
    const stale = pass.status.staleInstanceTags ?? [];
    if (wanted.size + stale.length === 0) {
      this.#last = undefined;
      return [];
    }
    const goalWith = (keys: string[]): string => JSON.stringify([[...wanted], keys]);
    const last = this.#last?.goal === goalWith(stale) ? this.#last : undefined;
    if (last && performance.now() - last.at < intervalFor(pass.timings.resyncMs)) return last.full;

    const at = performance.now();
    const ids = pass.cloud.machines.flatMap(({ id, cloudState }) => (/Terminat/.test(cloudState) ? [] : id));
    const instances = (await Promise.all(ids.map(this.#read))).filter((one) => one !== undefined);
    const { changes, full } = planInstanceTags(instances, wanted, stale);
    await apply(pass, changes);

    // A machine can be launching with a tag as it is removed, so only a second, clean look settles it.
    const clean =
      instances.length === ids.length &&
      full.length === 0 &&
      changes.every(({ remove }) => remove.length === 0);
    if (last && clean) await pass.amend(() => ({ staleInstanceTags: undefined }));
    this.#last = { goal: goalWith(pass.status.staleInstanceTags ?? []), at, full };
    return full;
  }
}
