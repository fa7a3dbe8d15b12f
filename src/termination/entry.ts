import { LABELS } from "../api/marks.ts";
import type { Node } from "../api/objects.ts";
import { parseProviderId } from "../api/provider-id.ts";
import { mayBeSameMachine, type Owner, type RecordedNotice } from "../api/termination.ts";
import type { Patch } from "../kube/client.ts";
import { NODES } from "../kube/resources.ts";
import { keepTrying } from "../runtime/retry.ts";
import type { Context } from "./context.ts";
import { addNotice, amendNotice, isNotified, type Marks, recordedNotice } from "./marks.ts";
import type { Notice } from "./notice.ts";

/** One notice's entry in a Node's record. Every write is a compare-and-set. */
export class Entry {
  /** The Node as last read or written. */
  node: Node | undefined;
  readonly #notice: Notice;
  readonly #owner: Owner;
  readonly #context: Context;

  constructor(notice: Notice, owner: Owner, context: Context) {
    this.#notice = notice;
    this.#owner = owner;
    this.#context = context;
  }

  recordedOn(node = this.node): RecordedNotice | undefined {
    return node && recordedNotice(node, this.#owner, this.#notice.eventId);
  }

  read(signal: AbortSignal): Promise<void> {
    return this.#keepTrying(() => undefined, signal);
  }

  /** Tried once, and not cut short by a withdrawal: a write that was cut short could land after it. */
  add(recorded: RecordedNotice, marks: Marks, onlyIf = (_: Node): boolean => true): Promise<void> {
    const author = { owner: this.#owner, instanceId: this.#notice.instanceId };
    const change = (node: Node): Patch | undefined =>
      onlyIf(node) ? addNotice(node, author, recorded, marks) : undefined;
    return this.#write(change, this.#context.signal);
  }

  /** Outlasts an outage. Null removes the entry. */
  amend(change: Partial<RecordedNotice> | null, signal: AbortSignal): Promise<void> {
    return this.#keepTrying((node) => amendNotice(node, this.#owner, this.#notice.eventId, change), signal);
  }

  /** Whether the cache, which may be behind, shows the entry with this change already made. */
  seemsAmended(change: Partial<RecordedNotice>): boolean {
    const cached = this.#context.watches.cachedNode(this.#notice.nodeName);
    if (!cached || !this.#isSameMachine(cached) || !this.recordedOn(cached)) return false;
    return !amendNotice(cached, this.#owner, this.#notice.eventId, change);
  }

  /** True for the one process that is to send the webhook for this event. */
  async claimNotification(signal: AbortSignal): Promise<boolean> {
    let claimed = false;
    await this.#keepTrying((node) => {
      const recorded = this.recordedOn(node);
      claimed = !recorded || !isNotified(node, this.#owner, recorded);
      return claimed ? amendNotice(node, this.#owner, this.#notice.eventId, { notified: true }) : undefined;
    }, signal);
    return claimed;
  }

  #keepTrying(change: (node: Node) => Patch | undefined, signal: AbortSignal): Promise<void> {
    const what = `Updating the record on ${this.#notice.nodeName}`;
    return keepTrying(what, { log: this.#context.log, signal }, () => this.#write(change, signal));
  }

  async #write(change: (node: Node) => Patch | undefined, signal: AbortSignal): Promise<void> {
    const ifSameMachine = (node: Node): Patch | undefined => {
      if (!this.#isSameMachine(node)) return undefined;
      this.node = node;
      return change(node);
    };
    const { kube, watches } = this.#context;
    const cached = watches.cachedNode(this.#notice.nodeName);
    // A write from a stale copy is refused, but only a fresh read can show that none is needed.
    const known = cached && this.#isSameMachine(cached) && change(cached) ? cached : undefined;
    const node = await kube.update(NODES, this.#notice.nodeName, ifSameMachine, { signal, known });
    this.node = node && this.#isSameMachine(node) ? node : undefined;
    watches.observeNode(node);
  }

  /** EC2 names a Node after its address, which the next machine may get. An agent is its own proof. */
  #isSameMachine(node: Node): boolean {
    if (this.#context.owner === "agent") return true;
    const machine = parseProviderId(node.spec?.providerID);
    const id = machine?.id ?? node.metadata.labels?.[LABELS.instanceId] ?? "";
    const isEc2 = machine ? machine.cloud === "aws" : /^i-[0-9a-f]{8,17}$/.test(id);
    return !isEc2 || mayBeSameMachine(id, this.#notice.instanceId);
  }
}
