import { TemplateError } from "./syntax.ts";

const PATTERNS = [
  ["close", /[ \t\r\n]-\}\}[ \t\r\n]*|\}\}/y],
  ["space", /[ \t\r\n]/y],
  ["string", /"(?:[^"\\\n]|\\.)*"|`[^`]*`/y],
  ["character", /'(?:[^'\\\n]|\\.)+'/y],
  ["number", /[+-]?\.?\d(?:[eE][+-]|[\w.])*/y],
  ["field", /\.[\p{L}_][\p{L}\d_]*/uy],
  ["variable", /\$[\p{L}\d_]*/uy],
  ["word", /[\p{L}_][\p{L}\d_]*/uy],
  ["mark", /:=|[=|(),.]/y],
] as const;

export interface Token {
  kind: (typeof PATTERNS)[number][0] | "text" | "open" | "end";
  text: string;
  at: number;
}

const OPEN = /\{\{(?:-[ \t\r\n])?/y;

function matchAt(pattern: RegExp, source: string, at: number): string {
  pattern.lastIndex = at;
  return pattern.exec(source)?.[0] ?? "";
}

function tokenAt(source: string, at: number): Token {
  for (const [kind, pattern] of PATTERNS) {
    const text = matchAt(pattern, source, at);
    if (text) return { kind, text, at };
  }
  const character = source.charAt(at);
  if ("\"'`".includes(character)) throw new TemplateError(at, "this quotation is never closed");
  throw new TemplateError(at, `unexpected ${JSON.stringify(character)} between {{ and }}`);
}

/** Returns the offset after the comment's closing braces. */
function skipComment(source: string, at: number): number {
  const end = source.indexOf("*/", at + 2);
  const close = end < 0 ? "" : matchAt(PATTERNS[0][1], source, end + 2);
  if (!close) throw new TemplateError(at, "a comment must end with */}} or */ -}}");
  return end + 2 + close.length;
}

/** Adds the tokens of the action that opens at `start`, and returns the offset after it. */
function readAction(source: string, start: number, tokens: Token[]): number {
  let at = start + matchAt(OPEN, source, start).length;
  if (source.startsWith("/*", at)) return skipComment(source, at);
  tokens.push({ kind: "open", text: "{{", at: start });
  while (at < source.length) {
    const token = tokenAt(source, at);
    at += token.text.length;
    if (token.kind !== "space") tokens.push(token);
    if (token.kind === "close") return at;
  }
  throw new TemplateError(start, "this {{ is never closed with }}");
}

export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let at = 0;
  while (at < source.length) {
    const open = source.indexOf("{{", at);
    const trims = open >= 0 && matchAt(OPEN, source, open).length > 2;
    let end = open < 0 ? source.length : open;
    while (trims && end > at && " \t\r\n".includes(source.charAt(end - 1))) end--;
    if (end > at) tokens.push({ kind: "text", text: source.slice(at, end), at });
    at = open < 0 ? source.length : readAction(source, open, tokens);
  }
  return tokens;
}
