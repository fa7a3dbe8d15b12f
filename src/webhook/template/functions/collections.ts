import { requireLength } from "../limits.ts";
import { type Dict, isTrue, kindOf, show, sortedEntries, type Value } from "../values.ts";
import { type Functions, fixed, variadic } from "./signature.ts";

const identity = (value: Value): string => `${kindOf(value)} ${show(value)}`;

function among(values: Value[]): (value: Value) => boolean {
  const known = new Set(values.map(identity));
  return (value) => known.has(identity(value));
}

function dict(items: Value[]): Dict {
  return new Map(items.flatMap((key, i) => (i % 2 === 0 ? [[show(key), items[i + 1] ?? ""] as const] : [])));
}

function until(count: bigint): Value {
  const length = Math.abs(Number(count));
  requireLength(length * 16);
  return Array.from({ length }, (_, i) => BigInt(count < 0 ? -i : i));
}

export const COLLECTIONS: Functions = {
  default: variadic(["any"], "any", (fallback, [given = null]) => (isTrue(given) ? given : fallback)),
  empty: fixed(["any"], (value) => !isTrue(value)),
  coalesce: variadic([], "any", (values) => values.find(isTrue) ?? null),
  all: variadic([], "any", (values) => values.every(isTrue)),
  any: variadic([], "any", (values) => values.some(isTrue)),
  ternary: fixed(["any", "any", "bool"], (yes, no, test) => (test ? yes : no)),

  list: variadic([], "any", (values) => values),
  until: fixed(["int"], until),
  first: fixed(["list"], (list) => list[0] ?? null),
  last: fixed(["list"], (list) => list.at(-1) ?? null),
  rest: fixed(["list"], (list) => list.slice(1)),
  initial: fixed(["list"], (list) => list.slice(0, -1)),
  reverse: fixed(["list"], (list) => list.toReversed()),
  compact: fixed(["list"], (list) => list.filter(isTrue)),
  uniq: fixed(["list"], (list) => [...new Map(list.map((value) => [identity(value), value])).values()]),
  append: fixed(["list", "any"], (list, value) => [...list, value]),
  prepend: fixed(["list", "any"], (list, value) => [value, ...list]),
  concat: variadic([], "list", (lists) => lists.flat()),
  has: fixed(["any", "list"], (value, list) => list.some(among([value]))),
  without: variadic(["list"], "any", (list, unwanted) => {
    const isUnwanted = among(unwanted);
    return list.filter((value) => !isUnwanted(value));
  }),

  dict: variadic([], "any", dict),
  get: fixed(["map", "string"], (map, key) => map.get(key) ?? ""),
  set: fixed(["map", "string", "any"], (map, key, value) => map.set(key, value)),
  hasKey: fixed(["map", "string"], (map, key) => map.has(key)),
  keys: variadic([], "map", (maps) => maps.flatMap((map) => [...map.keys()].sort())),
  values: fixed(["map"], (map) => sortedEntries(map).map(([, value]) => value)),
  pick: variadic(["map"], "string", (map, keys) => new Map([...map].filter(([key]) => keys.includes(key)))),
  omit: variadic(["map"], "string", (map, keys) => new Map([...map].filter(([key]) => !keys.includes(key)))),
};
