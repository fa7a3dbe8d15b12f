import { formatPieces } from "../printf.ts";
import { Duration, Time } from "../time.ts";
import { isTrue, kindOf, StringMap, show, type Value } from "../values.ts";
import { type Functions, fixed, variadic } from "./signature.ts";

function comparable(value: Value): string | number | bigint {
  if (value instanceof Time || value instanceof Duration) return value.ms;
  if (typeof value === "boolean") return Number(value);
  if (typeof value === "object") throw new Error(`cannot compare a ${kindOf(value)}`);
  return value;
}

function compare(a: Value, b: Value): number {
  const [left, right] = [comparable(a), comparable(b)];
  if (kindOf(a) !== kindOf(b)) throw new Error(`cannot compare ${kindOf(a)} with ${kindOf(b)}`);
  return left < right ? -1 : Number(left > right);
}

function equal(a: Value, b: Value): boolean {
  return a === null || b === null ? a === b : compare(a, b) === 0;
}

function index(from: Value, key: Value): Value {
  if (from instanceof Map && typeof key === "string")
    return from.get(key) ?? (from instanceof StringMap ? "" : null);
  if (typeof key !== "bigint" || !(Array.isArray(from) || typeof from === "string")) {
    throw new Error(`cannot index ${kindOf(from)} by ${kindOf(key)}`);
  }
  const found = (typeof from === "string" ? Buffer.from(from) : from)[Number(key)];
  if (found === undefined) throw new Error(`there is no item ${key}; test the length first`);
  return typeof from === "string" ? BigInt(Number(found)) : found;
}

function length(value: Value): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (value instanceof Map) return value.size;
  if (Array.isArray(value)) return value.length;
  throw new Error(`${kindOf(value)} has no length`);
}

function slice(value: Value, bounds: bigint[]): Value {
  const [start = 0, end = length(value)] = bounds.map(Number);
  if (start < 0 || start > end || end > length(value)) throw new Error("the bounds are out of range");
  if (typeof value === "string") return Buffer.from(value).subarray(start, end).toString();
  if (Array.isArray(value)) return value.slice(start, end);
  throw new Error(`cannot slice a ${kindOf(value)}`);
}

/** Go's Sprint: a space stands between two values where neither is a string. */
function print(values: Value[]): string {
  const spaced = (i: number): boolean =>
    i > 0 && typeof values[i] !== "string" && typeof values[i - 1] !== "string";
  return values.map((value, i) => (spaced(i) ? " " : "") + show(value)).join("");
}

const ENTITIES: Record<string, string> = {
  "<": "&lt;",
  ">": "&gt;",
  "&": "&amp;",
  '"': "&#34;",
  "'": "&#39;",
};

function hex(character: string, width: number): string {
  return character.charCodeAt(0).toString(16).toUpperCase().padStart(width, "0");
}

function escaper(run: (text: string) => string): Functions[string] {
  return variadic([], "any", (values) => run(print(values)));
}

export const BUILTINS: Functions = {
  // The executor stops at the argument that decides, so the last one given is the result.
  and: variadic(["any"], "any", (first, rest) => (rest.length > 0 ? (rest.at(-1) ?? null) : first)),
  or: variadic(["any"], "any", (first, rest) => (rest.length > 0 ? (rest.at(-1) ?? null) : first)),
  not: fixed(["any"], (value) => !isTrue(value)),
  eq: variadic(["any", "any"], "any", (a, b, more) => [b, ...more].some((other) => equal(a, other))),
  ne: fixed(["any", "any"], (a, b) => !equal(a, b)),
  lt: fixed(["any", "any"], (a, b) => compare(a, b) < 0),
  le: fixed(["any", "any"], (a, b) => compare(a, b) <= 0),
  gt: fixed(["any", "any"], (a, b) => compare(a, b) > 0),
  ge: fixed(["any", "any"], (a, b) => compare(a, b) >= 0),
  len: fixed(["any"], (value) => BigInt(length(value))),
  index: variadic(["any"], "any", (from, keys) => keys.reduce(index, from)),
  slice: variadic(["any"], "int", slice),
  print: variadic([], "any", print),
  println: variadic([], "any", (values) => `${values.map((value) => show(value)).join(" ")}\n`),
  printf: variadic(["string"], "any", (format, args) => formatPieces(format, args).join("")),
  html: escaper((text) => text.replace(/[<>&"']/g, (character) => ENTITIES[character] ?? character)),
  js: escaper((text) =>
    text.replace(/[\\'"]/g, "\\$&").replace(/[<>&=\p{Cc}\u2028\u2029]/gu, (one) => `\\u${hex(one, 4)}`),
  ),
  urlquery: escaper((text) =>
    Buffer.from(text)
      .toString("latin1")
      .replace(/[^\w.~-]/g, (byte) => (byte === " " ? "+" : `%${hex(byte, 2)}`)),
  ),
};
