import { setMaxListeners } from "node:events";
import { type Budget, keyOf, type Node, type Pod } from "../api/objects.ts";
import { PODS } from "../kube/resources.ts";
import type { Store } from "../kube/store.ts";
import { messageOf } from "../runtime/errors.ts";
import { persist } from "../runtime/persist.ts";
import { childController } from "../runtime/signals.ts";
import { backoffMs, SECOND, sleep } from "../runtime/time.ts";
import type { Context } from "./context.ts";
import { Eviction, type EvictionHost } from "./eviction.ts";
import { NodeView } from "./node-view.ts";
import type { Notice, Steps } from "./notice.ts";
import { hasVolumesToDetach, podsToRemove, refusalOf } from "./pod-selection.ts";
import { deadlineOf, evictionTime, graceSecondsOf, MARGIN_MS, type Timed } from "./timing.ts";

/** One notice's stake in a drain. */
export interface Party extends Pick<Steps, "veto"> {
  notice: Notice & Timed;
  /** Whether our own pod is to leave too. */
  movesSelf: boolean;
  /** Ends this notice's retirement. The drain goes on for the others. */
  abandon(why: string): void;
}

/** A silent watch delays a drain by no more than this. */
const RELIST_MS = 10 * SECOND;
/** A pod that tolerates the cordon may come back each time that it is evicted. */
const MAX_WAVES = 3;
const TURN_MS = 10 * SECOND;

/** Empties one node, on the tightest terms of the notices that want it empty. */
export class Drain implements EvictionHost {
  readonly changes = new EventTarget();
  /** The names of the pods that were there at the start, once they have been listed. */
  podNames?: string[];
  readonly #context: Context;
  readonly #scope: AbortController;
  /** Holds one of the limited slots. A drain that is blocked or slow gives it up, and so holds up no other. */
  readonly #turn: AbortController;
  /** With the pods that each has had the chance to veto. */
  readonly #parties = new Map<Party, Set<string> | undefined>();
  readonly #evictions = new Map<string, AbortController>();
  readonly #blocked = new Map<string, string>();
  readonly #node: Node;
  readonly #view: NodeView;
  #pods?: Store<Pod>;
  #budgets?: Store<Budget>;
  #blindWaits = 0;
  #done?: Promise<void>;

  constructor(node: Node, context: Context) {
    this.#node = node;
    this.#context = context;
    this.#scope = childController(context.signal);
    this.#turn = childController(this.#scope.signal);
    this.#view = new NodeView(node, context, this.#scope.signal);
    setMaxListeners(0, this.changes);
  }

  get ended(): boolean {
    return this.#scope.signal.aborted;
  }

  /** What holds the drain up, in words. */
  get obstacle(): string {
    const [first = "Pods are still terminating", ...others] = this.#blocked.values();
    return others.length > 0 ? `${first} (and ${others.length} more)` : first;
  }

  /** Resolves when the node is empty. The party leaves when `signal` aborts, and the last to leave stops it. */
  join(party: Party, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#parties.set(party, undefined);
    this.changes.dispatchEvent(new Event("change"));
    this.#done ??= this.#run().finally(() => this.#scope.abort());
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#parties.delete(party);
        if (this.#parties.size === 0) this.#scope.abort();
        reject(signal.reason);
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#done?.then(resolve, reject);
    });
  }

  notices(): (Notice & Timed)[] {
    return [...this.#parties.keys()].map(({ notice }) => notice);
  }

  budgets(): Store<Budget> | undefined {
    this.#budgets ??= this.#context.watches.budgets(this.#scope.signal);
    return this.#budgets;
  }

  blocked(pod: Pod, why: string): void {
    const message = `Pod ${keyOf(pod)} cannot be evicted: ${why}`;
    if (!this.#blocked.has(pod.metadata.uid)) this.#context.reporter.blocked(this.#node, message, pod);
    this.#blocked.set(pod.metadata.uid, message);
    this.#turn.abort();
  }

  deleted(pod: Pod, why: string): void {
    this.#context.reporter.podDeleted(this.#node, pod, why);
  }

  async #run(): Promise<void> {
    let pods = await this.#survey();
    this.podNames = pods.map((pod) => pod.metadata.name);
    if (await this.#holdEvictions(this.#leaving(pods))) pods = await this.#survey();
    await this.#context.slots.take(this.#turn.signal);
    void sleep(TURN_MS, this.#turn.signal).then(() => this.#turn.abort());
    const staying = await this.#evictAll(pods);
    this.#turn.abort();
    await this.#awaitVolumes(staying);
  }

  /** Resolves to the pods that stay. */
  async #evictAll(listed: Pod[]): Promise<Pod[]> {
    for (let pods = listed, waves = 0; ; pods = await this.#survey()) {
      const leaving = this.#leaving(pods);
      this.#forgetAllBut(leaving);
      this.#repeatFailed(leaving);
      const fresh = leaving.filter((pod) => !this.#evictions.has(pod.metadata.uid));
      const returning = waves >= MAX_WAVES ? fresh : [];
      if (returning[0])
        this.#abandonVoluntary(`Pod ${keyOf(returning[0])} came to the node in spite of its cordon`);
      if (leaving.length === returning.length) return pods;
      if (fresh.length > returning.length && this.#mayEvict(pods)) {
        waves++;
        for (const pod of fresh) this.#evict(pod);
      }
      await this.#awaitDeparture(leaving.filter((pod) => !returning.includes(pod)));
    }
  }

  #leaving(pods: Pod[]): Pod[] {
    const moveSelf = [...this.#parties.keys()].some(({ movesSelf }) => movesSelf);
    return podsToRemove(pods, { ...this.#context.policy, moveSelf }, this.#context.clock.now());
  }

  /** Lists the node's pods afresh, and lets each party object to those that it has not seen. */
  async #survey(): Promise<Pod[]> {
    const { signal } = this.#scope;
    const { name } = this.#node.metadata;
    const pods = await persist(`Listing the pods of ${name}`, { log: this.#context.log, signal }, () =>
      this.#context.kube.list(PODS, { fieldSelector: `spec.nodeName=${name}`, signal }),
    );
    for (const [party, seen] of this.#parties) {
      if (!party.veto || (seen && pods.every((pod) => seen.has(pod.metadata.uid)))) continue;
      this.#parties.set(party, new Set(pods.map((pod) => pod.metadata.uid)));
      const why = await (async () => party.veto?.(pods))().catch(messageOf);
      if (why) party.abandon(why);
    }
    signal.throwIfAborted();
    return pods;
  }

  #mayEvict(pods: Pod[]): boolean {
    const refusal = refusalOf(pods, this.#context.policy);
    if (!refusal) return true;
    if (!this.#blocked.has(""))
      this.#context.reporter.blocked(this.#node, `${refusal}, so nothing is evicted`);
    this.#blocked.set("", refusal);
    this.#abandonVoluntary(refusal);
    return false;
  }

  #abandonVoluntary(why: string): void {
    for (const party of this.#parties.keys()) if (party.notice.giveUpAt !== undefined) party.abandon(why);
    this.#scope.signal.throwIfAborted();
  }

  #evict(pod: Pod): void {
    const scope = childController(this.#scope.signal);
    this.#evictions.set(pod.metadata.uid, scope);
    if (pod.metadata.deletionTimestamp) return;
    void new Eviction(pod, this, this.#context).run(scope.signal).then(() => {
      this.#blocked.delete(pod.metadata.uid);
      if (!this.#scope.signal.aborted) this.#context.reporter.podEvicted(this.#node, pod);
      scope.abort();
    });
  }

  /** An eviction can end and leave its pod: "not found" is also the answer when its budget has just been deleted. */
  #repeatFailed(leaving: Pod[]): void {
    for (const pod of leaving) if (this.#evictions.get(pod.metadata.uid)?.signal.aborted) this.#evict(pod);
  }

  #forgetAllBut(leaving: Pod[]): void {
    const uids = new Set(leaving.map((pod) => pod.metadata.uid));
    for (const [uid, scope] of this.#evictions) if (!uids.has(uid)) scope.abort();
  }

  /** Returns when the watch has seen all of them go, or when it is time to list again. */
  async #awaitDeparture(pods: Pod[]): Promise<void> {
    this.#pods ??= this.#context.watches.pods(this.#node.metadata.name, this.#scope.signal);
    const store = this.#pods;
    const waiting = new Set(pods.map((pod) => pod.metadata.uid));
    const isThere = (pod: Pod): boolean => store.get(keyOf(pod))?.metadata.uid === pod.metadata.uid;
    const wake = childController(this.#scope.signal);
    store.onChange((_, previous) => {
      if (previous && waiting.has(previous.metadata.uid) && !pods.some(isThere)) wake.abort();
    }, wake.signal);
    // A watch that has not seen these pods cannot report that they left.
    await sleep(pods.some(isThere) ? RELIST_MS : backoffMs(this.#blindWaits++, 50, 2 * SECOND), wake.signal);
    wake.abort();
  }

  /** True if it waited. */
  #holdEvictions(leaving: Pod[]): Promise<boolean> {
    const { policy } = this.#context;
    const graceSeconds = Math.max(0, ...leaving.map((pod) => graceSecondsOf(pod, policy)));
    const terms = { delayMs: policy.loadBalancerDelayMs, graceSeconds };
    return this.#view.waitUntil((node) => evictionTime(node, this.notices(), terms), this.changes);
  }

  async #awaitVolumes(staying: Pod[]): Promise<void> {
    const until = this.#context.clock.now() + this.#context.policy.volumeDetachTimeoutMs;
    const due = (node: Node): number =>
      hasVolumesToDetach(node, staying) ? Math.min(until, deadlineOf(this.notices()) - MARGIN_MS) : 0;
    await this.#view.waitUntil(due, this.changes);
  }
}
