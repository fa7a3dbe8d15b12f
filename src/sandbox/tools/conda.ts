import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { foldersOf, programsIn } from "./search.ts";

export function findConda(env: NodeJS.ProcessEnv): string | undefined {
  return ["micromamba", "mamba", "conda"].flatMap((name) => programsIn(foldersOf(env.PATH), name))[0];
}

/** Makes `folder` an environment with these packages, from conda-forge and no other channel. */
export async function installFromConda(
  conda: string,
  { folder, packages, env }: { folder: string; packages: string[]; env: NodeJS.ProcessEnv },
): Promise<void> {
  const args = ["create", "-y", "-q", "-p", folder, "--override-channels", "-c", "conda-forge", ...packages];
  await promisify(execFile)(conda, args, { env, maxBuffer: 64 * 1024 * 1024 });
}
