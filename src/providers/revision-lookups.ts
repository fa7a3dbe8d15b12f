// What a group's new machines are made from can change at any moment, and is too dear to ask in every reconcile.

import { type Clock, HOUR, SECOND } from "../runtime/time.ts";

const FRESH_MS = 15 * SECOND;

interface Entry<T> {
  answer: Promise<T>;
  at: number;
  /** The machines that existed before it was asked for. */
  before: ReadonlySet<string>;
}

interface Lookup<T> {
  /** All of the group's machines, as just listed. */
  ids: readonly string[];
  read(): Promise<T>;
  outdatedBy(answer: T): Promise<string[]> | string[];
}

/** Keeps an answer, or a failure, for a while. An answer condemns only machines that are older than it is. */
export class RevisionLookups<T> {
  readonly #clock: Clock;
  readonly #entries = new Map<string, Entry<T>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async judge(key: string, lookup: Lookup<T>): Promise<{ answer: T; outdated: Set<string> }> {
    const known = this.#entries.get(key);
    const entry = known && this.#clock.now() - known.at < FRESH_MS ? known : this.#ask(key, lookup);
    const answer = await entry.answer;
    const outdated = await lookup.outdatedBy(answer);
    if (outdated.every((id) => entry.before.has(id))) return { answer, outdated: new Set(outdated) };
    const newer = await this.#ask(key, lookup).answer;
    return { answer: newer, outdated: new Set(await lookup.outdatedBy(newer)) };
  }

  #ask(key: string, { ids, read }: Lookup<T>): Entry<T> {
    const at = this.#clock.now();
    for (const [old, entry] of this.#entries) if (at - entry.at > HOUR) this.#entries.delete(old);
    const entry = { answer: read(), at, before: new Set(ids) };
    this.#entries.set(key, entry);
    return entry;
  }
}
