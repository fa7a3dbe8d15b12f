import type { NodeGroupStatus } from "../../../api/node-group.ts";
import { chunks } from "../../../runtime/collections.ts";
import { mayHaveActed } from "../client/errors.ts";
import { type GroupTag, MAX_GROUP_TAGS_PER_CALL, removeGroupTags, setGroupTags } from "../client/tags.ts";
import type { AwsCall, AwsContext, AwsState } from "../context.ts";
import type { GroupPlan } from "./group-plan.ts";
import type { RecentWrites } from "./recent-writes.ts";

/** As the status stores a list of keys. */
export const asRecord = (keys: readonly string[]): string[] | undefined =>
  keys.length > 0 ? [...new Set(keys)].sort() : undefined;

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
export function groupTagCalls(
  { aws, clock, dryRun }: AwsContext,
  { cloud, timings }: AwsState,
  plan: GroupPlan,
  recent: RecentWrites,
): AwsCall[] {
  const shownBy = (): number => (dryRun ? Infinity : clock.now() + timings.settleMs);
  const remove: AwsCall = async () => {
    for (const keys of chunks(plan.remove, MAX_GROUP_TAGS_PER_CALL)) {
      await removeGroupTags(aws, cloud.name, keys);
      for (const key of keys) recent.note(key, undefined, shownBy());
    }
    return plan.dropped.length > 0 ? { record: ({ status = {} }) => disown(status, plan.dropped) } : {};
  };
  const set =
    (tags: [string, GroupTag][]): AwsCall =>
    async ({ status: { ownedTags: before = [] } }) => {
      const send: AwsCall = async () => {
        try {
          await setGroupTags(aws, cloud.name, tags);
        } catch (error) {
          if (mayHaveActed(error)) throw error;
          // The key may still have someone else's value, which would not be ours to remove.
          return { record: () => ({ ownedTags: asRecord(before) }), error };
        }
        for (const [key, tag] of tags) recent.note(key, tag, shownBy());
        return {};
      };
      // A key is recorded before it is set, so that no crash leaves a tag that we do not know to be ours.
      return { status: { ownedTags: asRecord([...before, ...tags.map(([key]) => key)]) }, calls: [send] };
    };
  return [remove, ...chunks(plan.set, MAX_GROUP_TAGS_PER_CALL).map(set)];
}
