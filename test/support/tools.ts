import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { messageOf } from "../../src/runtime/errors.ts";
import { findBinaries, KUBERNETES_MINOR } from "../../src/sandbox/tools/binaries.ts";
import { cacheFolder, fillCache } from "../../src/sandbox/tools/cache.ts";
import { findConda, installFromConda } from "../../src/sandbox/tools/conda.ts";
import { foldersOf, programsIn } from "../../src/sandbox/tools/search.ts";
import { CALLER_ENV } from "./environment.ts";

interface Tool {
  /** Its conda-forge packages. Without any, it must come from the system. */
  packages?: string[];
  /** A run that must succeed: PATH may hold a version manager's shim with nothing behind it. */
  probe: string[];
  expected?: RegExp;
  aliases?: string[];
  /** Too large to install unasked, and of no use without the rest of its packages. */
  onlyInCi?: boolean;
}

const TOOLS = {
  actionlint: { packages: ["actionlint"], probe: ["-version"] },
  // Before 2.13 it ignores AWS_ENDPOINT_URL, and would call AWS itself.
  aws: {
    packages: ["awscli>=2.13"],
    probe: ["--version"],
    expected: /^aws-cli\/2\.(1[3-9]|[2-9]\d|\d{3})\./,
  },
  chromium: { probe: ["--version"], aliases: ["chromium-browser", "google-chrome"] },
  grpcurl: { packages: ["grpcurl"], probe: ["-version"] },
  helm: { packages: ["kubernetes-helm"], probe: ["version"] },
  kubelet: {
    packages: [`kubernetes-node=${KUBERNETES_MINOR}`],
    probe: ["--version"],
    expected: new RegExp(`v${KUBERNETES_MINOR}\\.`),
  },
  moto_server: { packages: ["moto", "flask", "flask-cors", "python=3.12"], probe: ["--help"] },
  // conda-forge's package lacks promtool, so both come from the system.
  prometheus: { probe: ["--version"] },
  promtool: { probe: ["--version"] },
  shellcheck: { packages: ["shellcheck"], probe: ["--version"] },
  skopeo: { probe: ["--version"] },
  "systemd-analyze": { probe: ["--version"] },
  tofu: {
    packages: ["opentofu", "terraform-provider-aws=6", "terraform-provider-google=7"],
    probe: ["version"],
    onlyInCi: true,
  },
} satisfies Record<string, Tool>;

export type ToolName = keyof typeof TOOLS | "kubectl";
export const TOOL_NAMES = ["kubectl", ...Object.keys(TOOLS)] as ToolName[];

function works(path: string, { probe, expected = /^/ }: Tool) {
  const { status, stdout } = spawnSync(path, probe, { encoding: "utf8", timeout: 60_000 });
  return status === 0 && expected.test(stdout);
}

async function locate(name: ToolName): Promise<string> {
  if (name === "kubectl") return (await findBinaries()).kubectl;
  const { env } = process;
  const tool: Tool = TOOLS[name];
  const cache = cacheFolder(env);
  // CI takes conda-forge's builds, so that a result does not depend on what its machine came with.
  const folders = (env.CI && tool.packages) || tool.onlyInCi ? [] : foldersOf(env.PATH);
  const onPath = [name, ...(tool.aliases ?? [])].flatMap((one) => programsIn(folders, one));
  const found =
    programsIn([...foldersOf(env.NODETIDE_TOOLS), join(cache, name, "bin")], name)[0] ??
    onPath.find((path) => works(path, tool));
  if (found) return found;

  const { packages } = tool;
  const conda = findConda(env);
  if (!packages) throw new Error("install it with your system's package manager");
  if (tool.onlyInCi && !env.CI) throw new Error(`set CI=true to install ${packages.join(", ")}`);
  if (!conda) throw new Error("install it, or install micromamba so that it can come from conda-forge");
  const installed = await fillCache({ cache, entry: name, say: console.error }, (folder) => {
    console.error(`Installing ${packages.join(", ")} from conda-forge; this happens once`);
    return installFromConda(conda, { folder, packages, env: CALLER_ENV });
  });
  return join(installed, "bin", name);
}

const located = new Map<ToolName, Promise<string>>();

/**
 * The path of an outside program, installed on demand. Pass the test's context: where the program cannot be
 * had, the test is then skipped with the reason. With CI set, or with no context, it fails.
 */
export async function outsideTool(name: ToolName, context?: { skip(note?: string): unknown }) {
  const path = located.get(name) ?? locate(name);
  located.set(name, path);
  try {
    return await path;
  } catch (error) {
    const reason = `${name} is not available: ${messageOf(error)}`;
    if (!process.env.CI) context?.skip(reason);
    throw new Error(reason, { cause: error });
  }
}
