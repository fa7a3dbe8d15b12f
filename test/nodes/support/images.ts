// The images that every machine has, made from the host's own programs: no registry is in reach.
import { execFile, spawnSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { Layout } from "../../../scripts/oci.ts";
import { foldersOf, programsIn } from "../../../src/sandbox/tools/search.ts";

/** An OCI layout for each image, under the image's name. */
export const IMAGES = join(tmpdir(), "images");
export const BUSYBOX = "busybox:local";
/** The name that the chart has by default. */
export const NODETIDE = `nodetide:${JSON.parse(readFileSync("package.json", "utf8")).version}`;
export const NODE = "/nodejs/bin/node";
export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** An image of one program, at each of `paths`, and the libraries that it loads. */
async function writeImage(folder: string, program: string, paths: string[], entrypoint: string[]) {
  const libraries =
    spawnSync("ldd", [program], { encoding: "utf8" })
      .stdout.match(/\/\S+/g)
      ?.map((path) => resolve(path)) ?? [];
  const sources = [...paths.map((path) => [path, program]), ...libraries.map((path) => [path, path])];
  const files = sources.map(([to, from]) => [to.slice(1), { content: readFileSync(from), executable: true }]);
  const layout = new Layout(folder);
  const { descriptor, diffId } = await layout.addLayer(Object.fromEntries(files), { gzip: false });
  // The program may have found them by its own place, which has changed.
  const folders = [...new Set(libraries.map((path) => dirname(path)))];
  const config = { Entrypoint: entrypoint, Env: ["PATH=/bin", `LD_LIBRARY_PATH=${folders.join(":")}`] };
  const rootfs = { type: "layers" as const, diff_ids: [diffId] };
  layout.tag("local", [
    layout.addImage({ os: "linux", architecture: ARCHITECTURE, config, rootfs }, [descriptor]),
  ]);
}

export async function buildBusybox() {
  const [busybox] = programsIn(foldersOf(process.env.PATH), "busybox");
  const folder = join(IMAGES, "busybox");
  if (!existsSync(folder))
    await writeImage(folder, busybox, ["/bin/sh", "/bin/sleep", "/bin/dd"], ["sleep", "86400"]);
}

/** As a release builds it, on a base that is laid out like the default one. */
export async function buildNodetide() {
  const base = join(tmpdir(), "base");
  await writeImage(base, process.execPath, [NODE], [NODE]);
  const options = [`--base=oci:${base}`, `--platforms=linux/${ARCHITECTURE}`, `--output=${IMAGES}/nodetide`];
  await promisify(execFile)(process.execPath, ["--import=tsx", "scripts/image.ts", ...options]);
  rmSync(base, { recursive: true });
}
