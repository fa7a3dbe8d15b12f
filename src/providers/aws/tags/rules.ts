import { MAX_TAGS, RESERVED_TAG_PREFIXES } from "../../../api/node-group-spec.ts";
import { HELD_TAG } from "../client/held-tags.ts";

export type Tags = ReadonlyMap<string, string>;

const AUTOSCALER = "k8s.io/cluster-autoscaler/";

export const isAwsOwn = (text: string): boolean => /^aws:/i.test(text);

/** Never set, changed or removed. */
export const isReserved = (key: string): boolean =>
  [...RESERVED_TAG_PREFIXES, HELD_TAG].some((prefix) => key.toLowerCase().startsWith(prefix));

/** An autoscaler finds the group by these, and its IAM policy may depend on them. */
export const isDiscoveryTag = (key: string): boolean =>
  key.startsWith(AUTOSCALER) && !key.startsWith(`${AUTOSCALER}node-template/`);

/** What `Unlisted` pruning spares. */
export const isProtected = (key: string, managedTags: readonly string[]): boolean =>
  isReserved(key) || key.startsWith(AUTOSCALER) || key === "Name" || managedTags.includes(key);

/** Where instance metadata shows tags, any other key makes every launch fail. */
export const fitsMetadata = (key: string): boolean =>
  /^[\w+=,.@:-]+$/.test(key) && ![".", "..", "_index"].includes(key);

/** How many of these keys are beyond the limit, which AWS's own do not count toward. */
export const excessOf = (keys: Iterable<string>): number =>
  Math.max(0, [...new Set(keys)].filter((key) => !isAwsOwn(key)).length - MAX_TAGS);
