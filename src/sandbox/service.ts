import type { ChildProcess } from "node:child_process";
import { appendFileSync, closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../runtime/errors.ts";
import { backoffMs, SECOND } from "../runtime/time.ts";
import type { Launch, Workspace } from "./workspace.ts";

/** An exit code, or the signal that ended the process. */
export type Exit = number | NodeJS.Signals;

interface ServiceOptions {
  /** Names the log file. */
  name: string;
  /** Asked anew at each start. */
  launch(): Launch | Promise<Launch>;
  /** Starts it again whenever it ends without `kill`, as a kubelet would. */
  keepAlive?: boolean;
}

const STABLE_AFTER_MS = 10 * SECOND;

/** A long-running program whose output goes to a log file. */
export class Service {
  readonly name: string;
  readonly logFile: string;
  /** Settles when the latest process has ended. */
  exited: Promise<Exit> = Promise.resolve(0);
  readonly #workspace: Workspace;
  readonly #options: ServiceOptions;
  #child: ChildProcess | undefined;
  /** Rises at each start and kill, which voids a start that is still under way. */
  #turn = 0;
  #failures = 0;

  constructor(workspace: Workspace, options: ServiceOptions) {
    this.name = options.name;
    this.logFile = join(workspace.logFolder, `${options.name}.log`);
    this.#workspace = workspace;
    this.#options = options;
    appendFileSync(this.logFile, "");
  }

  /** Undefined while no process runs. */
  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** All that it has written, over every restart. */
  logs(): string {
    return readFileSync(this.logFile, "utf8");
  }

  tail(lines = 15): string {
    return this.logs().trimEnd().split("\n").slice(-lines).join("\n");
  }

  async start(): Promise<this> {
    const turn = ++this.#turn;
    try {
      const launch = await this.#options.launch();
      if (this.#child) await this.exited;
      if (turn === this.#turn) this.#spawn(launch, turn);
    } catch (error) {
      if (!this.#options.keepAlive) throw error;
      this.#startLater(turn, `could not start: ${messageOf(error)}`);
    }
    return this;
  }

  /** Ends the process for good, and waits for that. */
  kill(signal: NodeJS.Signals = "SIGKILL"): Promise<Exit> {
    this.#turn++;
    this.signal(signal);
    return this.exited;
  }

  /** For SIGSTOP and SIGCONT, or to crash a service that is kept alive. */
  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  async restart(signal?: NodeJS.Signals): Promise<this> {
    await this.kill(signal);
    return this.start();
  }

  #spawn(launch: Launch, turn: number): void {
    const log = openSync(this.logFile, "a");
    try {
      this.#child = this.#workspace.spawn(launch, log);
    } finally {
      closeSync(log);
    }
    const child = this.#child;
    const startedAt = Date.now();
    this.exited = new Promise<Exit>((resolve) => {
      child.once("exit", (code, signal) => resolve(signal ?? code ?? 1)).once("error", () => resolve(127));
    }).then((exit) => {
      this.#child = undefined;
      if (Date.now() - startedAt > STABLE_AFTER_MS) this.#failures = 0;
      if (this.#options.keepAlive) this.#startLater(turn, `ended with ${exit}`);
      return exit;
    });
  }

  #startLater(turn: number, why: string): void {
    const wanted = (): boolean => turn === this.#turn && !this.#workspace.closed;
    if (!wanted()) return;
    appendFileSync(this.logFile, `sandbox: ${this.name} ${why}; starting it again\n`);
    setTimeout(() => wanted() && this.start(), backoffMs(this.#failures++, 250, 10 * SECOND)).unref();
  }
}
