import type { CloudName } from "../api/node-group.ts";
import type { Log } from "../runtime/log.ts";
import { type Clock, systemClock } from "../runtime/time.ts";

export interface CloudCallReport {
  cloud: CloudName;
  /** The IAM action or permission. */
  action: string;
  ms: number;
  /** The cloud's error code, where the call failed. */
  error?: string;
}

/** What every cloud client needs, and the checks on its writes. */
export interface CloudAccess {
  log: Log;
  clock: Clock;
  /** Writes are logged and not sent. */
  dryRun: boolean;
  /** Called just before each write is sent. Throws `NotLeaderError` to refuse it. */
  guard(): void;
  observe(call: CloudCallReport): void;
}

/** The write was not sent. */
export class NotLeaderError extends Error {
  constructor() {
    super("This replica is not the leader, so it sends no change");
  }
}

/** For a command that a person runs, where there is no leader and nobody counts calls. */
export const directAccess = (log: Log, dryRun = false): CloudAccess => ({
  log,
  clock: systemClock,
  dryRun,
  guard() {},
  observe() {},
});
