import { isDeepStrictEqual } from "node:util";
import type { GroupTag, GroupTags } from "../client/tags.ts";
import { excessOf, fitsMetadata, isDiscoveryTag, isProtected, isReserved, type Tags } from "./rules.ts";

export interface GroupFacts {
  declared: Tags;
  actual: GroupTags;
  /** The keys that we wrote. */
  owned: readonly string[];
  pruning: "Owned" | "Unlisted";
  managedTags: readonly string[];
  /** Undefined where it cannot be told. A key that could break launches then does not start to propagate. */
  tagsInMetadata: boolean | undefined;
}

export interface GroupPlan {
  set: [string, GroupTag][];
  remove: string[];
  /** Owned keys that are no longer declared, whether or not the group still has them. */
  dropped: string[];
  /** What the group's instances should carry. */
  forInstances: Tags;
  /** Declared keys that would break launches if they propagated. */
  unpropagated: string[];
  /** They only might. */
  unsure: boolean;
  /** Declared keys that stay as someone else set them. */
  refused: string[];
  /** How far the result would pass the limit. */
  excess: number;
}

export function planGroupTags(facts: GroupFacts): GroupPlan {
  const { declared, actual, owned, pruning, managedTags, tagsInMetadata } = facts;
  const isOffLimits = (key: string): boolean =>
    isReserved(key) || (isDiscoveryTag(key) && actual.has(key) && !owned.includes(key));
  const wanted = [...declared]
    .filter(([key]) => !isOffLimits(key))
    .map(([key, value]): [string, GroupTag] => [
      key,
      { value, propagate: fitsMetadata(key) || !(tagsInMetadata ?? !actual.get(key)?.propagate) },
    ]);

  const dropped = owned.filter((key) => !declared.has(key) && !isReserved(key));
  const isUnlisted = (key: string): boolean =>
    pruning === "Unlisted" && !declared.has(key) && !isProtected(key, managedTags);
  const remove = [...actual.keys()].filter((key) => dropped.includes(key) || isUnlisted(key));
  const kept = [...actual.keys()].filter((key) => !remove.includes(key));
  return {
    set: wanted.filter(([key, tag]) => !isDeepStrictEqual(actual.get(key), tag)),
    remove,
    dropped,
    forInstances: new Map(wanted.flatMap(([key, { value, propagate }]) => (propagate ? [[key, value]] : []))),
    unpropagated: wanted.flatMap(([key, { propagate }]) => (propagate ? [] : key)),
    unsure: tagsInMetadata === undefined,
    refused: [...declared.keys()].filter(
      (key) => isOffLimits(key) && actual.get(key)?.value !== declared.get(key),
    ),
    excess: excessOf([...kept, ...wanted.map(([key]) => key)]),
  };
}

export const changedKeys = ({ set, remove }: GroupPlan): string[] => [...set.map(([key]) => key), ...remove];
