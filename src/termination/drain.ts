import { setMaxListeners } from "node:events";
import { keyOf, type Node, type Pod } from "../api/objects.ts";
import { returningTo } from "../api/termination.ts";
import { NODES } from "../kube/resources.ts";
import type { Store } from "../kube/store.ts";
import type { Budgets } from "../planner/budgets.ts";
import { outageByReturns } from "../planner/returns.ts";
import { messageOf } from "../runtime/errors.ts";
import { keepTrying } from "../runtime/retry.ts";
import { childController } from "../runtime/signals.ts";
import { backoffMs, SECOND, sleep } from "../runtime/time.ts";
import { budgetsOver } from "./budgets.ts";
import type { Context } from "./context.ts";
import { isApplication, largestFirst, stageTime, stopSecondsOf } from "./eviction-order.ts";
import { Evictions } from "./evictions.ts";
import { isMachineLost, releaseTime } from "./node-state.ts";
import { NodeView } from "./node-view.ts";
import type { EvictionGate, Hooks, Notice } from "./notice.ts";
import { pause } from "./pause.ts";
import { podsToRemove, refusalOf } from "./pod-selection.ts";
import { ReturningPods } from "./returns.ts";
import { evictionTime, type Timed } from "./timing.ts";

/** One of the notices that share a drain. */
interface DrainRequest extends Pick<Hooks, "veto" | "gate"> {
  notice: Notice & Timed;
  /** Whether our own pod is to leave too. */
  movesSelf: boolean;
  /** Ends this notice's termination. The drain goes on for the others. */
  abandon(why: string): void;
}

/** What ends a wait: the departure of these pods, a time, or the acceptance of some evictions. */
interface Awaited {
  pods: Pod[];
  until?: number;
  accepted?: Promise<unknown>;
}

/** A silent watch delays a drain by no more than this. */
const RELIST_MS = 10 * SECOND;
const GATE_MS = 2 * SECOND;
const SLOT_MS = 10 * SECOND;

/** Empties one node, by the earliest deadline of the notices that ask for it. */
export class Drain {
  readonly changes = new EventTarget();
  readonly returns: ReturningPods;
  /** The names of the pods that were there at the start, once they have been listed. */
  podNames?: string[];
  /** Whether there was anything to evict. */
  hadPods = false;
  /** Set when the last pod is gone: by the drain, or only along with its machine. */
  emptied?: "drained" | "lost";
  readonly #context: Context;
  readonly #scope: AbortController;
  /** Holds one of the limited slots. A drain that is blocked or slow gives it up, and so delays no other. */
  readonly #slot: AbortController;
  /** With the pods that each has had the chance to veto. */
  readonly #requests = new Map<DrainRequest, Set<string> | undefined>();
  readonly #evictions: Evictions;
  readonly #node: Node;
  readonly #view: NodeView;
  #pods?: Store<Pod>;
  #budgets?: Budgets;
  #refusal?: string;
  #shortWaits = 0;
  #done?: Promise<void>;

  constructor(node: Node, context: Context) {
    this.#node = node;
    this.#context = context;
    this.#scope = childController(context.signal);
    const { signal } = this.#scope;
    this.#slot = childController(signal);
    this.#view = new NodeView(node, context, signal);
    this.returns = new ReturningPods(returningTo(node));
    const host = { node, signal, changes: this.changes, notices: () => this.#notices() };
    this.#evictions = new Evictions({ ...host, onBlocked: () => this.#slot.abort() }, context);
    setMaxListeners(0, this.changes);
  }

  get ended(): boolean {
    return this.#scope.signal.aborted;
  }

  /** What blocks the drain, or last did. */
  get blocker(): string {
    return this.#refusal ?? this.#evictions.blocker;
  }

  /** When it last made progress. Infinity while pods use their grace periods, and after them: those waits end by themselves. */
  get progressAt(): number {
    return this.emptied || this.#evictions.areStopping ? Infinity : this.#evictions.progressAt;
  }

  /** Resolves when the node is empty. The request leaves when `signal` aborts, and the last to leave stops it. */
  join(request: DrainRequest, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#requests.set(request, undefined);
    this.changes.dispatchEvent(new Event("change"));
    this.#done ??= this.#run().finally(() => this.#scope.abort());
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#requests.delete(request);
        if (this.#requests.size === 0) this.#scope.abort();
        reject(signal.reason);
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#done?.then(resolve, reject);
    });
  }

  #notices(): (Notice & Timed)[] {
    return [...this.#requests.keys()].map(({ notice }) => notice);
  }

  get #mayRollBack(): boolean {
    return this.#notices().every(({ giveUpAt }) => giveUpAt !== undefined);
  }

  /** A machine that goes regardless waits for nothing. */
  get #gate(): EvictionGate | undefined {
    return this.#mayRollBack ? [...this.#requests.keys()].find(({ gate }) => gate)?.gate : undefined;
  }

  async #run(): Promise<void> {
    const { slots, policy, clock } = this.#context;
    let pods = await this.#listPods();
    this.podNames = pods.map((pod) => pod.metadata.name);
    const limits = {
      delayMs: policy.loadBalancerDelayMs,
      graceSeconds: stopSecondsOf(this.#leaving(pods), policy),
    };
    const start = (node: Node): number => evictionTime(node, this.#notices(), limits);
    if (await this.#view.waitUntil(start, this.changes)) pods = await this.#listPods();
    await slots.take(this.#slot.signal);
    void sleep(SLOT_MS, this.#slot.signal).then(() => this.#slot.abort());
    const staying = await this.#evictAll(pods);
    this.#slot.abort();
    this.emptied = (await this.#isMachineLost()) ? "lost" : "drained";
    const after = { emptiedAt: clock.now(), staying, volumeMs: policy.volumeDetachTimeoutMs };
    await this.#view.waitUntil((node) => releaseTime(node, this.#notices(), after), this.changes);
  }

  /** Resolves to the pods that stay. */
  async #evictAll(listed: Pod[]): Promise<Pod[]> {
    for (let pods = listed; ; pods = await this.#listPods()) {
      const leaving = this.#leaving(pods);
      if (leaving.length === 0) return pods;
      this.#evictions.follow(leaving);
      const mayEvict = leaving.every(({ metadata }) => metadata.deletionTimestamp) || this.#mayEvict(pods);
      await this.#await(mayEvict ? await this.#evictNext(leaving) : { pods: leaving });
    }
  }

  async #evictNext(leaving: Pod[]): Promise<Awaited> {
    const admitted = await this.#admitted(leaving);
    const awaited = (await this.#budgetedFirst(leaving, admitted)) ?? this.#evictByStage(leaving, admitted);
    if (!this.#gate) return awaited;
    return { ...awaited, until: Math.min(awaited.until ?? Infinity, this.#context.clock.now() + GATE_MS) };
  }

  async #admitted(leaving: Pod[]): Promise<Pod[]> {
    const { policy, clock } = this.#context;
    const gate = this.#gate;
    if (!gate) return leaving;
    const due = leaving.filter((pod) => stageTime(pod, leaving, this.#notices(), policy) <= clock.now());
    const { held, giveUp, patient } = await gate.admit(due);
    this.#scope.signal.throwIfAborted();
    if (giveUp) this.#abandonVoluntary(giveUp);
    if (!this.#gate) return leaving;
    if (patient) this.#evictions.progressAt = clock.now();
    for (const pod of due) {
      const why = held.get(pod.metadata.uid);
      if (why) this.#evictions.hold(pod, why);
    }
    return due.filter(({ metadata }) => !held.has(metadata.uid));
  }

  #leaving(pods: Pod[]): Pod[] {
    const { policy, clock } = this.#context;
    const moveSelf = [...this.#requests.keys()].some(({ movesSelf }) => movesSelf);
    return podsToRemove(pods, { ...policy, moveSelf }, clock.now()).filter(
      (pod) => !this.returns.isLeft(pod),
    );
  }

  /** Lists the node's pods afresh, and lets each request veto those that it has not seen. */
  async #listPods(): Promise<Pod[]> {
    const { signal } = this.#scope;
    const { name } = this.#node.metadata;
    const listed = await keepTrying(`Listing the pods of ${name}`, { log: this.#context.log, signal }, () =>
      this.#context.podLists.on(name, signal),
    );
    const [newcomer] = this.returns.admit(this.#leaving(listed));
    if (newcomer) this.#abandonVoluntary(`Pod ${keyOf(newcomer)} came to the node in spite of its cordon`);
    this.hadPods ||= this.#leaving(listed).length > 0;
    const pods = listed.filter((pod) => !this.returns.isLeft(pod));
    for (const [request, seen] of this.#requests) {
      if (!request.veto || (seen && pods.every((pod) => seen.has(pod.metadata.uid)))) continue;
      this.#requests.set(request, new Set(pods.map((pod) => pod.metadata.uid)));
      const why = await (async () => request.veto?.(pods))().catch(messageOf);
      if (why) request.abandon(why);
    }
    signal.throwIfAborted();
    return listed;
  }

  #mayEvict(pods: Pod[]): boolean {
    const refusal = refusalOf(pods, this.#context.policy);
    if (refusal && !this.#refusal)
      this.#context.reporter.blocked(this.#node, `${refusal}, so nothing is evicted`);
    this.#refusal = refusal;
    if (refusal) this.#abandonVoluntary(refusal);
    return !refusal;
  }

  #abandonVoluntary(why: string): void {
    for (const request of this.#requests.keys())
      if (request.notice.giveUpAt !== undefined) request.abandon(why);
    this.#scope.signal.throwIfAborted();
  }

  /**
   * A drain that may be rolled back first has every budget agree in a dry run, and then evicts the pods under them,
   * so that one which cannot finish disturbs nothing else. Undefined once that is done.
   */
  async #budgetedFirst(leaving: Pod[], admitted: Pod[]): Promise<Awaited | undefined> {
    if (!this.#mayRollBack) return undefined;
    if (!this.#budgets) {
      this.#budgets = await budgetsOver(leaving, this.#context, this.#scope.signal);
      const outage = outageByReturns(leaving, this.#budgets);
      if (outage) this.#abandonVoluntary(outage);
      if (!this.#mayRollBack) return undefined;
    }
    const budgeted = admitted.filter((pod) => this.#budgets?.charged(pod).length);
    const untried = budgeted.filter((pod) => !this.#evictions.passedDryRun(pod));
    if (untried.length > 0)
      return { pods: untried, accepted: Promise.all(untried.map((pod) => this.#evictions.start(pod, true))) };
    const first = budgeted.filter((pod) => isApplication(pod, this.#context.policy));
    return first.length > 0
      ? { pods: first, accepted: Promise.all(first.map((pod) => this.#evict(pod))) }
      : undefined;
  }

  #evictByStage(leaving: Pod[], admitted: Pod[]): Awaited {
    const { policy, clock } = this.#context;
    const awaited = { pods: [] as Pod[], until: Infinity };
    for (const pod of admitted) {
      const time = stageTime(pod, leaving, this.#notices(), policy);
      if (time > clock.now()) awaited.until = Math.min(awaited.until, time);
      else awaited.pods.push(pod);
    }
    for (const pod of largestFirst(awaited.pods)) void this.#evict(pod);
    return awaited;
  }

  async #evict(pod: Pod): Promise<void> {
    this.returns.evicting(pod);
    if (!pod.metadata.deletionTimestamp) await this.#evictions.start(pod);
  }

  /** Also returns when the notices change, or when it is time to list again. */
  async #await({ pods, until = Infinity, accepted }: Awaited): Promise<void> {
    const { watches, clock } = this.#context;
    this.#pods ??= watches.pods(this.#node.metadata.name, this.#scope.signal);
    const store = this.#pods;
    const waiting = new Set(pods.map((pod) => pod.metadata.uid));
    const isThere = (pod: Pod): boolean => store.get(keyOf(pod))?.metadata.uid === pod.metadata.uid;
    const wake = childController(this.#scope.signal);
    store.onChange((_, previous) => {
      if (previous && waiting.has(previous.metadata.uid) && !pods.some(isThere)) wake.abort();
    }, wake.signal);
    this.changes.addEventListener("change", () => wake.abort(), { signal: wake.signal });
    this.#gate?.onChange(() => wake.abort(), wake.signal);
    const briefly = (): number => backoffMs(this.#shortWaits++, 50, 2 * SECOND);
    void accepted
      ?.then(() => (wake.signal.aborted ? undefined : sleep(briefly(), wake.signal)))
      .then(() => wake.abort());
    // A watch that has not seen these pods cannot report that they left.
    await pause(
      clock,
      Math.min(pods.some(isThere) ? RELIST_MS : briefly(), until - clock.now()),
      wake.signal,
    );
    wake.abort();
  }

  /** An agent is proof that its machine runs. */
  async #isMachineLost(): Promise<boolean> {
    const { owner, kube, log } = this.#context;
    if (owner === "agent" || !this.#notices().some(({ forced }) => forced)) return false;
    const { signal } = this.#scope;
    const { name } = this.#node.metadata;
    return isMachineLost(
      await keepTrying(`Reading Node ${name}`, { log, signal }, () => kube.get(NODES, name, { signal })),
    );
  }
}
