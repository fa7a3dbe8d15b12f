import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { type Setting, text, type Values } from "../src/runtime/settings.ts";
import { withServiceAccount } from "./service-account.ts";

/** npm has left the folder in which the path was typed. */
const pathOf = (typed: string): string => resolve(process.env.INIT_CWD ?? "", typed);

function executableAt(typed: string): string {
  const path = pathOf(typed);
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file?.isFile()) throw new Error(`there is no file at ${path}; give the path of the program itself`);
  if ((file.mode & 0o111) === 0) throw new Error(`${path} is not executable; run chmod +x on it`);
  return path;
}

function handlerAt(typed: string): string {
  const path = executableAt(typed);
  const { command, args } = withServiceAccount(tmpdir(), "true", []);
  const { status, stderr, error } = spawnSync(command, args, { encoding: "utf8" });
  if (status === 0) return path;
  const why = error?.message ?? stderr.trim();
  throw new Error(`the handler needs Linux, unshare and the right to make a user namespace (${why})`);
}

function crdsAt(typed: string): string {
  const path = pathOf(typed);
  const files = statSync(path, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(path) : [];
  if (files.some((name) => name.includes("kwoknodeclasses"))) return path;
  throw new Error(
    `${path} has no CRD for KWOKNodeClass; give the folder kwok/charts/crds of Karpenter's source`,
  );
}

const program = (help: string, parse: (typed: string) => string): Setting<string> => ({
  ...text(help, "PATH"),
  parse,
});

export const PEER_SETTINGS = {
  peerHandler: program("Also measure this aws-node-termination-handler, in agent and queue", handlerAt),
  peerAutoscaler: program("Also measure this cluster-autoscaler, in scaling", executableAt),
  peerKarpenter: program("Also measure this build of Karpenter's kwok provider, in cost", executableAt),
  peerKarpenterCrds: program("The folder with that Karpenter's CRDs", crdsAt),
};

/** The path of each peer's program, or an empty string. */
export type Peers = Values<typeof PEER_SETTINGS>;
