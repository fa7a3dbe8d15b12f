import { type CommandSpec, variablesOf } from "../src/cli/command.ts";
import { COMMANDS } from "../src/cli/commands.ts";
import { flagOf } from "../src/runtime/settings.ts";
import { code, prose, table } from "./generate-markdown.ts";

const INTRODUCTION = `# Commands

Every flag has an environment variable. The flag wins, and an empty variable counts as unset. Where two variables
are listed, the first wins. A switch takes a value only after \`=\`, as in \`--leader-elect=false\`.

Exit codes: 0 done, 1 failed, 2 wrong usage or configuration.

A file past its limit is refused at once. A kubeconfig or user data may be a pipe that ends within 5 s; standard input
may take any time. No other file may be a pipe.

| File | Limit |
|---|---|
| Kubeconfig | 8 MiB |
| Tokens, certificates, keys, the clouds' credential and configuration files, \`--uptime-from-file\` | 1 MiB |
| User data | 256 KiB |
| Webhook template | 64 KiB |`;

function sections(spec: CommandSpec, prefix: string): string[] {
  const name = `${prefix} ${spec.usage}`;
  if (spec.subcommands) return spec.subcommands.flatMap((sub) => sections(sub, name));
  const rows = Object.entries(spec.settings).map(([key, setting]) => [
    code(
      [setting.short && `-${setting.short},`, `--${flagOf(key, setting)}`, setting.placeholder]
        .filter(Boolean)
        .join(" "),
    ),
    variablesOf(spec, key, setting).map(code).join(", "),
    code(setting.shownDefault),
    prose(setting.help),
  ]);
  const flags = rows.length > 0 ? [table(["Flag", "Variable", "Default", "Meaning"], rows)] : [];
  return [`## ${code(name)}`, `${prose(spec.description)}.`, ...flags];
}

export async function commandReference(): Promise<string> {
  const files = Object.keys(COMMANDS).map(
    (name) => new URL(`../src/cli/commands/${name}.ts`, import.meta.url),
  );
  const modules = await Promise.all(files.map((file) => import(file.href)));
  return `${[INTRODUCTION, ...modules.flatMap(({ command }) => sections(command, "nodetide"))].join("\n\n")}\n`;
}
