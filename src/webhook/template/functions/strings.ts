import { requireLength } from "../limits.ts";
import { quote } from "../printf.ts";
import { show, type Value } from "../values.ts";
import { type Functions, fixed, variadic } from "./signature.ts";

const onText = (run: (text: string) => Value): Functions[string] => fixed(["string"], run);
const withText = (run: (other: string, text: string) => Value): Functions[string] =>
  fixed(["string", "string"], run);

/** Sprig's reading of anything as a list of strings. */
function strings(value: Value): string[] {
  return (Array.isArray(value) ? value : [value]).flatMap((one) => (one === null ? [] : show(one)));
}

function split(separator: string, text: string): string[] {
  return separator ? text.split(separator) : [...text];
}

function join(separator: string, parts: string[]): string {
  requireLength(separator.length * parts.length);
  return parts.join(separator);
}

function repeat(count: bigint, text: string): string {
  if (count < 0) throw new Error("the count is negative");
  requireLength(Number(count) * text.length);
  return text.repeat(Number(count));
}

function indent(spaces: bigint, text: string): string {
  const margin = repeat(spaces, " ");
  return margin + join(`\n${margin}`, text.split("\n"));
}

function trimAll(cutset: string, text: string): string {
  const [cut, characters] = [new Set(cutset), [...text]];
  const kept = (character: string): boolean => !cut.has(character);
  return characters.slice(characters.findIndex(kept), characters.findLastIndex(kept) + 1).join("");
}

/** Counts characters where sprig counts bytes, so that none is cut in half. */
function cut(text: string, start: bigint, end?: bigint): string {
  return [...text].slice(Number(start), end === undefined ? end : Number(end)).join("");
}

function words(text: string): string[] {
  return text
    .replace(/(\p{Ll}|\p{Lu}(?=\p{Lu}\p{Ll}))(?=\p{Lu})/gu, "$1 ")
    .toLowerCase()
    .split(/[\s_-]/);
}

const title = (text: string): string =>
  text.replace(/(?<![\p{L}\d_])\p{L}/gu, (letter) => letter.toUpperCase());

export const STRINGS: Functions = {
  lower: onText((text) => text.toLowerCase()),
  upper: onText((text) => text.toUpperCase()),
  title: onText(title),
  snakecase: onText((text) => words(text).join("_")),
  kebabcase: onText((text) => words(text).join("-")),
  camelcase: onText((text) =>
    words(text)
      .map((word) => word.replace(/^./u, title))
      .join(""),
  ),
  trim: onText((text) => text.trim()),
  nospace: onText((text) => text.replace(/\s/g, "")),
  base: onText((path) => path.split("/").findLast(Boolean) ?? (path ? "/" : ".")),
  trimAll: withText(trimAll),
  trimPrefix: withText((prefix, text) => (text.startsWith(prefix) ? text.slice(prefix.length) : text)),
  trimSuffix: withText((end, text) => (text.endsWith(end) ? text.slice(0, text.length - end.length) : text)),
  contains: withText((part, text) => text.includes(part)),
  hasPrefix: withText((prefix, text) => text.startsWith(prefix)),
  hasSuffix: withText((suffix, text) => text.endsWith(suffix)),
  splitList: withText(split),
  split: withText((separator, text) => new Map(split(separator, text).map((part, i) => [`_${i}`, part]))),
  replace: fixed(["string", "string", "string"], (old, fresh, text) =>
    join(fresh, old ? text.split(old) : ["", ...text, ""]),
  ),
  repeat: fixed(["int", "string"], repeat),
  indent: fixed(["int", "string"], indent),
  nindent: fixed(["int", "string"], (spaces, text) => `\n${indent(spaces, text)}`),
  trunc: fixed(["int", "string"], (count, text) => (count < 0 ? cut(text, count) : cut(text, 0n, count))),
  substr: fixed(["int", "int", "string"], (from, to, text) =>
    cut(text, from < 0 ? 0n : from, to < 0 ? undefined : to),
  ),
  abbrev: fixed(["int", "string"], (width, text) =>
    width < 4 || [...text].length <= width ? text : `${cut(text, 0n, width - 3n)}...`,
  ),
  plural: fixed(["string", "string", "int"], (one, many, count) => (count === 1n ? one : many)),
  quote: variadic([], "any", (values) => strings(values).map(quote).join(" ")),
  squote: variadic([], "any", (values) =>
    strings(values)
      .map((text) => `'${text}'`)
      .join(" "),
  ),
  cat: variadic([], "any", (values) => strings(values).join(" ")),
  join: fixed(["string", "any"], (separator, list) => join(separator, strings(list))),
  sortAlpha: fixed(["any"], (list) => strings(list).sort()),
  toString: fixed(["any"], (value) => show(value)),
  toStrings: fixed(["any"], strings),
  env: onText((name) => (Object.hasOwn(process.env, name) ? (process.env[name] ?? "") : "")),
};
