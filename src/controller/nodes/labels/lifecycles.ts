import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import { chunks, clamp } from "../../../runtime/collections.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { type Log, Outage } from "../../../runtime/log.ts";
import { SECOND } from "../../../runtime/time.ts";
import { TokenBucket } from "../../../runtime/token-bucket.ts";

const MAX_LOOKUP = 200;
const GATHER_MS = 50;
const MAX_RETRY_MS = 40 * SECOND;
const KEY = "lookup";

interface PendingLookup<Machine> {
  machine: Machine;
  since: number;
  /** When it was last sent to the cloud. */
  askedAt?: number;
}

/** The wait doubles for as long as the cloud has no answer. */
const retryMs = ({ since, askedAt = since }: PendingLookup<unknown>): number =>
  clamp(askedAt - since, SECOND, MAX_RETRY_MS);

/** `share` below 1 gives the time from which it may as well join a call that is made anyway. */
const dueAt = (pending: PendingLookup<unknown>, share = 1): number =>
  pending.askedAt === undefined ? pending.since : pending.askedAt + retryMs(pending) * share;

export interface LifecyclesOptions<Machine> {
  /** Its name in the log. */
  cloud: string;
  lookup(machines: Machine[], signal: AbortSignal): Promise<(string | undefined)[]>;
  /** Called once the cloud has been asked about a Node for the first time, and again when it answers. */
  onLookup(node: string): void;
  log: Log;
  signal: AbortSignal;
}

/** The lifecycles of one cloud's machines, by Node name. Each is read once, in as few calls as may be. */
export class Lifecycles<Machine> {
  readonly #options: LifecyclesOptions<Machine>;
  readonly #known = new Map<string, string>();
  readonly #pending = new Map<string, PendingLookup<Machine>>();
  readonly #queue: WorkQueue;
  readonly #outage: Outage;
  // A lone Node is looked up at once. A flood gets at most 25 look-ups a minute, so that its calls are full.
  readonly #pace = new TokenBucket(1 / 3, 4);
  #notBefore = 0;
  #refusal: string | undefined;

  constructor(options: LifecyclesOptions<Machine>) {
    const { cloud, log, signal } = options;
    const name = `Looking up ${cloud} machines`;
    this.#options = options;
    this.#outage = new Outage(log, name);
    this.#queue = new WorkQueue({ name, log, signal, concurrency: 1, work: () => this.#lookUpDue() });
  }

  /** Asks the cloud if need be. `awaitedSince` is set while a first answer can be expected. */
  of(node: string, machine: Machine): { lifecycle?: string; awaitedSince?: number } {
    if (this.#known.has(node)) return { lifecycle: this.#known.get(node) };
    const pending = this.#pending.get(node) ?? { machine, since: performance.now() };
    if (!this.#pending.has(node)) this.#queue.add(KEY, GATHER_MS);
    this.#pending.set(node, pending);
    const awaited = pending.askedAt === undefined && !this.#refusal && !this.#outage.ongoing;
    return awaited ? { awaitedSince: pending.since } : {};
  }

  /** Drops what is known of a Node, unless it is `lifecycle`. */
  invalidateUnless(node: string, lifecycle: string): void {
    if (this.#known.get(node) !== lifecycle) this.#known.delete(node);
  }

  forget(node: string): void {
    this.#known.delete(node);
    this.#pending.delete(node);
  }

  async #lookUpDue(): Promise<Result> {
    if (this.#pending.size === 0) return undefined;
    const now = performance.now();
    const first = [...this.#pending.values()].reduce((at, one) => Math.min(at, dueAt(one)), Infinity);
    const next = Math.max(first, this.#notBefore);
    if (next > now) return { requeueAfterMs: next - now };

    const due = [...this.#pending].filter(([, pending]) => dueAt(pending, 0.5) <= now);
    this.#notBefore = now + this.#pace.reserveMs();
    try {
      for (const batch of chunks(due, MAX_LOOKUP)) await this.#ask(batch);
    } catch (error) {
      this.#failed(error);
      for (const [node, pending] of due) this.#unanswered(node, pending);
    }
    return { requeueAfterMs: GATHER_MS };
  }

  async #ask(batch: [string, PendingLookup<Machine>][]): Promise<void> {
    const { cloud, lookup, onLookup, log, signal } = this.#options;
    const machines = batch.map(([, { machine }]) => machine);
    const answers = await lookup(machines, signal);
    this.#outage.succeeded();
    if (this.#refusal) log.info(`${cloud} answers now, so Nodes get their lifecycle labels too`);
    this.#refusal = undefined;
    for (const [index, [node, pending]] of batch.entries()) {
      const lifecycle = answers[index];
      // The name may have passed to another machine while we asked.
      if (this.#pending.get(node) !== pending) continue;
      if (lifecycle === undefined) this.#unanswered(node, pending);
      else {
        this.#pending.delete(node);
        this.#known.set(node, lifecycle);
        onLookup(node);
      }
    }
  }

  #unanswered(node: string, pending: PendingLookup<Machine>): void {
    if (pending.askedAt === undefined) this.#options.onLookup(node);
    pending.askedAt = performance.now();
  }

  #failed(error: unknown): void {
    const { cloud, log, signal } = this.#options;
    if (signal.aborted) return;
    if (!(error instanceof TerminalError)) {
      this.#outage.failed(error);
      return;
    }
    if (this.#refusal !== error.reason) {
      log.warn(`Labelling ${cloud} Nodes with their instance id only. ${error.message}`);
    }
    this.#refusal = error.reason;
    this.#notBefore = performance.now() + MAX_RETRY_MS / 2;
  }
}
