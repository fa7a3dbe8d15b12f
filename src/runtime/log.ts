import { type Logger, pino } from "pino";
import { messageOf } from "./errors.ts";

/** Pass a failure as `{ error }`: only its message is logged, as an SDK error can carry a signed request. */
export type Log = Pick<Logger, "debug" | "info" | "warn" | "error"> & {
  child(fields: Record<string, unknown>): Log;
};

type LogLevel = "debug" | "info" | "warn" | "error" | "silent";

const SHORT_LEVELS: Record<string, string> = { debug: "DBG", info: "INF", warn: "WRN", error: "ERR" };

/** The termination handler's text form, which log pipelines already parse. */
function writeText(line: string): void {
  const { level, time, message = "", ...fields } = JSON.parse(line);
  const pairs = Object.entries(fields).map(
    ([key, value]) => ` ${key}=${/^[\w./:@-]+$/.test(String(value)) ? value : JSON.stringify(value)}`,
  );
  const stamp = time.slice(0, 19).replace("T", " ").replaceAll("-", "/");
  const oneLine = message.replace(/\p{Cc}+/gu, " ");
  const stream = level === "warn" || level === "error" ? process.stderr : process.stdout;
  stream.write(`${stamp} ${SHORT_LEVELS[level]} ${oneLine}${pairs.join("")}\n`);
}

export function createLog({ level, json }: { level: LogLevel; json: boolean }): Log {
  return pino(
    {
      level,
      base: null,
      messageKey: "message",
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      serializers: { error: messageOf },
    },
    json ? process.stderr : { write: writeText },
  );
}

/** Logs each message once. A dry run changes nothing, so it comes to the same decisions over and over. */
export function withoutRepeats(log: Log, logged = new Set<string>(), scope = ""): Log {
  const once =
    (level: "info" | "warn") =>
    (...args: Parameters<Log["info"]>): void => {
      const key = scope + JSON.stringify(args);
      if (logged.has(key)) return;
      if (logged.size >= 10_000) logged.clear();
      // A failure can end and come back, and is logged each time.
      if (!Object.hasOwn(Object(args[0]), "error")) logged.add(key);
      log[level](...args);
    };
  return {
    debug: log.debug.bind(log),
    info: once("info") as Log["info"],
    warn: once("warn") as Log["warn"],
    error: log.error.bind(log),
    child: (fields) => withoutRepeats(log.child(fields), logged, scope + JSON.stringify(fields)),
  };
}

export const silentLog: Log = createLog({ level: "silent", json: true });

/** Logs a lasting failure once, and its end once. */
export class Outage {
  readonly #log: Log;
  readonly #what: string;
  readonly #seen = new Set<string>();

  /** `what` is the subject of both lines: "Watching pods". */
  constructor(log: Log, what: string) {
    this.#log = log;
    this.#what = what;
  }

  get ongoing(): boolean {
    return this.#seen.size > 0;
  }

  failed(error: unknown): void {
    // Ports, times and request ids differ between tries of the same failure.
    const kind = messageOf(error).replace(/[0-9a-f-]{8,}|\d{4,}/g, "");
    if (this.#seen.has(kind) || this.#seen.size >= 10) return;
    this.#seen.add(kind);
    this.#log.warn({ error }, `${this.#what} failed; retrying`);
  }

  succeeded(): void {
    if (this.ongoing) this.#log.info(`${this.#what} works again`);
    this.#seen.clear();
  }
}
