import { execFileSync } from "node:child_process";

/** Every live process. One that has ended, and only waits for its parent to notice, is left out. */
function processes() {
  return execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/ +/))
    .filter(([, , state]) => !state.startsWith("Z"))
    .map(([pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
}

export const isRunning = (pid: number) => processes().some((one) => one.pid === pid);

export const childrenOf = (pid: number) =>
  processes().flatMap((one) => (one.parent === pid ? [one.pid] : []));
