import { execFileSync, spawnSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { generatedFiles } from "../../scripts/generated.ts";
import { COMMANDS } from "../../src/cli/commands.ts";
import { outsideTool } from "../support/tools.ts";

const read = (path) => readFileSync(path, "utf8");

test("the generated files are current", async () => {
  for (const [path, content] of Object.entries(await generatedFiles())) {
    expect(read(path), `${path} is stale: run "npm run generate"`).toBe(content);
  }
});

test("the workflows pass actionlint, and their scripts and .ci/run pass shellcheck", async (context) => {
  const shellcheck = await outsideTool("shellcheck", context);
  const workflows = readdirSync(".github/workflows").map((name) => `.github/workflows/${name}`);
  const check = (command, ...args) => spawnSync(command, args, { encoding: "utf8" });
  const clean = { status: 0, stdout: "", stderr: "" };
  expect(
    check(await outsideTool("actionlint", context), "-shellcheck", shellcheck, ...workflows),
  ).toMatchObject(clean);
  expect(check(shellcheck, ".ci/run")).toMatchObject(clean);
});

// Needs no Docker engine: it follows the Dockerfile's instructions with a folder for each stage.
describe("the image's files", () => {
  const root = mkdtempSync(join(tmpdir(), "nodetide-test-"));
  afterAll(() => rmSync(root, { recursive: true, force: true }));
  let stage;

  const instructions = {
    FROM(words) {
      stage = { folder: join(root, words.at(-2) === "AS" ? words.at(-1) : "image") };
    },
    WORKDIR([path]) {
      stage.cwd = join(stage.folder, path);
      mkdirSync(stage.cwd, { recursive: true });
    },
    COPY(words) {
      const from = words[0].startsWith("--from=") && words.shift().slice("--from=".length);
      const target = words.pop();
      for (const source of words) {
        if (!from) expect(read(".dockerignore").split("\n")).toContain(`!${source}`);
        const to = join(stage.cwd, target, target.endsWith("/") ? basename(source) : "");
        cpSync(from ? join(root, from, source) : source, to, { recursive: true });
      }
    },
    RUN([command, ...args]) {
      // The checkout's packages are those of the same lock file.
      if (command === "npm" && args[0] === "ci")
        symlinkSync(resolve("node_modules"), join(stage.cwd, "node_modules"));
      else execFileSync(command, args, { cwd: stage.cwd });
    },
    USER([user]) {
      stage.user = user;
    },
    ENTRYPOINT(words) {
      stage.program = join(stage.folder, JSON.parse(words.join(" "))[1]);
    },
  };

  beforeAll(() => {
    for (const line of read("Dockerfile").match(/^[^#\n].*/gm)) {
      const [instruction, ...words] = line.split(" ");
      instructions[instruction](words);
    }
    rmSync(join(root, "build"), { recursive: true });
  });

  const run = (...args) =>
    spawnSync(process.execPath, [stage.program, ...args], { cwd: stage.cwd, env: {}, encoding: "utf8" });

  test.each(Object.keys(COMMANDS).filter((name) => name !== "sandbox"))("run %s", (name) => {
    expect(run(name, "--help")).toMatchObject({
      status: 0,
      stdout: expect.stringContaining(`nodetide ${name}`),
    });
  });

  test("load no module that Node.js warns of", () => {
    const chunks = join(stage.cwd, "dist/chunks");
    const deprecated = /require\("(node:)?(punycode|sys|_stream_\w+)"\)/;
    expect(readdirSync(chunks).filter((name) => deprecated.test(read(join(chunks, name))))).toEqual([]);
  });

  test("are small, are not run as root, and hold no sandbox", () => {
    const files = readdirSync(stage.folder, { recursive: true })
      .map((name) => join(stage.folder, name))
      .filter((path) => statSync(path).isFile());
    expect(stage.user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
    expect(files.reduce((bytes, path) => bytes + statSync(path).size, 0)).toBeLessThan(12 * 2 ** 20);
    expect(files.filter((path) => read(path).includes("--endpoint-reconciler-type"))).toEqual([]);
    expect(run("sandbox", "up")).toMatchObject({ status: 2, stderr: expect.stringContaining("no sandbox") });
    expect(read(join(stage.cwd, "dist/THIRD-PARTY-LICENSES.txt"))).toMatch(/==== commander .*\n\n.*MIT/);
  });
});
