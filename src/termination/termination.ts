import type { Node } from "../api/objects.ts";
import type { Owner, RecordedNotice } from "../api/termination.ts";
import { childController } from "../runtime/signals.ts";
import { SECOND, sleep } from "../runtime/time.ts";
import type { Context } from "./context.ts";
import type { Drain } from "./drain.ts";
import { Entry } from "./entry.ts";
import { OUT_OF_SERVICE } from "./handler-names.ts";
import { type Marking, startMarking } from "./marking.ts";
import { isMachineLost, lastDrainedAt } from "./node-state.ts";
import { NodeView } from "./node-view.ts";
import { type Hooks, type Notice, type Outcome, toRecorded } from "./notice.ts";
import { pause } from "./pause.ts";
import { evictByTaint } from "./taint-eviction.ts";
import { adoptionTime, checkMsOf, giveUpTime, leaseMsOf, overdueTime, type Timed } from "./timing.ts";

interface Options extends Hooks {
  notice: Notice;
  /** Whose record has the notice. The controller adopts one that is the agent's. */
  recordOwner: Owner;
  /** The drain under way on this node, or a new one. */
  drainOf(node: Node): Drain;
}

/** The agent knows more of its machine, so it gets the first chance to send the webhook's message. */
const AGENT_NOTIFY_MS = 2 * SECOND;
/** Keeps the Node's annotations far below their limit of 256 KiB. */
const MAX_RECORDED_PODS = 256;
/** Long enough for one try that times out, and a second. */
const WEBHOOK_FLUSH_MS = 7 * SECOND;

/** One notice, from the record on the Node to the finishing step. */
export class Termination {
  readonly notice: Notice & Timed;
  readonly outcome: Promise<Outcome>;
  readonly #options: Options;
  readonly #context: Context;
  readonly #entry: Entry;
  readonly #scope: AbortController;
  /** Dispatches "change" when the deadline moves. */
  readonly #changes = new EventTarget();
  #stoppedWith?: Outcome;
  #drain?: Drain;
  /** The Node as it was when a drain of it was found to be needed. */
  #undrained?: Node;
  /** When any notice's drain last emptied the Node. Kept here, as the Node may go. */
  #drainedAt = 0;
  /** The machine still ran when we joined the drain. */
  #wasRunning = false;
  #notified?: Promise<void>;
  #marking?: Marking;

  constructor(options: Options, context: Context) {
    this.notice = { ...options.notice, since: context.clock.now() };
    this.#options = options;
    this.#context = context;
    this.#entry = new Entry(this.notice, options.recordOwner, context);
    this.#scope = childController(context.signal);
    this.outcome = this.#run()
      .catch((error) => this.#interrupted(error))
      .then((outcome) => context.reporter.ended(this.notice, outcome));
  }

  get recordOwner(): Owner {
    return this.#options.recordOwner;
  }

  get #isAdopted(): boolean {
    return this.recordOwner !== this.#context.owner;
  }

  /** It has failed or been withdrawn, so a repeat must start afresh. */
  get stopped(): boolean {
    return this.#scope.signal.aborted && this.#stoppedWith?.result !== "abandoned";
  }

  /** Resolves once nothing is left to do, which is later than the outcome while a taint is being refused. */
  async settled(): Promise<void> {
    await this.outcome.then(() => this.#marking?.ended).catch(() => {});
    this.#scope.abort();
  }

  reschedule(deadline: number | undefined): void {
    if (deadline === this.notice.deadline) return;
    this.notice.deadline = deadline;
    for (const changes of [this.#changes, this.#drain?.changes]) changes?.dispatchEvent(new Event("change"));
  }

  observe(node: Node | undefined): void {
    if (node) this.#drainedAt = Math.max(this.#drainedAt, lastDrainedAt(node));
  }

  stop(result: Outcome["result"], why: string): void {
    this.#stoppedWith ??= { result, why };
    this.#scope.abort();
  }

  async #run(): Promise<Outcome> {
    const { giveUpAt, action } = this.notice;
    const underWay = childController(this.#scope.signal);
    if (giveUpAt !== undefined) void this.#giveUpIfStalled(giveUpAt, underWay.signal);
    await (this.#isAdopted ? this.#entry.read(this.#scope.signal) : this.#mark());
    const node = this.#requireNode();
    this.observe(node);
    this.notice.since = Date.parse(this.#entry.recordedOn()?.since ?? "") || this.notice.since;
    const isRepeat = this.#entry.recordedOn()?.drained;
    if (action === "drain" && !isRepeat) this.#undrained = node;
    if (action === "drain") await this.#empty(node, underWay.signal);
    underWay.abort();

    if (action === "drain" && this.#entry.recordedOn()) await this.#recordDrained();
    this.observe(this.#entry.node);
    const outcome = this.#outcome();
    if (!isRepeat) this.#report(outcome, node);
    await this.#finish(node);
    return outcome;
  }

  #outcome(): Outcome {
    if (this.notice.action === "cordon") return { result: "cordoned", why: "No drain was asked for" };
    const why = this.#failure();
    return why ? { result: "failed", why } : { result: "drained", why: "Its pods have left" };
  }

  #report({ result, why }: Outcome, node: Node): void {
    const { reporter } = this.#context;
    if (result === "failed") reporter.failed(this.notice, node, why);
    // That a dead machine has no pods is no success of ours.
    else if (this.#drain?.emptied !== "lost")
      reporter.acted(result === "drained" ? "cordon-and-drain" : "cordon", this.notice, node);
  }

  /** Why the drain has failed, if its machine went first. */
  #failure(isNodeGone = false): string | undefined {
    const { emptied, hadPods, podNames, blocker } = this.#drain ?? {};
    const isLost = emptied === "lost" || (isNodeGone && !emptied);
    if (!isLost || !this.#undrained || !this.notice.forced || this.#context.owner === "agent")
      return undefined;
    // Another notice's drain has done this one's work.
    if (this.#drainedAt >= this.notice.since) return undefined;
    if (hadPods) return `The machine stopped or was lost before its pods had left. ${blocker}`;
    // An agent also reports the termination that follows a drain, and its machine then ends at once.
    const wasEmpty = this.#drainedAt > 0 || (this.#wasRunning && podNames !== undefined);
    return this.#isAdopted && !wasEmpty
      ? "The machine stopped or was lost before its drain was recorded as done"
      : undefined;
  }

  async #giveUpIfStalled(giveUpAt: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.#context;
    const due = (): number => giveUpTime(giveUpAt, this.notice.since, this.#drain?.progressAt ?? 0);
    do await pause(clock, due() < Infinity ? due() - clock.now() : SECOND, signal);
    while (!signal.aborted && due() > clock.now());
    if (!signal.aborted)
      this.stop("abandoned", `The drain did not finish in time. ${this.#drain?.blocker ?? ""}`.trim());
  }

  async #interrupted(error: unknown): Promise<Outcome> {
    const outcome = this.#stoppedWith;
    this.#scope.abort();
    if (!outcome) throw error;
    await this.#marking?.ended;
    const { node } = this.#entry;
    const failure = outcome.result === "gone" && this.#failure(true);
    if (failure && this.#undrained) {
      this.#context.reporter.failed(this.notice, this.#undrained, failure);
      return { result: "failed", why: failure };
    }
    if (outcome.result === "abandoned") await this.#entry.amend(null, this.#context.signal);
    this.#context.reporter.stopped(this.notice, outcome, node);
    return outcome;
  }

  #requireNode(): Node {
    if (!this.#entry.node) this.stop("gone", `There is no Node ${this.notice.nodeName} for this machine`);
    this.#scope.signal.throwIfAborted();
    return this.#entry.node as Node;
  }

  #at(time: number, signal: AbortSignal, act: () => void): void {
    const { clock } = this.#context;
    if (time !== Infinity) void pause(clock, time - clock.now(), signal).then(() => signal.aborted || act());
  }

  /** Shows the other process that this one is handling the agent's notice. */
  #lease(): Partial<RecordedNotice> {
    const { policy, clock } = this.#context;
    if (this.recordOwner !== "agent" || policy.markOnly || this.notice.action !== "drain") return {};
    if (this.#entry.recordedOn()?.drained) return {};
    const until = new Date(clock.now() + leaseMsOf(this.notice)).toISOString();
    const surveyed = this.#drain?.podNames !== undefined;
    if (this.#isAdopted) return surveyed && this.notice.forced ? { adoptedUntil: until } : {};
    return { attendedUntil: until, ...(surveyed && { surveyed }) };
  }

  async #mark(): Promise<void> {
    const { notice } = this;
    const recorded = (): RecordedNotice => ({ ...toRecorded(notice, notice.since), ...this.#lease() });
    this.#marking = startMarking({ notice, entry: this.#entry, recorded }, this.#context, this.#scope.signal);
    const isWhole = await this.#marking.cleared;
    const node = this.#requireNode();
    if (this.#entry.recordedOn()?.drained) return;
    this.#context.reporter.noticed(notice, node);
    if (isWhole) this.#context.reporter.acted("pre-drain", notice, node);
  }

  /** Waits for as long as the agent runs the drain itself. */
  async #takeOver(view: NodeView, signal: AbortSignal): Promise<void> {
    await view.waitUntil((node) => adoptionTime(this.notice, this.#entry.recordedOn(node)));
    await this.#entry.read(signal);
    const recorded = this.#entry.recordedOn(this.#requireNode());
    if (!recorded) this.stop("withdrawn", "The agent withdrew the notice");
    if (recorded?.drained) this.stop("drained", "The agent drained it");
    this.#context.reporter.noticed(this.notice, this.#requireNode());
  }

  async #empty(node: Node, signal: AbortSignal): Promise<void> {
    const { policy, owner, reporter } = this.#context;
    const view = new NodeView(node, this.#context, signal);
    if (this.#isAdopted) await this.#takeOver(view, signal);
    void this.#supervise(signal).catch(() => {});
    this.#at(overdueTime(this.notice, policy.overdueAfterMs), signal, () => {
      const blocker = this.#drain?.blocker ?? "The controller has not drained the node";
      reporter.acted("cordon-and-drain", this.notice, node, new Error(`${blocker}; still trying`));
      void this.#notify(node);
    });
    if (policy.markOnly) {
      if (policy.evictByTaint) void this.#evictByTaint(node, signal).catch(() => {});
      await view.waitUntil((latest) => (this.#entry.recordedOn(latest)?.drained ? 0 : Infinity));
      return;
    }
    this.#wasRunning = !isMachineLost(this.#entry.node);
    this.#drain = this.#options.drainOf(node);
    const abandon = (why: string): void => this.stop("abandoned", why);
    const { veto, gate, finish } = this.#options;
    // The next leader carries on from the record, but a finishing step is best run by us.
    const movesSelf = owner === "controller" && !finish;
    await this.#drain.join({ notice: this.notice, veto, gate, movesSelf, abandon }, signal);
  }

  async #evictByTaint(node: Node, signal: AbortSignal): Promise<void> {
    const parts = { notice: this.notice, entry: this.#entry, node, changes: this.#changes };
    await evictByTaint(parts, this.#context, signal);
    this.#context.reporter.tainted(this.notice, node);
    this.#options.tainted?.();
    await this.#notify(node);
  }

  /** Renews the lease, and ends a drain whose Node or record someone has removed. */
  async #supervise(signal: AbortSignal): Promise<void> {
    for (let ms = this.#isAdopted ? SECOND / 2 : checkMsOf(this.notice); ; ms = checkMsOf(this.notice)) {
      const wasRecorded = this.#entry.recordedOn() !== undefined;
      await pause(this.#context.clock, ms, signal);
      const { deadline } = toRecorded(this.notice, this.notice.since);
      const change = { ...(!this.#isAdopted && { deadline }), ...this.#lease() };
      signal.throwIfAborted();
      // Where the machine goes regardless, it does no harm to learn of a removal only from the watch.
      if (this.notice.forced && this.#entry.seemsAmended(change)) continue;
      await this.#entry.amend(change, signal);
      this.#requireNode();
      if (wasRecorded && !this.#entry.recordedOn()) this.stop("withdrawn", "Its record was removed");
    }
  }

  async #recordDrained(): Promise<void> {
    const hasWebhook = this.#isAdopted && this.#context.reporter.hasWebhook;
    const pods = hasWebhook && { pods: this.#drain?.podNames?.slice(0, MAX_RECORDED_PODS) };
    const leases = { attendedUntil: undefined, surveyed: undefined, adoptedUntil: undefined };
    const owners = [...(this.#drain?.returns.owners ?? [])];
    const returning = owners.length > 0 && { returning: owners };
    const isFirst = this.#drain?.emptied === "drained" && !this.#entry.recordedOn()?.drained;
    const time = isFirst && { drainedAt: new Date(this.#context.clock.now()).toISOString() };
    await this.#entry.amend({ drained: true, ...time, ...leases, ...pods, ...returning }, this.#scope.signal);
    // Once uncordoned the node may have new pods, so the machine must not be terminated.
    if (this.#entry.node && !this.#entry.recordedOn()) this.stop("withdrawn", "Its record was removed");
    if (!this.notice.forced) this.#requireNode();
    this.#scope.signal.throwIfAborted();
  }

  /** Resolves once the claim is settled. The message is sent in the background. */
  #notify(node: Node): Promise<void> {
    const { reporter } = this.#context;
    if (!reporter.hasWebhook) return Promise.resolve();
    const pods = (): string[] => this.#drain?.podNames ?? this.#entry.recordedOn()?.pods ?? [];
    this.#notified ??= this.#entry.claimNotification(this.#scope.signal).then(
      (claimed) => void (claimed && reporter.notify(this.notice, node, pods())),
      () => {},
    );
    return this.#notified;
  }

  async #finish(node: Node): Promise<void> {
    const { policy, reporter, owner } = this.#context;
    const { finish } = this.#options;
    if (this.#isAdopted && reporter.hasWebhook) await sleep(AGENT_NOTIFY_MS, this.#scope.signal);
    await this.#notify(node);
    // The agent's finishing step ends the agent, and would take the message with it.
    if (finish && owner === "agent")
      await Promise.race([reporter.flush(), sleep(WEBHOOK_FLUSH_MS, this.#scope.signal)]);
    this.#scope.signal.throwIfAborted();
    try {
      await finish?.();
      if (finish) reporter.acted("post-drain", this.notice, node);
    } catch (error) {
      if (!this.#scope.signal.aborted) reporter.acted("post-drain", this.notice, node, error);
      throw error;
    }
    const { action, reason, since } = this.notice;
    if (!policy.outOfServiceTaint || action !== "drain" || reason === "ScaleDown") return;
    if (this.#isAdopted || this.#scope.signal.aborted) return;
    await this.#entry
      .add(toRecorded(this.notice, since), { taints: [OUT_OF_SERVICE], labels: {} })
      .catch((error) => reporter.acted("post-drain", this.notice, node, error));
  }
}
