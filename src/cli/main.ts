#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { CommanderError } from "commander";
import { checkCredentialFiles } from "../providers/credential-files.ts";
import { CLOUDS } from "../providers/index.ts";
import { messageOf, UsageError } from "../runtime/errors.ts";
import { VERSION } from "../runtime/version.ts";
import { runCommand } from "./command.ts";
import { COMMANDS, loadCommand } from "./commands.ts";

const CALLS_A_CLOUD = new Set(["agent", "controller", "doctor", "plan", "release"]);

function usage(): string {
  const rows = Object.entries(COMMANDS).map(([name, summary]) => `  ${name.padEnd(12)}${summary}\n`);
  return `Usage: nodetide <command> [options]\n\n${rows.join("")}\nRun "nodetide <command> --help" for its options.\n`;
}

/** The agent runs on every node and mostly waits, so it trades speed for memory. A bin can pass no V8 flags. */
function keepMemorySmall(): void {
  const smallHeap = ["--semi-space-growth-factor=1", "--optimize-for-size"];
  const noOptimizingCompilers = ["--no-opt", "--no-maglev"];
  for (const flag of [...smallHeap, ...noOptimizingCompilers]) setFlagsFromString(flag);
}

async function impliedCommand(words: string[]): Promise<string> {
  const [command] = Object.values(CLOUDS).flatMap(
    (cloud) => cloud.impliedCommand?.(words, process.env) ?? [],
  );
  if (command) return command;
  const [typed] = words;
  if (!typed || typed.startsWith("-")) throw new UsageError(`Name a command.\n\n${usage()}`);
  const [near] = (await import("../report/suggest.ts")).suggest(typed, Object.keys(COMMANDS));
  throw new UsageError(`Unknown command "${typed}".${near ? ` Did you mean "${near}"?` : ""}\n\n${usage()}`);
}

async function main(words: string[]): Promise<number> {
  const [name = "", ...argv] = words;
  if (name === "agent") keepMemorySmall();
  if (CALLS_A_CLOUD.has(name)) checkCredentialFiles(process.env);
  if (Object.hasOwn(COMMANDS, name)) return runCommand(await loadCommand(name), argv);
  if (name === "help" && Object.hasOwn(COMMANDS, argv[0] ?? "")) return main([...argv, "--help"]);
  if (/^(-h|-{0,2}help)$/.test(name)) process.stdout.write(usage());
  else if (/^(-V|-{0,2}version)$/.test(name)) process.stdout.write(`${VERSION}\n`);
  else return main([await impliedCommand(words), ...words]);
  return 0;
}

function exitCodeOf(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  process.stderr.write(`nodetide: ${messageOf(error).trimEnd()}\n`);
  return error instanceof UsageError ? 2 : 1;
}

// A reader such as `head` may leave early.
process.stdout.on("error", () => {});
const code = await main(process.argv.slice(2)).catch(exitCodeOf);
// Idle keep-alive sockets would hold the process open, so exit once the output is flushed.
process.stdout.write("", () => process.stderr.write("", () => process.exit(code)));
