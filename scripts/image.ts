// Builds the container image: one layer with the bundled program, on a base that has Node.js.
// The bundle is plain JavaScript, so that layer serves every platform.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { messageOf } from "../src/runtime/errors.ts";
import { type Descriptor, type Files, type Layer, Layout } from "./oci.ts";

const DEFAULT_BASE = "gcr.io/distroless/nodejs24-debian13:nonroot";

interface Options {
  base: string;
  platforms: string;
  output?: string;
  push?: string;
}

const inRepository = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));
const { version, license } = JSON.parse(readFileSync(inRepository("package.json"), "utf8"));

const located = (image: string): string =>
  /^(oci:|oci-archive:|docker-archive:|docker-daemon:|docker:\/\/)/.test(image) ? image : `docker://${image}`;

function copy(from: string, to: string, ...flags: string[]): void {
  const args = ["copy", "--quiet", "--retry-times=3", ...flags, from, to];
  const { status, stderr, error } = spawnSync("skopeo", args, { encoding: "utf8" });
  if (error) throw new Error(`Could not run skopeo (${error.message}). Install it with apt, dnf or brew.`);
  if (status !== 0) throw new Error(`Could not copy ${from} to ${to}: ${stderr.trim()}`);
}

function programFiles(dist: string): Files {
  const build = [inRepository("scripts/build.mjs"), "--no-sandbox", `--outdir=${dist}`];
  execFileSync(process.execPath, build, { stdio: "inherit" });
  const sources = [
    ...["LICENSE", "package.json"].map((name) => [name, inRepository(name)]),
    ...readdirSync(dist, { recursive: true, encoding: "utf8" }).map((name) => [
      `dist/${name}`,
      join(dist, name),
    ]),
  ].filter(([, path]) => statSync(path).isFile());
  return Object.fromEntries(sources.map(([name, path]) => [`app/${name}`, { content: readFileSync(path) }]));
}

function imageFor(platform: string, base: string, program: Layer, layout: Layout): Descriptor {
  const architecture = platform.slice("linux/".length);
  const flags = ["--override-os=linux", `--override-arch=${architecture}`, "--remove-signatures"];
  copy(located(base), `oci:${layout.folder}:base`, ...flags, "--dest-oci-accept-uncompressed-layers");
  const { config: image, layers } = layout.takeLast();
  const found = `${image.os}/${image.architecture}`;
  if (found !== platform) {
    throw new Error(`${base} is for ${found}, not ${platform}. Change --base, or pass --platforms ${found}.`);
  }
  const [start = ""] = image.config.Entrypoint ?? [];
  image.config = {
    ...image.config,
    // A number, so that the kubelet can check runAsNonRoot.
    User: "65532:65532",
    WorkingDir: "/app",
    Entrypoint: [basename(start) === "node" ? start : "node", "/app/dist/nodetide.js"],
    Cmd: undefined,
    Labels: {
      "org.opencontainers.image.title": "nodetide",
      "org.opencontainers.image.version": version,
      "org.opencontainers.image.licenses": license,
    },
  };
  image.rootfs.diff_ids.push(program.diffId);
  image.history?.push({ created_by: `nodetide ${version}` });
  return layout.addImage(image, [...layers, program.descriptor]);
}

function check({ output, push, platforms }: Options): void {
  if (!output && !push) throw new Error("Say where the image goes, with --push or --output.");
  if (output && existsSync(output)) throw new Error(`--output ${output} exists. Name a new folder.`);
  if (!/^linux\/\w+(,linux\/\w+)*$/.test(platforms)) {
    throw new Error(`--platforms is "${platforms}". Write it as linux/amd64,linux/arm64.`);
  }
}

async function build({ base, platforms, output, push }: Options, scratch: string): Promise<string> {
  const layout = new Layout(join(scratch, "image"));
  const program = await layout.addLayer(programFiles(join(scratch, "dist")));
  const images = platforms.split(",").map((platform) => imageFor(platform, base, program, layout));
  const digest = layout.tag(version, images);
  const targets = [output && `oci:${resolve(output)}:${version}`, push && located(push)];
  for (const target of targets) {
    if (target) copy(`oci:${layout.folder}:${version}`, target, "--all", "--preserve-digests");
  }
  return digest;
}

const options = new Command("npm run image --")
  .description(
    "Builds the container image, and prints its digest. Needs skopeo, and uses its or Docker's login.",
  )
  .option("--push <IMAGE>", "push it, as REGISTRY/NAME:TAG")
  .option("--output <FOLDER>", "write it as an OCI layout, tagged with the version")
  .option(
    "--base <IMAGE>",
    "REGISTRY/NAME:TAG, oci:FOLDER or oci-archive:FILE, with node as its entrypoint or on its PATH",
    DEFAULT_BASE,
  )
  .option("--platforms <LIST>", "the base must have each of them", "linux/amd64,linux/arm64")
  .parse()
  .opts<Options>();

const scratch = mkdtempSync(join(tmpdir(), "nodetide-image-"));
try {
  check(options);
  console.log(await build(options, scratch));
} catch (error) {
  console.error(messageOf(error));
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
