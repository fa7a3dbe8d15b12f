import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { waitFor } from "../support/wait.ts";
import { script } from "./support/paths.ts";

test("the run has no link but loopback, and cannot write the host's files or cgroups", () => {
  const links = JSON.parse(execFileSync("ip", ["-json", "link", "show", "up"], { encoding: "utf8" }));
  expect(links.map(({ ifname }) => ifname)).toEqual(["lo"]);
  for (const path of [".", "/etc", "/tmp", "/var/lib", process.env.HOME, "/sys/fs/cgroup"]) {
    expect(() => accessSync(path, constants.W_OK), path).toThrow(/EROFS/);
  }
});

test("when its caller is killed, a run's processes and cgroups go", async () => {
  // A run within this one.
  const lines = process.env.NODETIDE_TEST_CGROUPS.split("\n").map((line) => `${line}/inner`);
  const cgroups = lines.map((line) => line.split(" ")[3]);
  const env = { PATH: process.env.PATH, KUBELET: "/bin/true", NODETIDE_TEST_CGROUPS: lines.join("\n") };
  const caller = spawn("sleep", ["600"], { stdio: ["ignore", "pipe", "ignore"] });
  const daemon = `echo 0 > ${cgroups[0]}/cgroup.procs; trap '' TERM; setsid sleep 600 & wait`;
  const run = spawn("bash", [script("isolate"), "sh", "-c", daemon], {
    env,
    stdio: [caller.stdout, "inherit", "inherit"],
  });
  const pids = await waitFor(() => {
    const found = readFileSync(`${cgroups[0]}/cgroup.procs`, "utf8").trim().split("\n");
    return found.length === 2 && found;
  });
  caller.kill("SIGKILL");
  await once(run, "exit");
  expect([...cgroups, ...pids.map((pid) => `/proc/${pid}`)].filter(existsSync)).toEqual([]);
});
