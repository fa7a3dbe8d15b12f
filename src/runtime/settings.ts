import type { Log } from "./log.ts";
import { parseDuration } from "./time.ts";

/** One flag and its environment variable. A table of these gives the parser, `--help` and the reference. */
export interface Setting<T> {
  help: string;
  /** Stands for the value in help. Absent on a switch, which takes one only after `=`. */
  placeholder?: string;
  default: T;
  /** The default as a user would type it. */
  shownDefault?: string;
  /** Throws an Error that says what is expected. `previous` is set when the flag is repeated. */
  parse(text: string, previous?: T): T;
  short?: string;
  /** Replaces the variable name made from the flag. */
  env?: string;
  /** Where the flag is not the key in kebab case. */
  flag?: string;
  /** The value is never shown in an error. */
  secret?: boolean;
}

export type Settings = Record<string, Setting<unknown>>;
export type Values<S extends Settings> = { [Key in keyof S]: S[Key]["default"] };

export function flagOf(key: string, setting: Setting<unknown>): string {
  return setting.flag ?? key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** One warning for each of `settings` that the user set. */
export function warnUnused(settings: Settings, given: ReadonlySet<string>, why: string, log: Log): void {
  for (const [key, setting] of Object.entries(settings)) {
    if (given.has(key)) log.warn(`--${flagOf(key, setting)} has no effect: ${why}`);
  }
}

const TRUE = new Set(["1", "t", "T", "true", "TRUE", "True"]);
const FALSE = new Set(["0", "f", "F", "false", "FALSE", "False"]);

export function toggle(help: string, fallback = false): Setting<boolean> {
  const parse = (value: string): boolean => {
    if (!TRUE.has(value) && !FALSE.has(value)) throw new Error("use true or false");
    return TRUE.has(value);
  };
  return { help, default: fallback, shownDefault: String(fallback), parse };
}

/** An empty string means not set. */
export function text(help: string, placeholder: string, fallback = ""): Setting<string> {
  return { help, placeholder, default: fallback, shownDefault: fallback, parse: (value) => value };
}

export function integer<Fallback extends number | undefined>(
  help: string,
  fallback: Fallback,
  { min = Number.MIN_SAFE_INTEGER, max = Number.MAX_SAFE_INTEGER } = {},
): Setting<number | Fallback> {
  const parse = (value: string): number => {
    if (!/^[+-]?\d+$/.test(value)) throw new Error("use a whole number");
    if (Number(value) < min) throw new Error(`use ${min} or more`);
    if (Number(value) > max) throw new Error(`use ${max} or less`);
    return Number(value);
  };
  return { help, placeholder: "N", default: fallback, shownDefault: String(fallback ?? ""), parse };
}

/** Yields milliseconds. A bare number is seconds, as in the termination handler's flags. */
export function duration(help: string, fallback: string): Setting<number> {
  const parse = (value: string): number => {
    const ms = parseDuration(/^\d+(\.\d+)?$/.test(value) ? `${value}s` : value);
    if (ms === undefined) throw new Error("use a duration such as 30s, 10m or 1h30m");
    return ms;
  };
  return { help, placeholder: "DURATION", default: parse(fallback), shownDefault: fallback, parse };
}

export function choice<const Choice extends string, Fallback extends Choice | undefined>(
  help: string,
  choices: readonly Choice[],
  fallback: Fallback,
): Setting<Choice | Fallback> {
  const parse = (value: string): Choice => {
    const found = choices.find((one) => one.toLowerCase() === value.toLowerCase());
    if (!found) throw new Error(`use one of ${choices.join(", ")}`);
    return found;
  };
  return { help, placeholder: choices.join("|"), default: fallback, shownDefault: fallback, parse };
}

/** Repeatable. One value may hold several items, divided by `separator`. */
export function list(help: string, placeholder: string, separator = ","): Setting<string[]> {
  const parse = (value: string, previous: string[] = []): string[] => [
    ...previous,
    ...value.split(separator).flatMap((item) => item.trim() || []),
  ];
  return { help, placeholder, default: [], parse };
}

/** For a wait that would make a loop spin at zero. */
export function positive(setting: Setting<number>): Setting<number> {
  const parse = (value: string): number => {
    const parsed = setting.parse(value);
    if (parsed <= 0) throw new Error("use more than zero");
    return parsed;
  };
  return { ...setting, parse };
}
