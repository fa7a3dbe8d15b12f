import { Command, Option } from "commander";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { flagOf, type Setting, type Settings, type Values } from "../runtime/settings.ts";

export interface CommandSpec<S extends Settings = Settings> {
  /** With its arguments, in commander's notation: `interrupt <node>`. */
  usage: string;
  description: string;
  settings: S;
  /** Also read each variable without the `NODETIDE_` prefix, as the termination handler names them. */
  bareVariables?: boolean;
  subcommands?: CommandSpec[];
  /** `given` holds the settings that the user set. Resolves to the exit code; nothing means 0. */
  run?(values: Values<S>, args: string[], given: ReadonlySet<string>): Promise<number | undefined>;
}

export function defineCommand<S extends Settings>(spec: CommandSpec<S>): CommandSpec {
  return spec;
}

/** The variables that set a flag; the first that is not empty counts. */
export function variablesOf(spec: CommandSpec, key: string, setting: Setting<unknown>): string[] {
  const bare = flagOf(key, setting).toUpperCase().replaceAll("-", "_");
  const other = setting.env ?? (spec.bareVariables ? bare : undefined);
  return other ? [`NODETIDE_${bare}`, other] : [`NODETIDE_${bare}`];
}

/** Go would read `--dry-run false` as on, and drop every flag after it. */
function switchOn(flag: string, next = ""): string {
  if (!/^(true|false)$/i.test(next)) return "true";
  throw new UsageError(`A switch takes its value after "=": write ${flag}=${next}.`);
}

/** Rewrites Go's spellings for commander: `-flag` is `--flag`, and a switch never takes the next word. */
function normalise(argv: string[], settings: Settings): string[] {
  const byFlag = new Map<string, Setting<unknown>>();
  for (const [key, setting] of Object.entries(settings)) {
    byFlag.set(flagOf(key, setting), setting);
    if (setting.short) byFlag.set(setting.short, { ...setting, flag: flagOf(key, setting) });
  }
  const words = [...argv];
  const result: string[] = [];
  while (words.length > 0 && words[0] !== "--") {
    const word = words.shift() ?? "";
    const [, name = "", inline] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const setting = byFlag.get(name);
    const value = setting && (inline ?? (setting.placeholder ? words.shift() : switchOn(word, words[0])));
    result.push(value === undefined ? word : `--${setting?.flag ?? name}=${value}`);
  }
  return [...result, ...words];
}

function parseValue(setting: Setting<unknown>, source: string, texts: string[]): unknown {
  let value: unknown;
  for (const text of texts) {
    try {
      value = setting.parse(text, value);
    } catch (error) {
      const shown = setting.secret ? "" : ` ${JSON.stringify(text)}`;
      throw new UsageError(`Invalid value${shown} for ${source}: ${messageOf(error)}.`, { cause: error });
    }
  }
  return value;
}

function buildParser(spec: CommandSpec, prefix: string, typed: Map<string, string[]>): Command {
  const [name = "", ...args] = spec.usage.split(" ");
  const parser = new Command(`${prefix} ${name}`).description(spec.description).exitOverride();
  for (const argument of args) parser.argument(argument);
  for (const [key, setting] of Object.entries(spec.settings)) {
    const short = setting.short ? `-${setting.short}, ` : "";
    const notes = [
      setting.shownDefault && `default ${setting.shownDefault}`,
      variablesOf(spec, key, setting).at(-1),
    ];
    const option = new Option(
      `${short}--${flagOf(key, setting)} ${setting.placeholder ? `<${setting.placeholder}>` : "[bool]"}`,
      `${setting.help} (${notes.filter(Boolean).join("; ")})`,
    );
    // To commander "--no-x" is the opposite of "--x"; here it is a switch like any other.
    option.negate = false;
    parser.addOption(option.argParser((text) => typed.set(key, [...(typed.get(key) ?? []), text])));
  }
  for (const sub of spec.subcommands ?? []) parser.command(sub.usage).description(sub.description);
  return parser.configureHelp({ optionTerm: ({ flags }) => flags.replace(" [bool]", "") });
}

/** Parses `argv` and the environment, and runs the command. A flag wins; an empty variable is unset. */
export async function runCommand(
  spec: CommandSpec,
  argv: string[],
  { env = process.env, prefix = "nodetide" } = {},
): Promise<number> {
  const sub = spec.subcommands?.find(({ usage }) => usage.split(" ")[0] === argv[0]);
  if (sub) return runCommand(sub, argv.slice(1), { env, prefix: `${prefix} ${spec.usage}` });

  const typed = new Map<string, string[]>();
  const parser = buildParser(spec, prefix, typed).parse(normalise(argv, spec.settings), { from: "user" });
  const values: Record<string, unknown> = {};
  const given = new Set<string>();
  for (const [key, setting] of Object.entries(spec.settings)) {
    const variable = variablesOf(spec, key, setting).find((name) => env[name]);
    const texts = typed.get(key) ?? (variable && [env[variable] ?? ""]);
    const source = typed.has(key) ? `--${flagOf(key, setting)}` : (variable ?? "");
    values[key] = texts ? parseValue(setting, source, texts) : setting.default;
    if (texts) given.add(key);
  }
  return (await spec.run?.(values, parser.args, given)) ?? 0;
}
