import { messageOf } from "../../../runtime/errors.ts";
import { MINUTE } from "../../../runtime/time.ts";
import type { CloudAccess } from "../../access.ts";
import { awsErrorOf, isDenied } from "./errors.ts";

const RETRY_MS = MINUTE;

/** Answers that many groups, or many reconciles, can share. A key starts with the IAM action that it stands for. */
export class ReadCache {
  /** The actions of optional reads that IAM denied. */
  readonly denied = new Set<string>();
  readonly #access: CloudAccess;
  readonly #known = new Map<string, { answer: Promise<unknown>; until: number }>();
  readonly #lastAnswers = new Map<string, unknown>();

  constructor(access: CloudAccess) {
    this.#access = access;
  }

  /** A failure is not kept. */
  get<T>(key: string, freshMs: number, read: () => Promise<T>): Promise<T> {
    const now = this.#access.clock.now();
    const known = this.#known.get(key);
    if (known && now < known.until) return known.answer as Promise<T>;
    for (const [old, { until }] of this.#known) if (until <= now) this.#known.delete(old);
    const answer = read();
    this.#known.set(key, { answer, until: now + freshMs });
    answer.catch(() => this.#known.delete(key));
    return answer;
  }

  /** For a read that is optional. Where it fails, the last answer stands, or there is none. */
  optional<T>(key: string, freshMs: number, read: () => Promise<T>): Promise<T | undefined> {
    return this.get(`${key} or its failure`, Math.min(freshMs, RETRY_MS), async () => {
      try {
        this.#lastAnswers.set(key, await this.get(key, freshMs, read));
      } catch (error) {
        const { action } = awsErrorOf(error) ?? {};
        if (action && isDenied(error) && !this.denied.has(action)) {
          this.denied.add(action);
          this.#access.log.warn(`${messageOf(error)} Until then, nodetide does without it.`);
        } else this.#access.log.debug({ error }, "Doing without an optional read");
      }
      return this.#lastAnswers.get(key) as T | undefined;
    });
  }

  forget(prefix: string): void {
    for (const key of this.#known.keys()) if (key.startsWith(prefix)) this.#known.delete(key);
  }
}
