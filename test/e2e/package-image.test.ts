// test/nodes/ runs the image. These need no root.
import { execFile, execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, test } from "vitest";
import { Layout } from "../../scripts/oci.ts";
import { COMMANDS } from "../../src/cli/commands.ts";
import { outsideTool } from "../support/tools.ts";

const root = mkdtempSync(join(tmpdir(), "nodetide-test-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));
beforeEach(async (context) => void (await outsideTool("skopeo", context)));

const read = (path) => readFileSync(path, "utf8");
const base = new Layout(join(root, "base"));
const { descriptor, diffId } = await base.addLayer({ "etc/base": { content: Buffer.from("base") } });
const baseFor = (architecture, config) =>
  base.addImage({ os: "linux", architecture, config, rootfs: { type: "layers", diff_ids: [diffId] } }, [
    descriptor,
  ]);
base.tag("latest", [
  baseFor("amd64", { Entrypoint: ["/nodejs/bin/node"], Env: ["SSL_CERT_FILE=/certs"] }),
  baseFor("arm64", { Entrypoint: ["docker-entrypoint.sh"], Cmd: ["node"], User: "root" }),
]);

async function build(name, ...args) {
  const options = [`--base=oci:${base.folder}`, `--output=${join(root, name)}`, ...args];
  return (await promisify(execFile)(process.execPath, ["--import=tsx", "scripts/image.ts", ...options]))
    .stdout;
}

let building;
const built = () => {
  building ??= build("image");
  return building;
};

const inspect = (architecture, ...args) =>
  JSON.parse(
    execFileSync("skopeo", [
      "inspect",
      "--override-os=linux",
      `--override-arch=${architecture}`,
      ...args,
      `oci:${root}/image`,
    ]),
  );

test("each platform's image starts nodetide with its base's Node.js, and not as root", async () => {
  await built();
  const [amd64, arm64] = ["amd64", "arm64"].map((architecture) => inspect(architecture, "--config"));
  expect([amd64.architecture, arm64.architecture]).toEqual(["amd64", "arm64"]);
  expect(amd64.config).toMatchObject({
    User: "65532:65532",
    Entrypoint: ["/nodejs/bin/node", "/app/dist/nodetide.js"],
    Env: ["SSL_CERT_FILE=/certs"],
  });
  expect(arm64.config).toMatchObject({ User: "65532:65532", Entrypoint: ["node", "/app/dist/nodetide.js"] });
  expect(arm64.config.Cmd).toBeUndefined();
});

test("its files are small, run every command but the sandbox, and load nothing that Node.js warns of", async () => {
  await built();
  const { Layers } = inspect("amd64");
  expect(Layers[0]).toBe(descriptor.digest);
  execFileSync("tar", ["-C", root, "-xzf", join(root, "image/blobs", ...Layers[1].split(":"))]);
  const cwd = join(root, "app");
  const run = (...args) =>
    spawnSync(process.execPath, ["dist/nodetide.js", ...args], { cwd, env: {}, encoding: "utf8" });
  for (const name of Object.keys(COMMANDS).filter((name) => name !== "sandbox")) {
    expect(run(name, "--help")).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(`nodetide ${name}`),
    });
  }
  expect(run("sandbox", "up")).toMatchObject({ status: 2, stderr: expect.stringContaining("no sandbox") });

  const files = readdirSync(cwd, { recursive: true })
    .map((name) => join(cwd, name))
    .filter((path) => statSync(path).isFile());
  const unwanted = /--endpoint-reconciler-type|require\("(node:)?(punycode|sys|_stream_\w+)"\)/;
  expect(files.filter((path) => unwanted.test(read(path)))).toEqual([]);
  expect(files.reduce((bytes, path) => bytes + statSync(path).size, 0)).toBeLessThan(12 * 2 ** 20);
  expect(read(join(cwd, "dist/THIRD-PARTY-LICENSES.txt"))).toMatch(/==== commander .*\n\n.*MIT/);
});

test("the same base, as an archive, gives the same digest", async () => {
  execFileSync("tar", ["-C", base.folder, "-cf", join(root, "base.tar"), "."]);
  expect(await built()).toMatch(/^sha256:\w{64}\n$/);
  expect(await build("again", `--base=oci-archive:${root}/base.tar`)).toBe(await built());
});

test.each([
  ["--platforms=linux/s390x", /architecture "?s390x/],
  ["--platforms=arm64", /--platforms is "arm64"/],
  [`--output=${base.folder}`, /exists. Name a new folder/],
])("%s is refused, and nothing is written", async (option, message) => {
  await expect(build("refused", option)).rejects.toMatchObject({
    code: 1,
    stderr: expect.stringMatching(message),
  });
  expect(existsSync(join(root, "refused"))).toBe(false);
});
