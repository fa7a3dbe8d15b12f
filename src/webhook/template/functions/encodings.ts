import { createHash, randomUUID } from "node:crypto";
import { Duration, Time } from "../time.ts";
import { Struct, sortedEntries, type Value } from "../values.ts";
import { type Functions, fixed } from "./signature.ts";

function plain(value: Value): unknown {
  if (typeof value === "bigint") return Number(value);
  if (value instanceof Time) return value.format("2006-01-02T15:04:05.999999999Z07:00");
  if (value instanceof Duration) return value.ms * 1e6;
  if (Array.isArray(value)) return value.map(plain);
  if (!(value instanceof Map || value instanceof Struct)) return value;
  const entries = value instanceof Map ? sortedEntries(value) : [...value.fields];
  return Object.fromEntries(entries.map(([key, one]) => [key, plain(one)]));
}

/** Go's encoder also escapes what HTML would read. */
function toJson(value: Value, indent?: number): string {
  return JSON.stringify(plain(value), null, indent).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

const digest = (algorithm: string): Functions[string] =>
  fixed(["string"], (text) => createHash(algorithm).update(text).digest("hex"));

export const ENCODINGS: Functions = {
  toJson: fixed(["any"], (value) => toJson(value)),
  mustToJson: fixed(["any"], (value) => toJson(value)),
  toPrettyJson: fixed(["any"], (value) => toJson(value, 2)),
  toRawJson: fixed(["any"], (value) => JSON.stringify(plain(value))),
  b64enc: fixed(["string"], (text) => Buffer.from(text).toString("base64")),
  b64dec: fixed(["string"], (text) => Buffer.from(text, "base64").toString()),
  sha1sum: digest("sha1"),
  sha256sum: digest("sha256"),
  uuidv4: fixed([], () => randomUUID()),
};
