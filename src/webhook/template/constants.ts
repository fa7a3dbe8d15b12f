import type { Token } from "./lexer.ts";
import { TemplateError } from "./syntax.ts";
import type { Value } from "./values.ts";

const NAMED: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
const ESCAPE = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}|[0-3][0-7]{2}|.)/gs;

/** Reads a Go string or character literal. Undefined if it holds an escape that Go does not have. */
export function unquote(literal: string): string | undefined {
  const inner = literal.slice(1, -1);
  if (literal.startsWith("`")) return inner.replaceAll("\r", "");
  let valid = true;
  const text = inner.replace(ESCAPE, (sequence) => {
    const letter = sequence.charAt(1);
    if (sequence.length > 2) {
      const octal = /\d/.test(letter);
      return String.fromCodePoint(Number.parseInt(sequence.slice(octal ? 1 : 2), octal ? 8 : 16));
    }
    valid &&= letter in NAMED || letter === "\\" || letter === literal[0];
    return NAMED[letter] ?? letter;
  });
  return valid ? text : undefined;
}

/** Reads an integer as Go does: with a sign, and in base 2, 8, 10 or 16. */
export function parseInteger(text: string): bigint | undefined {
  const [, sign, digits] =
    /^([+-]?)(0x[\da-f]{1,16}|0o?[0-7]{1,22}|0b[01]{1,64}|0|[1-9]\d{0,18})$/i.exec(text) ?? [];
  if (!digits) return undefined;
  const size = BigInt(digits.replace(/^0(?=\d)/, "0o"));
  const value = sign === "-" ? -size : size;
  return BigInt.asIntN(64, value) === value ? value : undefined;
}

export function constantOf({ kind, text, at }: Token): Value {
  if (kind === "number") {
    const plain = text.replaceAll("_", "");
    const value = parseInteger(plain) ?? (/^[^x]*[.e]/i.test(plain) ? Number(plain) : Number.NaN);
    if (typeof value === "bigint" || Number.isFinite(value)) return value;
    throw new TemplateError(at, "this is not a valid number");
  }
  const value = unquote(text);
  if (value === undefined) throw new TemplateError(at, "unknown escape; write \\\\ for a backslash");
  if (kind === "string") return value;
  if ([...value].length > 1) throw new TemplateError(at, "strings take double quotes, not single ones");
  return BigInt(value.codePointAt(0) ?? 0);
}
