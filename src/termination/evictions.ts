import { type Budget, keyOf, type Node, type Pod } from "../api/objects.ts";
import type { Store } from "../kube/store.ts";
import { childController } from "../runtime/signals.ts";
import type { Context } from "./context.ts";
import { Eviction, type EvictionHost } from "./eviction.ts";
import type { Timed } from "./timing.ts";

interface Parts extends Pick<EvictionHost, "notices" | "changes"> {
  node: Node;
  signal: AbortSignal;
  onBlocked(): void;
}

/** The evictions of one drain, and how far each has come. The maps and sets are by pod UID. */
export class Evictions implements EvictionHost {
  readonly changes: EventTarget;
  readonly signal: AbortSignal;
  /** When a pod last began to stop, or left. */
  progressAt = 0;
  readonly #parts: Parts;
  readonly #context: Context;
  readonly #running = new Map<string, { scope: AbortController; dryRun: boolean; done: Promise<void> }>();
  readonly #passedDryRun = new Set<string>();
  readonly #blocked = new Map<string, string>();
  readonly #held = new Map<string, string>();
  readonly #stopping = new Set<string>();
  #budgets?: Store<Budget>;

  constructor(parts: Parts, context: Context) {
    this.changes = parts.changes;
    this.signal = parts.signal;
    this.#parts = parts;
    this.#context = context;
  }

  /** What blocks the drain. */
  get blocker(): string {
    const [first = "Pods are still terminating", ...others] = new Map([
      ...this.#blocked,
      ...this.#held,
    ]).values();
    return others.length > 0 ? `${first} (and ${others.length} more)` : first;
  }

  get areStopping(): boolean {
    return this.#stopping.size > 0;
  }

  passedDryRun(pod: Pod): boolean {
    return this.#passedDryRun.has(pod.metadata.uid);
  }

  /** Resolves once the API server has accepted it. Safe to repeat, and never rejects. */
  start(pod: Pod, dryRun = false): Promise<void> {
    const { uid } = pod.metadata;
    const known = this.#running.get(uid);
    if (known?.dryRun === dryRun) return known.done;
    known?.scope.abort();
    const scope = childController(this.#parts.signal);
    const done = new Eviction(pod, this, this.#context, dryRun).run(scope.signal).then(() => {
      if (scope.signal.aborted) return;
      scope.abort();
      // It may be needed again: "not found" is also the answer when a budget has just been deleted.
      this.#running.delete(uid);
      this.#passedDryRun.add(uid);
    });
    this.#running.set(uid, { scope, dryRun, done });
    return done;
  }

  /** Stops trying to evict it, until the next `start`. */
  hold({ metadata: { uid } }: Pod, why: string): void {
    this.#running.get(uid)?.scope.abort();
    this.#running.delete(uid);
    this.#held.set(uid, why);
    this.#parts.onBlocked();
  }

  /** Takes a fresh list of the pods that have yet to leave. */
  follow(leaving: Pod[]): void {
    this.#held.clear();
    const uids = new Set(leaving.map(({ metadata }) => metadata.uid));
    for (const uid of new Set([...this.#running.keys(), ...this.#blocked.keys(), ...this.#stopping])) {
      if (uids.has(uid)) continue;
      this.#running.get(uid)?.scope.abort();
      for (const each of [this.#running, this.#blocked, this.#stopping]) each.delete(uid);
      this.progressAt = this.#context.clock.now();
    }
    for (const { metadata } of leaving) if (metadata.deletionTimestamp) this.#noteStopping(metadata.uid);
  }

  notices(): Timed[] {
    return this.#parts.notices();
  }

  budgets(): Store<Budget> | undefined {
    this.#budgets ??= this.#context.watches.budgets(this.#parts.signal);
    return this.#budgets;
  }

  blocked(pod: Pod, why: string): void {
    const { uid } = pod.metadata;
    const message = `Pod ${keyOf(pod)} cannot be evicted: ${why}`;
    if (!this.#blocked.has(uid)) this.#context.reporter.blocked(this.#parts.node, message, pod);
    this.#blocked.set(uid, message);
    this.#parts.onBlocked();
  }

  allowed(pod: Pod): void {
    this.#blocked.delete(pod.metadata.uid);
  }

  evicted(pod: Pod): void {
    this.allowed(pod);
    this.#noteStopping(pod.metadata.uid);
    this.#context.reporter.podEvicted(this.#parts.node, pod);
  }

  deleted(pod: Pod, why: string): void {
    this.evicted(pod);
    this.#context.reporter.podDeleted(this.#parts.node, pod, why);
  }

  #noteStopping(uid: string): void {
    if (!this.#stopping.has(uid)) this.progressAt = this.#context.clock.now();
    this.#stopping.add(uid);
  }
}
