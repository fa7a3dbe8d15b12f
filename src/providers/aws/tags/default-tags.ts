import { MAX_TAGS, RESERVED_TAG_PREFIXES } from "../../../api/node-group-spec.ts";
import { isAwsOwn, isReserved, type Tags } from "./rules.ts";

function checkTag(key: string, value: string): void {
  if (key === "" || [...key].length > 128) throw new Error("a key must have 1 to 128 characters");
  if ([...value].length > 256) throw new Error(`the value of ${key} must have at most 256 characters`);
  if (/\p{Cc}/u.test(key + value)) throw new Error("a tag cannot hold a control character");
  if (isReserved(key)) {
    throw new Error(`keys that start with ${RESERVED_TAG_PREFIXES.join(", ")} are reserved: remove ${key}`);
  }
  if (isAwsOwn(value)) throw new Error(`values that start with aws: are reserved: change that of ${key}`);
}

/** Reads `key=value,key=value`, where `\,` is a comma, and checks it against the rules of `additionalTags`. */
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
