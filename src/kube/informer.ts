import { type KubeObject, keyOf, versionOf } from "../api/objects.ts";
import { type Log, Outage } from "../runtime/log.ts";
import { backoffMs, MINUTE, SECOND, sleep } from "../runtime/time.ts";
import type { KubeClient, Selection, WatchEvent } from "./client.ts";
import { hasStatus, isForbidden, isNotFound } from "./errors.ts";
import type { Resource } from "./resources.ts";
import { Store } from "./store.ts";

export interface InformerOptions<T> extends Selection {
  log: Log;
  /** Keeps only the fields in use. */
  trim?: (object: T) => T;
  /** How long one watch lasts, and so how long a silent one can go unnoticed. */
  watchSeconds?: number;
  /** How often to list where watching is forbidden. */
  pollMs?: number;
  /** For a kind that the process can do without: logged once, in place of a warning, if it may not be listed. */
  ifForbidden?: string;
}

/** `absent`: the kind is not installed. `forbidden`: it may not be listed. `stale`: the API server is out of reach. */
export type InformerState = "starting" | "current" | "stale" | "absent" | "forbidden";

const RETRY_WATCH_MS = 5 * MINUTE;

/** Keeps a Store current through dropped, silent and expired watches. */
export class Informer<T extends KubeObject> extends Store<T> {
  state: InformerState = "starting";
  /** Resolves at the first answer: a full list, or that the kind is absent or forbidden. */
  readonly ready: Promise<void>;
  readonly #client: KubeClient;
  readonly kind: Resource<T>;
  readonly #options: InformerOptions<T>;
  readonly #outage: Outage;
  #markReady = (): void => {};
  #resourceVersion: string | undefined;
  /** When a watch was last forbidden, while that has not changed. */
  #watchRefusedAt: number | undefined;

  constructor(client: KubeClient, kind: Resource<T>, options: InformerOptions<T>) {
    super();
    this.#client = client;
    this.kind = kind;
    this.#options = options;
    this.#outage = new Outage(options.log, `Watching ${kind.plural}`);
    this.ready = new Promise((resolve) => {
      this.#markReady = resolve;
    });
  }

  /** Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; ) {
      const started = performance.now();
      await this.#follow(signal).catch((error) => this.#failed(error, signal));
      // A server that closes each watch at once must not be hammered either.
      const brief = performance.now() - started < SECOND && !(this.#polling && this.state === "current");
      failures = brief ? failures + 1 : 0;
      const longestMs = this.#isSkipped ? 30 * SECOND : 5 * SECOND;
      if (brief) await sleep(backoffMs(failures - 1, 100, longestMs), signal);
    }
  }

  /** Caches the reply to our own write, so that the next read does not wait for the watch. */
  observe(object: T | undefined): void {
    const known = object && this.get(keyOf(object));
    if (!object || this.#client.dryRun || known?.metadata.uid !== object.metadata.uid) return;
    if (versionOf(object) > versionOf(known)) this.set(this.#trim(object));
  }

  /**
   * Caches what a dry run would have written, so that the rest of the process builds on it. It lasts until the
   * stored object changes. One that a dry run created has no `resourceVersion`, and lasts until `forget`.
   */
  putDryRun(object: T): void {
    this.put(this.#trim(object));
  }

  /** For what a dry run would have deleted. */
  forget(object: T): void {
    this.remove(keyOf(object));
  }

  get #polling(): boolean {
    return this.#watchRefusedAt !== undefined;
  }

  get #isSkipped(): boolean {
    return this.state === "forbidden" && this.#options.ifForbidden !== undefined;
  }

  #trim(object: T): T {
    delete object.metadata.managedFields;
    return this.#options.trim?.(object) ?? object;
  }

  async #list(signal: AbortSignal): Promise<void> {
    const listed = new Map<string, T>();
    let resourceVersion = "";
    for await (const page of this.#client.pages(this.kind, { ...this.#options, signal })) {
      resourceVersion = page.metadata.resourceVersion;
      for (const object of page.items) {
        // Holding on to an unchanged object keeps a new list from doubling memory.
        const known = this.get(keyOf(object));
        listed.set(
          keyOf(object),
          known && versionOf(known) === versionOf(object) ? known : this.#trim(object),
        );
      }
    }
    this.#replaceAll(listed);
    this.#resourceVersion = resourceVersion;
    this.#enter("current");
  }

  #replaceAll(listed: Map<string, T>): void {
    const stored = this.list().filter(({ metadata }) => metadata.resourceVersion);
    for (const key of stored.map(keyOf)) if (!listed.has(key)) this.remove(key);
    for (const object of listed.values()) this.set(object);
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const listing = !this.#resourceVersion || this.#polling || this.state === "forbidden";
    if (listing) await this.#list(signal);
    if (performance.now() - (this.#watchRefusedAt ?? -Infinity) < RETRY_WATCH_MS) {
      return sleep(this.#options.pollMs ?? 5 * SECOND, signal);
    }
    try {
      await this.#watch(signal);
    } catch (error) {
      // An API server that is just starting refuses everything, so only a refusal right after a list settles it.
      if (!isForbidden(error) || !listing) throw error;
      const message = `Polling ${this.kind.plural}. With permission to watch them, changes are seen at once`;
      if (!this.#polling) this.#options.log.info(message);
      this.#watchRefusedAt = performance.now();
    }
  }

  #watch(signal: AbortSignal): Promise<void> {
    const seconds = Math.ceil((this.#options.watchSeconds ?? 45) * (0.7 + Math.random() * 0.3));
    const onOpen = (): void => {
      this.#watchRefusedAt = undefined;
      this.#enter("current");
    };
    const options = { ...this.#options, resourceVersion: this.#resourceVersion, seconds, signal, onOpen };
    return this.#client.watch(this.kind, options, (event) => this.#apply(event));
  }

  #apply({ type, object }: WatchEvent<T>): void {
    this.#resourceVersion = object.metadata.resourceVersion;
    if (type === "BOOKMARK") return;
    const known = this.get(keyOf(object));
    if (type === "DELETED") this.remove(keyOf(object));
    // `observe` may have run ahead of the watch.
    else if (!known || !(versionOf(known) > versionOf(object))) this.set(this.#trim(object));
  }

  #enter(state: InformerState): void {
    this.state = state;
    if (state === "current") this.#outage.succeeded();
    if (state !== "stale") this.#markReady();
  }

  /** An unknown API group gets a bare 404, and so does everything behind a misrouted proxy. */
  async #meansAbsent(error: unknown, signal: AbortSignal): Promise<boolean> {
    if (isNotFound(error)) return true;
    if (!hasStatus(error, 404)) return false;
    const probe = this.#client.request({ method: "GET", path: "/version", signal });
    return probe.then(
      () => true,
      () => false,
    );
  }

  async #failed(error: unknown, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    // 410: our place in the history has expired. 504: the server has not reached it, as after a restore.
    if (hasStatus(error, 410) || hasStatus(error, 504) || hasStatus(error, 404))
      this.#resourceVersion = undefined;
    if (await this.#meansAbsent(error, signal)) {
      this.#replaceAll(new Map());
      this.#enter("absent");
      return;
    }
    const logged = this.#isSkipped;
    this.#enter(isForbidden(error) ? "forbidden" : "stale");
    if (this.#isSkipped && !logged) this.#options.log.info(this.#options.ifForbidden);
    if (!this.#isSkipped && !hasStatus(error, 410)) this.#outage.failed(error);
  }
}
