import { requireLength } from "./limits.ts";
import { formatFloat, kindOf, show, type Value } from "./values.ts";

interface Verb {
  flags: string;
  width: number;
  precision?: number;
  letter: string;
}

const VERB = /%([-+# 0]*)(?:\[(\d+)\])?([1-9]\d*)?(?:\.(\d*))?(?:\[(\d+)\])?(.?)/gsu;
const BASES: Record<string, number> = { v: 10, d: 10, b: 2, o: 8, x: 16, X: 16 };
const PREFIXES: Record<string, string> = { b: "0b", o: "0", x: "0x", X: "0x" };
const NAMED = { characters: '\x07\b\f\n\r\t\v"\\', letters: 'abfnrtv"\\' };

/** Go's %q. */
export function quote(text: string): string {
  const escaped = text.replace(/["\\]|[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (character) => {
    const letter = NAMED.letters[NAMED.characters.indexOf(character)];
    if (letter) return `\\${letter}`;
    const code = character.codePointAt(0) ?? 0;
    const [prefix, width] = code < 0x80 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${prefix}${code.toString(16).padStart(width, "0")}`;
  });
  return `"${escaped}"`;
}

function formatInteger(value: bigint, { flags, precision = 0, letter }: Verb): string | undefined {
  if (letter === "c") return value >= 0 && value <= 0x10ffff ? String.fromCodePoint(Number(value)) : "\uFFFD";
  const base = BASES[letter];
  if (!base) return undefined;
  const prefix = flags.includes("#") ? (PREFIXES[letter] ?? "") : "";
  return (
    (value < 0 ? "-" : "") + prefix + (value < 0 ? -value : value).toString(base).padStart(precision, "0")
  );
}

function formatNumber(value: number, { precision, letter }: Verb): string | undefined {
  const digits = Math.min(precision ?? 6, 100);
  if (/[fF]/.test(letter)) return value.toFixed(digits);
  if (/[eE]/.test(letter)) return value.toExponential(digits).replace(/e(.)(\d)$/, "e$10$2");
  return /[gGv]/.test(letter) ? formatFloat(value, digits, precision && digits) : undefined;
}

function formatText(text: string, { flags, precision, letter }: Verb): string | undefined {
  const cut = precision === undefined ? text : [...text].slice(0, precision).join("");
  if (letter === "q" || (letter === "v" && flags.includes("#"))) return quote(cut);
  if (/[xX]/.test(letter)) return Buffer.from(cut).toString("hex");
  return /[sv]/.test(letter) ? cut : undefined;
}

function formatBare(value: Value, verb: Verb): string | undefined {
  if (typeof value === "bigint") return formatInteger(value, verb);
  if (typeof value === "number") return formatNumber(value, verb);
  if (typeof value === "boolean") return /[tv]/.test(verb.letter) ? show(value) : undefined;
  return value === null && verb.letter !== "v" ? undefined : formatText(show(value), verb);
}

function described(value: Value): string {
  return value === null ? "<nil>" : `${kindOf(value)}=${show(value)}`;
}

function formatLeaf(value: Value, verb: Verb): string {
  const { flags, width, letter } = verb;
  let text = formatBare(value, verb);
  if (text === undefined) return `%!${letter}(${described(value)})`;
  if (/[XEG]/.test(letter)) text = text.toUpperCase();
  const numeric = typeof value === "bigint" || typeof value === "number";
  if (numeric && value >= 0 && letter !== "v") text = (/\+/.exec(flags) ?? / /.exec(flags) ?? [""])[0] + text;
  const missing = Math.max(0, width - [...text].length);
  if (flags.includes("-")) return text + " ".repeat(missing);
  if (!flags.includes("0")) return " ".repeat(missing) + text;
  return text.replace(numeric ? /^[-+ ]?/ : /^/, (sign) => sign + "0".repeat(missing));
}

/** Go's Sprintf, as pieces: the format's own text at even places, and the values at odd ones. */
export function formatPieces(format: string, args: Value[]): string[] {
  const pieces: string[] = [];
  let [from, next, length, reordered] = [0, 0, 0, false];
  const write = (value: Value, verb: Verb): string =>
    show(value, (leaf) => {
      requireLength(length + verb.width + (verb.precision ?? 0));
      const text = formatLeaf(leaf, verb);
      length += text.length;
      return text;
    });
  const fill = (verb: Verb): string => {
    if (verb.letter === "%") return "%";
    if (!verb.letter) return "%!(NOVERB)";
    const value = args[next++];
    if (value === undefined) return `%!${verb.letter}(MISSING)`;
    return verb.letter === "T" ? kindOf(value) : write(value, verb);
  };
  for (const match of format.matchAll(VERB)) {
    const [whole, flags = "", early, width = 0, digits, index = early, letter = ""] = match;
    if (index) [next, reordered] = [Number(index) - 1, true];
    const precision = digits === undefined ? undefined : Number(digits);
    pieces.push(format.slice(from, match.index), fill({ flags, width: Number(width), precision, letter }));
    from = match.index + whole.length;
  }
  const extra = reordered ? [] : args.slice(next);
  return [
    ...pieces,
    format.slice(from),
    extra.length > 0 ? `%!(EXTRA ${extra.map(described).join(", ")})` : "",
  ];
}
