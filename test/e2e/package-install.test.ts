import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { CALLER_ENV } from "../support/environment.ts";

const root = mkdtempSync(join(tmpdir(), "nodetide-test-"));
afterAll(() => rmSync(root, { recursive: true, force: true }));

const FOR_DOWNLOADS =
  /^(https?_proxy|no_proxy|npm_config_(registry|userconfig|cache|cafile)|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/i;

// As in a user's shell: nothing of the npm script or git hook that runs the tests, nor the checkout's programs.
const env = {
  ...process.env,
  ...Object.fromEntries(Object.entries(CALLER_ENV).filter(([name]) => FOR_DOWNLOADS.test(name))),
  NODE_ENV: undefined,
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
  npm_config_prefer_offline: "true",
};
const run = async (command, args, options = {}) =>
  (await promisify(execFile)(command, args, { cwd: root, env, ...options })).stdout;

const repository = join(root, "repository");
beforeAll(async () => {
  const files = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: process.cwd(),
  });
  for (const file of files.split("\0").filter(existsSync)) cpSync(file, join(repository, file));
  const git = (...args) =>
    run("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd: repository });
  await git("init");
  await git("add", "--all");
  await git("commit", "--no-gpg-sign", "--no-verify", "--message=The working tree");
});

async function install(name, source) {
  await run("npm", ["install", "--global", `--prefix=${join(root, name)}`, source]);
  return join(root, name, "bin/nodetide");
}

test.concurrent("an install from a git URL runs the tour", { timeout: 600_000 }, async ({ signal }) => {
  const nodetide = await install("from-git", `git+file://${repository}`);
  const told = await run(nodetide, ["sandbox", "tour", "--chapters", "labels"], { signal });
  expect(told.match(/^\d+\. /gm)).toHaveLength(1);
  expect(told).toContain("That was the tour");
});

test.concurrent("a fresh clone packs a tarball whose install runs the whole tour", {
  timeout: 900_000,
}, async ({ signal }) => {
  await run("npm", ["pack", `--pack-destination=${root}`], { cwd: repository });
  const nodetide = await install(
    "from-tarball",
    join(
      root,
      readdirSync(root).find((name) => name.endsWith(".tgz")),
    ),
  );
  const installed = readdirSync(join(root, "from-tarball/lib/node_modules/nodetide"));
  expect(installed).toEqual(expect.arrayContaining(["LICENSE", "charts", "dist", "docs"]));
  expect(installed).not.toContain("node_modules");

  const told = await run(nodetide, ["sandbox", "tour"], { signal });
  expect(told).toMatch(/nodetide.io\/instance-id=i-\w+ and nodetide.io\/lifecycle=spot/);
  expect(told).toContain("AWS terminated the empty machine");
  expect(told).toContain("of the notice to spare");
  expect(told).toContain("team=payments again");
  expect(told).toContain("That was the tour");
});
