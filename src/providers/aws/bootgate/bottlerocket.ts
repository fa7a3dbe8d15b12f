import { isDeepStrictEqual } from "node:util";
import { parse, TomlError, type TomlTable } from "smol-toml";
import { UsageError } from "../../../runtime/errors.ts";
import { MAX_DEPTH, refuseDeepNesting } from "./nesting.ts";

/** Of the places that look right for an edit; the rest are not tried. */
const MAX_PLACES = 8;
const SETTING = "should-wait = true";
const NOT_SETTINGS =
  "Bottlerocket takes TOML with [settings.…] tables; for Amazon Linux, use --os al2023 or al2.";

function read(text: string): TomlTable | TomlError {
  try {
    return parse(text, { maxDepth: MAX_DEPTH, integersAsBigInt: true });
  } catch (error) {
    if (error instanceof TomlError) return error;
    throw error;
  }
}

function readSettings(text: string): TomlTable {
  const document = read(text);
  if (document instanceof TomlError) {
    // The rest of the message quotes the lines, which may contain a token.
    const [problem] = document.message.split("\n");
    throw new UsageError(`Line ${document.line}, column ${document.column}: ${problem}. ${NOT_SETTINGS}`);
  }
  // The parser's own limit does not count the parts of a dotted key.
  refuseDeepNesting(document, (value) => Object.values(tableOf(value)));
  // To TOML, the first line of a script is a comment.
  if (/^\s*#(?:!|cloud-|include)/.test(text) || (Object.keys(document).length > 0 && !document.settings)) {
    throw new UsageError(`The user data holds no settings. ${NOT_SETTINGS}`);
  }
  return document;
}

function* edits(text: string): Generator<string> {
  yield text;
  const gap = text === "" ? "" : text.endsWith("\n") ? "\n" : "\n\n";
  yield `${text}${gap}[settings.autoscaling]\n${SETTING}\n`;
  const places = [
    [/(should-wait["']?[ \t]*=[ \t]*)false/g, "true"],
    [/(autoscaling["']?[ \t]*\].*)/g, `\n${SETTING}`],
    [/(settings["']?[ \t]*=[ \t]*\{)/g, ` autoscaling = { ${SETTING} },`],
  ] as const;
  for (const [pattern, added] of places) {
    for (const match of [...text.matchAll(pattern)].slice(0, MAX_PLACES)) {
      yield text.slice(0, match.index) + match[1] + added + text.slice(match.index + match[0].length);
    }
  }
}

const tableOf = (value: unknown): TomlTable => (typeof value === "object" ? { ...value } : {});

/** The gate's setting, and everything else. */
function separate({ settings, ...outside }: TomlTable): { waits: boolean; rest: TomlTable[] } {
  const { autoscaling, ...otherSettings } = tableOf(settings);
  const { "should-wait": waits, ...otherAutoscaling } = tableOf(autoscaling);
  return { waits: waits === true, rest: [outside, otherSettings, otherAutoscaling] };
}

/**
 * Turns on Bottlerocket's own gate. The text is edited, so that comments and layout stay,
 * and an edit counts only if the parser then finds that one setting changed and no other.
 */
export function gateBottlerocket(text: string): string {
  const wanted = { ...separate(readSettings(text)), waits: true };
  for (const edited of edits(text)) {
    const document = read(edited);
    if (!(document instanceof TomlError) && isDeepStrictEqual(separate(document), wanted)) return edited;
  }
  throw new UsageError(
    `The user data has no safe place for the gate. Set settings.autoscaling.${SETTING} in it.`,
  );
}
