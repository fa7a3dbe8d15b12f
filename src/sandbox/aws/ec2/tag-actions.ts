import { z } from "zod";
import type { Account } from "../account.ts";
import { action, filters, int, list, optional, text } from "../action.ts";
import { AwsError } from "../errors.ts";
import { filtered, pageOf } from "../listing.ts";
import { isReserved, tagLengthProblem, tagMap } from "../tags.ts";
import { findInstances } from "./instance.ts";
import { checkInstanceTags } from "./launch.ts";
import type { LaunchData } from "./launch-data.ts";
import { findTemplate } from "./templates.ts";

const Resources = list(text, 1000);
const Tags = list(z.strictObject({ Key: text, Value: text.optional() }));

function findTagged(account: Account, ids: string[]): { tags: Map<string, string>; data?: LaunchData }[] {
  const isTemplate = (id: string): boolean => id.startsWith("lt-");
  return [
    ...ids.filter(isTemplate).map((LaunchTemplateId) => findTemplate(account, { LaunchTemplateId })),
    ...findInstances(
      account,
      ids.filter((id) => !isTemplate(id)),
    ),
  ];
}

function checkTags(tags: z.infer<typeof Tags>): void {
  for (const { Key, Value = "" } of tags) {
    const problem = isReserved(Key)
      ? "Tag keys starting with 'aws:' are reserved for internal use"
      : tagLengthProblem(Key, Value);
    if (problem) throw new AwsError("InvalidParameterValue", problem);
  }
}

export const tagActions = {
  CreateTags: action({ Resources, Tags }, (params, { account }) => {
    checkTags(params.Tags);
    const added = tagMap(params.Tags);
    const resources = findTagged(account, params.Resources);
    for (const { tags, data = {} } of resources) checkInstanceTags(data, [...tags.keys(), ...added.keys()]);
    for (const { tags } of resources) for (const [key, value] of added) tags.set(key, value);
  }),

  // With no tags named, EC2 deletes them all.
  DeleteTags: action(
    { Resources, Tags: Tags.default([]) },
    ({ Resources: ids, Tags: named }, { account }) => {
      checkTags(named);
      const isNamed = (key: string, value: string): boolean =>
        named.length === 0 || named.some(({ Key, Value = value }) => Key === key && Value === value);
      for (const { tags } of findTagged(account, ids)) {
        for (const [key, value] of tags) if (!isReserved(key) && isNamed(key, value)) tags.delete(key);
      }
    },
  ),

  DescribeTags: action(
    optional({ Filters: filters, MaxResults: int(5, 1000), NextToken: text }),
    ({ Filters, MaxResults: size = 1000, NextToken: token }, { account, view }) => {
      const all = [...view.instances.values(), ...account.templates.values()].flatMap(({ id, tags }) => {
        const ResourceType = id.startsWith("i-") ? "instance" : "launch-template";
        return [...tags].map(([Key, Value]) => ({ ResourceId: id, ResourceType, Key, Value }));
      });
      const matching = filtered(all, Filters, {
        tagsOf: (tag) => tagMap([tag]),
        fields: {
          key: ({ Key }) => Key,
          value: ({ Value }) => Value,
          "resource-id": ({ ResourceId }) => ResourceId,
          "resource-type": ({ ResourceType }) => ResourceType,
        },
      });
      const { items, NextToken } = pageOf(account, matching, {
        token,
        size,
        keyOf: (tag) => `${tag.ResourceId} ${tag.Key}`,
      });
      return { Tags: items, NextToken };
    },
  ),
};
