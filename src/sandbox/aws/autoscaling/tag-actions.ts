import { action, filters, list } from "../action.ts";
import { AwsError, invalid } from "../errors.ts";
import { filtered, pageOf } from "../listing.ts";
import { isOverTagLimit, isReserved, MAX_TAGS, tagLengthProblem } from "../tags.ts";
import { describeTags } from "./describe.ts";
import { findGroup, type Group } from "./group.ts";
import { type GroupTag, groupTag, paging } from "./schema.ts";

const MAX_TAGS_PER_CALL = 25;

function checkTags(tags: GroupTag[]): void {
  for (const { Key, Value = "" } of tags) {
    const reserved = isReserved(Key) || isReserved(Value);
    const problem = reserved
      ? `The tag '${Key}' uses the reserved prefix 'aws:'.`
      : tagLengthProblem(Key, Value);
    if (problem) throw invalid(problem);
  }
}

function checkRoom(group: Group, tags: GroupTag[]): void {
  checkTags(tags);
  if (isOverTagLimit([...group.tags.keys(), ...tags.map(({ Key }) => Key)])) {
    throw new AwsError("LimitExceeded", `The group ${group.name} can have at most ${MAX_TAGS} tags.`);
  }
}

export function setTags(group: Group, tags: GroupTag[]): void {
  checkRoom(group, tags);
  for (const { Key, Value = "", PropagateAtLaunch = true } of tags) {
    group.tags.set(Key, { value: Value, propagate: PropagateAtLaunch });
  }
}

const Tags = list(groupTag.required({ ResourceId: true, ResourceType: true }), MAX_TAGS_PER_CALL);

export const tagActions = {
  CreateOrUpdateTags: action({ Tags }, ({ Tags: tags }, { account }) => {
    const changes = [...new Set(tags.map(({ ResourceId }) => ResourceId))].map(
      (name) => [findGroup(account, name), tags.filter(({ ResourceId }) => ResourceId === name)] as const,
    );
    for (const change of changes) checkRoom(...change);
    for (const change of changes) setTags(...change);
  }),

  DeleteTags: action({ Tags }, ({ Tags: tags }, { account }) => {
    checkTags(tags);
    const deletions = tags.map((tag) => ({ ...tag, group: findGroup(account, tag.ResourceId) }));
    for (const { group, Key, Value } of deletions) {
      if (Value === undefined || group.tags.get(Key)?.value === Value) group.tags.delete(Key);
    }
  }),

  DescribeTags: action({ Filters: filters.optional(), ...paging(100) }, (params, { account, view }) => {
    const { Filters, MaxRecords: size = 50, NextToken: token } = params;
    const all = filtered([...view.groups.values()].flatMap(describeTags), Filters, {
      fields: {
        "auto-scaling-group": ({ ResourceId }) => ResourceId,
        key: ({ Key }) => Key,
        value: ({ Value }) => Value,
        "propagate-at-launch": ({ PropagateAtLaunch }) => String(PropagateAtLaunch),
      },
    });
    const { items, NextToken } = pageOf(account, all, {
      token,
      size,
      keyOf: (tag) => `${tag.ResourceId}\n${tag.Key}`,
    });
    return { Tags: items, NextToken };
  }),
};
