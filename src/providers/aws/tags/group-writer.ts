import type { NodeGroupStatus } from "../../../api/node-group.ts";
import { mayHaveActed } from "../client/errors.ts";
import type { AwsGroup } from "../client/group.ts";
import {
  type GroupTag,
  MAX_GROUP_TAGS_PER_CALL,
  removeGroupTags,
  setGroupTags,
} from "../client/tags.ts";
import { chunks } from "../../../runtime/collections.ts";
import type { Pass } from "../../../controller/nodegroup/pass.ts";
import type { GroupPlan } from "./group-plan.ts";
import type { RecentWrites } from "./recent-writes.ts";

/** As the status stores a list of keys. */
export const asRecord = (keys: readonly string[]): string[] | undefined =>
  keys.length > 0 ? [...new Set(keys)].sort() : undefined;

/** A key is recorded before it is set, so that no crash leaves a tag that we do not know to be ours. */
async function setOwned(pass: Pass<AwsGroup>, tags: [string, GroupTag][]): Promise<void> {
  const before = pass.status.ownedTags ?? [];
  await pass.save({ ownedTags: asRecord([...before, ...tags.map(([key]) => key)]) });
  try {
    await setGroupTags(pass.term.aws, pass.cloud.name, tags);
  } catch (error) {
    // The key may hold someone else's value still, which would not be ours to remove.
    if (!mayHaveActed(error)) await pass.amend(() => ({ ownedTags: asRecord(before) }));
    throw error;
  }
}

function disown(
  { ownedTags = [], staleInstanceTags = [] }: NodeGroupStatus,
  keys: string[],
): NodeGroupStatus {
  return {
    ownedTags: asRecord(ownedTags.filter((key) => !keys.includes(key))),
    staleInstanceTags: asRecord([...staleInstanceTags, ...keys]),
  };
}

/** Removes first, so that a key can be swapped for another on a full group. Safe to stop at any point. */
export async function writeGroupTags(
  pass: Pass<AwsGroup>,
  plan: GroupPlan,
  recent: RecentWrites,
): Promise<void> {
  const { aws, dryRun } = pass.term;
  const shownBy = (): number => (dryRun ? Infinity : performance.now() + pass.timings.settleMs);
  for (const keys of chunks(plan.remove, MAX_GROUP_TAGS_PER_CALL)) {
    await removeGroupTags(aws, pass.cloud.name, keys);
    for (const key of keys) recent.note(key, undefined, shownBy());
  }
  if (plan.dropped.length > 0) await pass.amend(({ status = {} }) => disown(status, plan.dropped));
  for (const tags of chunks(plan.set, MAX_GROUP_TAGS_PER_CALL)) {
    await setOwned(pass, tags);
    for (const [key, tag] of tags) recent.note(key, tag, shownBy());
  }
}
