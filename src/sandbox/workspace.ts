import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export const WORKSPACE_PREFIX = "nodetide-sandbox-";

// Reads "+ PID" and "- PID" until the pipe closes, which the kernel does however its owner ends.
const REAPER = `
trap '' HUP INT TERM
pids=' '
while read -r change pid; do
  case "$change$pids" in
    +*) pids="$pids$pid " ;;
    -*" $pid "*) pids="\${pids%% $pid *} \${pids#* $pid }" ;;
  esac
done
for pid in $pids; do kill -s KILL -- "-$pid"; done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
`;

// The child reports itself before it becomes the program, so there is no moment at which it could be missed.
const ENROL = 'echo "+ $$" >&3 && exec "$@" 3>&-';

export interface Launch {
  command: string;
  args: string[];
  /** The whole environment: nothing is inherited. */
  env: NodeJS.ProcessEnv;
  /** The workspace's folder by default. */
  cwd?: string;
}

/** A private temporary folder and the processes that use it. All go when it closes, or when this process dies. */
export class Workspace {
  readonly folder = mkdtempSync(join(tmpdir(), WORKSPACE_PREFIX));
  readonly logFolder = join(this.folder, "logs");
  readonly #children = new Set<ChildProcess>();
  readonly #reaper = spawn("/bin/sh", ["-c", REAPER, "nodetide-reaper", this.folder], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  readonly #reaped = once(this.#reaper, "exit");
  #closed = false;

  constructor() {
    mkdirSync(this.logFolder);
    this.#reaper.stdin.on("error", () => {});
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Returns the file's full path. */
  write(name: string, content: string, mode = 0o600): string {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode });
    return path;
  }

  /** `output` is an open file for both streams, or pipes for all three. */
  spawn({ command, args, env, cwd = this.folder }: Launch, output: number | "pipe"): ChildProcess {
    if (this.#closed) throw new Error(`Cannot start ${command}: the sandbox has been closed.`);
    const child = spawn("/bin/sh", ["-c", ENROL, "sh", command, ...args], {
      env,
      cwd,
      // Its own process group: Ctrl-C reaches only the owner, and its own children die with it.
      detached: true,
      stdio: [output === "pipe" ? "pipe" : "ignore", output, output, this.#reaper.stdin],
    });
    if (child.pid !== undefined) this.#children.add(child);
    child.once("exit", () => {
      this.#children.delete(child);
      if (!this.#closed) this.#reaper.stdin.write(`- ${child.pid}\n`);
    });
    return child;
  }

  async close(): Promise<void> {
    this.#closed = true;
    const exits = [...this.#children].map((child) => once(child, "exit"));
    this.#reaper.stdin.end();
    await this.#reaped;
    for (const child of this.#children) child.kill("SIGKILL");
    await Promise.all(exits);
  }
}
