import { parseInteger } from "../constants.ts";
import { Duration } from "../time.ts";
import type { Value } from "../values.ts";
import { type Functions, fixed, variadic } from "./signature.ts";

/** As in sprig, what is not a number is 0. */
export function toInteger(value: Value): bigint {
  if (typeof value === "string") return parseInteger(value.replace(/\.0{1,20}$/, "")) ?? 0n;
  if (value instanceof Duration) return BigInt(value.ms) * 1_000_000n;
  return typeof value === "bigint" ? value : BigInt.asIntN(64, BigInt(Math.trunc(toFloat(value))));
}

function toFloat(value: Value): number {
  const number = typeof value === "object" ? 0 : Number(value);
  return Number.isFinite(number) ? number : 0;
}

function integers(step: (a: bigint, b: bigint) => bigint): Functions[string] {
  return variadic(["any"], "any", (first, rest) =>
    rest.map(toInteger).reduce((a, b) => BigInt.asIntN(64, step(a, b)), toInteger(first)),
  );
}

export const NUMBERS: Functions = {
  int: fixed(["any"], toInteger),
  int64: fixed(["any"], toInteger),
  float64: fixed(["any"], toFloat),
  atoi: fixed(["string"], (text) => (/^[+-]?\d{1,18}$/.test(text) ? BigInt(text) : 0n)),
  add1: fixed(["any"], (value) => toInteger(value) + 1n),
  add: integers((a, b) => a + b),
  sub: integers((a, b) => a - b),
  mul: integers((a, b) => a * b),
  div: integers((a, b) => a / b),
  mod: integers((a, b) => a % b),
  max: integers((a, b) => (a - b > 0 ? a : b)),
  min: integers((a, b) => (a - b < 0 ? a : b)),
  floor: fixed(["any"], (value) => Math.floor(toFloat(value))),
  ceil: fixed(["any"], (value) => Math.ceil(toFloat(value))),
  round: fixed(
    ["any", "int"],
    (value, places) => Math.round(toFloat(value) * 10 ** Number(places)) / 10 ** Number(places),
  ),
};
