// The npm scripts. Each first installs and builds what it needs, so a fresh clone needs only Node.js.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const [task, ...args] = process.argv.slice(2);

function step(title, command, ...commandArgs) {
  console.error(`> ${title}`);
  const { status, error } = spawnSync(command, commandArgs, { stdio: "inherit" });
  if (error) console.error(`Could not run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

const node = (title, ...nodeArgs) => step(title, process.execPath, ...nodeArgs);
const build = () => node("Building", "scripts/build.mjs");
const typescript = (title, file) => node(title, "--import", "tsx", file, ...args);

/**
 * During `npm install --global GIT_URL`, npm replaces the folder that it is about to fill with a link to its
 * temporary clone, and then deletes the clone. Putting the folder back makes the install work.
 */
function undoLinkToTemporaryClone() {
  const folder = join(process.env.npm_config_global_prefix ?? "", "lib/node_modules/nodetide");
  const isTemporary = /_cacache\/tmp\/git-clone[^/]*$/.test(process.cwd());
  if (!isTemporary || !existsSync(folder) || realpathSync(folder) !== process.cwd()) return;
  unlinkSync(folder);
  mkdirSync(folder);
}

const tasks = {
  build,
  prepare() {
    build();
    undoLinkToTemporaryClone();
  },
  start() {
    build();
    node("Starting the tour", "dist/nodetide.js", "sandbox", "tour", ...args);
  },
  test() {
    step("Linting", "node_modules/.bin/biome", "ci", "--error-on-warnings");
    step("Checking types", "node_modules/.bin/tsc");
    step("Testing", "node_modules/.bin/vitest", "run", ...args);
  },
  "test:nodes": () => typescript("Testing on real kubelets", "test/nodes/main.ts"),
  image: () => typescript("Building the image", "scripts/image.ts"),
  bench() {
    build();
    typescript("Measuring", "bench/main.ts");
  },
  soak() {
    build();
    typescript("Running histories", "test/soak/main.ts");
  },
  generate: () => typescript("Generating the CRD and references", "scripts/generate.ts"),
};

function packagesAreCurrent() {
  const read = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).packages : {});
  const installed = read("node_modules/.package-lock.json");
  return Object.entries(read("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}

if (!packagesAreCurrent()) {
  // An install from a git URL hands its own settings down, and with --global it installs nothing here.
  const here = ["--global=false", "--location=project", "--dry-run=false"];
  step(
    "Installing packages",
    "npm",
    "ci",
    "--ignore-scripts",
    "--include=dev",
    "--no-audit",
    "--no-fund",
    ...here,
  );
}
tasks[task]();
