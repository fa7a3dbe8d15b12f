import { MAX_TAGS, RESERVED_TAG_PREFIXES } from "../../api/node-group-spec.ts";

export type Tags = ReadonlyMap<string, string>;

const AUTOSCALER = "k8s.io/cluster-autoscaler/";

const isAwsOwn = (text: string): boolean => /^aws:/i.test(text);

/** Never set, changed or removed. */
export const isReserved = (key: string): boolean =>
  RESERVED_TAG_PREFIXES.some((prefix) => key.toLowerCase().startsWith(prefix));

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

function checkTag(key: string, value: string): void {
  if (key === "" || [...key].length > 128) throw new Error("a key must have 1 to 128 characters");
  if ([...value].length > 256) throw new Error(`the value of ${key} must have at most 256 characters`);
  if (/\p{Cc}/u.test(key + value)) throw new Error("a tag cannot hold a control character");
  if (isReserved(key)) {
    throw new Error(`keys that start with ${RESERVED_TAG_PREFIXES.join(", ")} are reserved: remove ${key}`);
  }
  if (isAwsOwn(value)) throw new Error(`values that start with aws: are reserved: change that of ${key}`);
}

/** Reads `key=value,key=value`, where `\,` is a comma, and holds it to the rules of `additionalTags`. */
export function parseTags(text: string, previous: Tags = new Map()): Tags {
  const tags = new Map(previous);
  for (const pair of text.split(/(?<!\\),/).filter((item) => item.trim() !== "")) {
    const [, key, value] = (/^([^=]*)=(.*)$/s.exec(pair.replaceAll("\\,", ",")) ?? []).map((part) =>
      part.trim(),
    );
    if (key === undefined || value === undefined) {
      throw new Error(
        `"${pair.trim()}" has no value: use key=value,key=value, and \\, for a comma in a value`,
      );
    }
    checkTag(key, value);
    if ((tags.get(key) ?? value) !== value) throw new Error(`${key} is given twice: keep one value`);
    tags.set(key, value);
  }
  if (tags.size > MAX_TAGS) throw new Error(`AWS allows at most ${MAX_TAGS} tags`);
  return tags;
}

/** For a message: the first few, and how many more. */
export function some(names: readonly string[]): string {
  const more = names.length > 8 ? ` and ${names.length - 8} more` : "";
  return names.slice(0, 8).join(", ") + more;
}
