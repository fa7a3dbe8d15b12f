import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { generatedFiles } from "../../scripts/generated.ts";
import { outsideTool } from "../support/tools.ts";

const read = (path) => readFileSync(path, "utf8");

test("the generated files are current", async () => {
  for (const [path, content] of Object.entries(await generatedFiles())) {
    expect(read(path), `${path} is stale: run "npm run generate"`).toBe(content);
  }
});

test("the workflows pass actionlint, and every shell script passes shellcheck", async (context) => {
  const shellcheck = await outsideTool("shellcheck", context);
  const workflows = readdirSync(".github/workflows").map((name) => `.github/workflows/${name}`);
  const check = (command, ...args) => spawnSync(command, args, { encoding: "utf8" });
  const clean = { status: 0, stdout: "", stderr: "" };
  expect(
    check(await outsideTool("actionlint", context), "-shellcheck", shellcheck, ...workflows),
  ).toMatchObject(clean);
  const scripts = [".ci/run", "test/nodes/support/isolate.sh", "test/nodes/support/boot.sh"];
  expect(check(shellcheck, ...scripts)).toMatchObject(clean);
});
