import { MAX_DEPTH, requireLength } from "./limits.ts";
import { Duration, Time } from "./time.ts";

/** A bigint is Go's int, and a number its float64. */
export type Value = null | boolean | bigint | number | string | Time | Duration | Value[] | Dict | Struct;
export type Dict = Map<string, Value>;

/** Go's map[string]string: `index` gives "" for a missing key. */
export class StringMap extends Map<string, Value> {}

/** Unlike a map, a struct has no fields but those it was made with. */
export class Struct {
  readonly fields: Dict;

  constructor(fields: Dict) {
    this.fields = fields;
  }
}

export interface Kinds {
  any: Value;
  nil: null;
  bool: boolean;
  int: bigint;
  float64: number;
  string: string;
  time: Time;
  duration: Duration;
  list: Value[];
  map: Dict;
  struct: Struct;
}
export type Kind = keyof Kinds;

export function kindOf(value: Value): Kind {
  if (typeof value === "string") return "string";
  if (typeof value === "boolean") return "bool";
  if (typeof value === "bigint") return "int";
  if (typeof value === "number") return "float64";
  if (value instanceof Time) return "time";
  if (value instanceof Duration) return "duration";
  if (value instanceof Struct) return "struct";
  if (value instanceof Map) return "map";
  return value ? "list" : "nil";
}

export function isTrue(value: Value): boolean {
  if (Array.isArray(value)) return value.length > 0;
  if (value instanceof Map) return value.size > 0;
  return Boolean(value instanceof Duration ? value.ms : value);
}

/** Go prints maps, and ranges over them, in the order of their keys. */
export function sortedEntries(map: Dict): [string, Value][] {
  return [...map].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Go's %g: an exponent once the number has `limit` whole digits, or is very small. */
export function formatFloat(value: number, limit = 6, digits?: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : `${value < 0 ? "-" : "+"}Inf`;
  const rounded = digits ? Number(value.toPrecision(digits)) : value;
  const scientific = rounded.toExponential();
  const exponent = Number(scientific.split("e")[1]);
  return exponent < -4 || exponent >= limit ? scientific.replace(/e(.)(\d)$/, "e$10$2") : String(rounded);
}

/** Go's %v. `leaf` writes what is not a list, a map or a struct. */
export function show(value: Value, leaf: (value: Value) => string = showLeaf): string {
  const join = (values: Iterable<Value>): string => [...values].map((one) => show(one, leaf)).join(" ");
  if (Array.isArray(value)) return `[${join(value)}]`;
  if (value instanceof Struct) return `{${join(value.fields.values())}}`;
  if (!(value instanceof Map)) return leaf(value);
  return `map[${sortedEntries(value)
    .map(([key, one]) => `${leaf(key)}:${show(one, leaf)}`)
    .join(" ")}]`;
}

function showLeaf(value: Value): string {
  return typeof value === "number" ? formatFloat(value) : String(value ?? "<nil>");
}

/** About how long the value is in print. Throws beyond the limits, which also catches a map that holds itself. */
export function measure(value: Value, depth = 0): number {
  if (depth > MAX_DEPTH) throw new Error(`a value is nested more than ${MAX_DEPTH} deep`);
  const inner = value instanceof Struct ? value.fields : value;
  let length = typeof inner === "string" ? inner.length : 8;
  if (Array.isArray(inner) || inner instanceof Map) {
    for (const [key, one] of inner.entries()) {
      length += 8 + (typeof key === "string" ? key.length : 0) + measure(one, depth + 1);
      requireLength(length);
    }
  }
  requireLength(length);
  return length;
}
