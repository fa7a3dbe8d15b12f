import { execFile } from "node:child_process";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { messageOf } from "../../runtime/errors.ts";
import { cacheFolder, fillCache } from "./cache.ts";
import { findConda, installFromConda } from "./conda.ts";
import { download, type Output } from "./download.ts";
import { foldersOf, programsIn } from "./search.ts";

export const KUBERNETES_MINOR = "1.34";
const KUBERNETES_VERSION = `v${KUBERNETES_MINOR}.3`;
const ETCD_VERSION = "v3.6.5";
const CACHE_ENTRY = `kubernetes-${KUBERNETES_MINOR}`;
const PACKAGES = [`kubernetes-server=${KUBERNETES_MINOR}`, `kubernetes-client=${KUBERNETES_MINOR}`, "etcd"];
const KUBERNETES = ["kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"] as const;
const NAMES = ["etcd", ...KUBERNETES] as const;
const ARCHITECTURES: Record<string, string> = { x64: "amd64", arm64: "arm64" };

export type Binaries = Record<(typeof NAMES)[number], string>;

interface Source {
  env: NodeJS.ProcessEnv;
  output: Output;
  platform: string;
  arch: string;
  releases: { kubernetes: string; etcd: string };
}

const OFFICIAL_RELEASES = {
  kubernetes: "https://dl.k8s.io/release",
  etcd: "https://github.com/etcd-io/etcd/releases/download",
};

async function downloadReleases(folder: string, { platform, arch, releases, output }: Source): Promise<void> {
  if (platform === "darwin") {
    throw new Error(
      "Kubernetes publishes no server builds for macOS, but conda-forge does. " +
        'Install micromamba, for example with "brew install micromamba", and run this again.',
    );
  }
  const architecture = ARCHITECTURES[arch];
  if (platform !== "linux" || !architecture)
    throw new Error(`There are no builds for ${platform} on ${arch}.`);

  const bin = join(folder, "bin");
  await mkdir(bin, { recursive: true });
  output.write(`Downloading Kubernetes ${KUBERNETES_VERSION} and etcd ${ETCD_VERSION}\n`);
  for (const name of KUBERNETES) {
    const url = `${releases.kubernetes}/${KUBERNETES_VERSION}/bin/linux/${architecture}/${name}`;
    await download({ url, checksumUrl: `${url}.sha256` }, join(bin, name), output);
  }
  const release = `${releases.etcd}/${ETCD_VERSION}`;
  const etcd = `etcd-${ETCD_VERSION}-linux-${architecture}`;
  const archive = join(folder, "etcd.tar.gz");
  await download({ url: `${release}/${etcd}.tar.gz`, checksumUrl: `${release}/SHA256SUMS` }, archive, output);
  const unpack = ["-xzf", archive, "-C", bin, "--no-same-owner", "--strip-components=1", `${etcd}/etcd`];
  await promisify(execFile)("tar", unpack);
  await rm(archive);
}

async function install(folder: string, source: Source): Promise<void> {
  const { env, output } = source;
  const conda = findConda(env);
  if (conda) {
    output.write(`Installing ${PACKAGES.join(", ")} from conda-forge; this happens once\n`);
    try {
      return await installFromConda(conda, { folder, packages: PACKAGES, env });
    } catch (error) {
      if (source.platform !== "linux") throw error;
      output.write(`${messageOf(error).trimEnd()}\n`);
      await rm(folder, { recursive: true, force: true });
    }
  }
  await downloadReleases(folder, source);
}

/** Finds the control plane's programs, installing them into the cache if any is missing. */
export async function findBinaries(overrides: Partial<Source> = {}): Promise<Binaries> {
  const { env, platform, arch, stderr } = process;
  const source = { env, platform, arch, output: stderr, releases: OFFICIAL_RELEASES, ...overrides };
  if (source.platform === "win32") throw new Error("The sandbox needs Linux or macOS. On Windows, use WSL.");

  const cache = cacheFolder(source.env);
  const cached = join(cache, CACHE_ENTRY);
  const path = foldersOf(source.env.PATH);
  // A lone kubectl on PATH may be versions away from the cached API server.
  const hasServer = programsIn(path, "kube-apiserver").length > 0;
  const others = hasServer ? [...path, join(cached, "bin")] : [join(cached, "bin"), ...path];
  const folders = [...foldersOf(source.env.NODETIDE_TOOLS), ...others];
  const missing = (): string => NAMES.filter((name) => programsIn(folders, name).length === 0).join(", ");
  if (missing()) {
    const say = (line: string): unknown => source.output.write(`${line}\n`);
    await fillCache({ cache, entry: CACHE_ENTRY, say }, (folder) => install(folder, source)).catch(
      (error) => {
        const advice = "If you have these programs, name their folder in NODETIDE_TOOLS.";
        throw new Error(`The sandbox needs ${missing()}. ${messageOf(error)} ${advice}`, { cause: error });
      },
    );
  }
  if (missing()) throw new Error(`${cached} lacks ${missing()}. Delete it and run this again.`);
  return Object.fromEntries(NAMES.map((name) => [name, programsIn(folders, name)[0]])) as Binaries;
}
