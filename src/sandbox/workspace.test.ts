import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { isRunning } from "../../test/support/processes.ts";
import { waitFor } from "../../test/support/wait.ts";
import { Service } from "./service.ts";
import { Workspace } from "./workspace.ts";

function serviceOf(script, keepAlive = false) {
  const workspace = new Workspace();
  onTestFinished(() => workspace.close());
  const launch = () => ({ command: "/bin/sh", args: ["-c", script], env: { PATH: process.env.PATH } });
  return { workspace, service: new Service(workspace, { name: "script", launch, keepAlive }) };
}

test("closing ends a process that ignores SIGTERM, and its children, and removes the folder", async () => {
  const { workspace, service } = serviceOf("trap '' TERM; sleep 600 & echo $!; wait");
  const { pid } = await service.start();
  const child = await waitFor(() => Number(service.logs()) || false);
  await workspace.close();
  expect(isRunning(pid)).toBe(false);
  expect(existsSync(workspace.folder)).toBe(false);
  await waitFor(() => !isRunning(child));
});

test("nothing is left when the owner is killed just as it starts a process", async () => {
  const script = `
    import { writeSync } from "node:fs";
    import { Workspace } from ${JSON.stringify(new URL("workspace.ts", import.meta.url))};
    const workspace = new Workspace();
    const { pid } = workspace.spawn({ command: "/bin/sleep", args: ["600"], env: {} }, "pipe");
    writeSync(1, JSON.stringify({ pid, folder: workspace.folder }));
    process.kill(process.pid, "SIGKILL");`;
  const { stdout, signal } = spawnSync(process.execPath, [
    "--import",
    "tsx",
    "--input-type=module",
    "-e",
    script,
  ]);
  const { pid, folder } = JSON.parse(stdout);
  expect(signal).toBe("SIGKILL");
  await waitFor(() => !isRunning(pid) && !existsSync(folder));
});

test("a service that is kept alive returns after a crash, but not after kill", async () => {
  const { service } = serviceOf("echo up; exec sleep 600", true);
  const { pid: first } = await service.start();
  await waitFor(() => service.logs() === "up\n");
  service.signal("SIGKILL");
  await waitFor(() => service.pid !== undefined && service.pid !== first);
  expect(await service.kill("SIGTERM")).toBe("SIGTERM");
  expect(service.logs().match(/starting it again/g)).toHaveLength(1);
});

test("a service that is killed while it is being started does not start", async () => {
  const { service } = serviceOf("exec sleep 600");
  await Promise.all([service.start(), service.kill()]);
  expect(service.pid).toBeUndefined();
});
