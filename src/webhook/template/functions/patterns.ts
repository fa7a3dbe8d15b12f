import { type Context, createContext, runInContext } from "node:vm";
import { requireLength } from "../limits.ts";
import { type Functions, fixed } from "./signature.ts";

const TIMEOUT_MS = 1000;
const CLASSES: Record<string, string> = {
  alpha: "A-Za-z",
  alnum: "A-Za-z0-9",
  digit: "0-9",
  lower: "a-z",
  upper: "A-Z",
  space: "\\s",
};

function compile(pattern: string): RegExp {
  const [prefix = "", flags = ""] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  const source = pattern
    .slice(prefix.length)
    .replaceAll("(?P<", "(?<")
    .replace(/\[:(alpha|alnum|digit|lower|upper|space):\]/g, (_, name: string) => CLASSES[name] ?? "");
  try {
    return new RegExp(source, `g${flags}${/\\p\{/i.test(source) ? "u" : ""}`);
  } catch {
    throw new Error("the regular expression is not valid");
  }
}

let context: Context | undefined;

/** Go's patterns run in linear time and these may not, so a runaway one is stopped before it holds up a drain. */
function matches(pattern: string, text: string, limit = -1n): RegExpExecArray[] {
  const expression = compile(pattern);
  context ??= createContext();
  context.search = () => [...text.matchAll(expression)].slice(0, limit < 0 ? undefined : Number(limit));
  return runInContext("search()", context, { timeout: TIMEOUT_MS });
}

function replaceAll(pattern: string, text: string, replacement: (match: RegExpExecArray) => string): string {
  let result = "";
  let from = 0;
  for (const match of matches(pattern, text)) {
    // Go ignores an empty match that touches the one before it.
    if (match[0] === "" && match.index === from && from > 0) continue;
    result += text.slice(from, match.index) + replacement(match);
    requireLength(result.length);
    from = match.index + match[0].length;
  }
  return result + text.slice(from);
}

function expand(replacement: string, match: RegExpExecArray): string {
  requireLength(replacement.split("$").length * match[0].length);
  return replacement.replace(/\$(?:\$|\{(\w+)\}|(\w+))/g, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare;
    return name ? (match.groups?.[name] ?? match[Number(name)] ?? "") : "$";
  });
}

export const PATTERNS: Functions = {
  regexMatch: fixed(["string", "string"], (pattern, text) => matches(pattern, text).length > 0),
  regexFind: fixed(["string", "string"], (pattern, text) => matches(pattern, text)[0]?.[0] ?? ""),
  regexFindAll: fixed(["string", "string", "int"], (pattern, text, limit) =>
    matches(pattern, text, limit).map(([found]) => found),
  ),
  regexReplaceAll: fixed(["string", "string", "string"], (pattern, text, replacement) =>
    replaceAll(pattern, text, (match) => expand(replacement, match)),
  ),
  regexReplaceAllLiteral: fixed(["string", "string", "string"], (pattern, text, replacement) =>
    replaceAll(pattern, text, () => replacement),
  ),
};
