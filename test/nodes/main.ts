// npm run test:nodes: checks what the tests need, and runs them in namespaces that end with this process.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../src/runtime/errors.ts";
import { foldersOf, programsIn } from "../../src/sandbox/tools/search.ts";
import { outsideTool } from "../support/tools.ts";
import { lackingControllers, removeAbandonedCgroups, runCgroups } from "./support/cgroups.ts";
import { CNI_FOLDER, script } from "./support/paths.ts";

/** By the Debian package that has it. */
const PROGRAMS = {
  bash: ["bash"],
  busybox: ["busybox"],
  containerd: ["containerd", "containerd-shim-runc-v2", "ctr"],
  iproute2: ["ip"],
  mount: ["mount", "umount"],
  runc: ["runc"],
  skopeo: ["skopeo"],
  "util-linux": ["findmnt", "unshare"],
};
const CAP_NET_ADMIN = 1n << 12n;
const CAP_SYS_ADMIN = 1n << 21n;

const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;

function lacks(): string[] {
  if (process.platform !== "linux") return ["Linux"];
  const found = [];
  const capabilities = BigInt(`0x${/CapEff:\s*(\w+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]}`);
  if (process.getuid() !== 0 || !(capabilities & CAP_NET_ADMIN && capabilities & CAP_SYS_ADMIN)) {
    found.push("root, with CAP_SYS_ADMIN and CAP_NET_ADMIN");
  }
  const packages = Object.entries(PROGRAMS)
    .filter(([, names]) => names.some((name) => programsIn(foldersOf(PATH), name).length === 0))
    .map(([name]) => name);
  if (!existsSync(join(CNI_FOLDER, "bridge"))) packages.push("containernetworking-plugins");
  if (packages.length > 0) found.push(`the Debian packages ${packages.join(" ")}`);
  const controllers = lackingControllers();
  if (controllers.length > 0) found.push(`writable cgroups with the controllers ${controllers.join(", ")}`);
  return found;
}

function refuse(needs: string[]): never {
  console.error(["The tests on real kubelets did not run. They need:", ...needs].join("\n- "));
  process.exit(1);
}

const needs = lacks();
if (needs.length > 0) refuse(needs);
// Nothing can be installed from inside.
const [kubelet] = await Promise.all([
  outsideTool("kubelet"),
  outsideTool("helm"),
  outsideTool("kubectl"),
]).catch((error) => refuse([messageOf(error)]));

removeAbandonedCgroups();
const vitest = [
  "node_modules/vitest/vitest.mjs",
  "run",
  "--config=test/nodes/vitest.config.mjs",
  "--configLoader=native",
];
const run = spawn("bash", [script("isolate"), process.execPath, ...vitest, ...process.argv.slice(2)], {
  env: {
    PATH,
    HOME: process.env.HOME,
    ...Object.fromEntries(
      Object.entries(process.env).filter(([name]) =>
        /^(CI|NO_COLOR|NODETIDE_(TOOLS|CACHE)|XDG_CACHE_HOME)$/.test(name),
      ),
    ),
    KUBELET: kubelet,
    NODETIDE_TEST_CGROUPS: runCgroups(),
  },
  // Out of reach of Ctrl-C, so that it lives to clean up. It starts to when this pipe closes.
  detached: true,
  stdio: ["pipe", "inherit", "inherit"],
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => run.stdin.destroy());
const [code] = await once(run, "exit");
process.exit(code ?? 1);
