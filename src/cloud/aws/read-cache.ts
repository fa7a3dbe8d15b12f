import { messageOf } from "../../runtime/errors.ts";
import { MINUTE } from "../../runtime/time.ts";
import type { CloudAccess } from "../access.ts";
import { awsErrorOf, isDenied, isThrottle } from "./errors.ts";

/** Answers that many groups, or many passes, can share. A key starts with the IAM action that it stands for. */
export class ReadCache {
  /** The actions of optional reads that IAM denied. */
  readonly denied = new Set<string>();
  readonly #access: CloudAccess;
  readonly #known = new Map<string, { answer: Promise<unknown>; until: number }>();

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

  /** For a read that only sharpens what we know. Undefined where AWS refuses it, which is asked again later. */
  optional<T>(key: string, freshMs: number, read: () => Promise<T>): Promise<T | undefined> {
    return this.get(`${key} or its refusal`, Math.min(freshMs, 5 * MINUTE), async () => {
      try {
        return await this.get(key, freshMs, read);
      } catch (error) {
        const { action = "", status = 500, cause } = awsErrorOf(error) ?? {};
        if (!action.startsWith("ec2:") || status >= 500 || isThrottle(cause)) throw error;
        if (isDenied(error) && !this.denied.has(action)) {
          this.denied.add(action);
          this.#access.log.warn(`${messageOf(error)} Until then, nodetide does without it.`);
        }
        return undefined;
      }
    });
  }

  forget(prefix: string): void {
    for (const key of this.#known.keys()) if (key.startsWith(prefix)) this.#known.delete(key);
  }
}
