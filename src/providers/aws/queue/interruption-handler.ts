import type { Node } from "../../../api/objects.ts";
import type { Patch } from "../../../kube/client.ts";
import { NODES } from "../../../kube/resources.ts";
import { childController } from "../../../runtime/signals.ts";
import { amendNotice } from "../../../termination/marks.ts";
import type { Notice } from "../../../termination/notice.ts";
import type { LeaderContext } from "../../context.ts";
import type { LifecycleHooks } from "./lifecycle-hooks.ts";
import { type Interruption, interruptionsOn, type Origin, type RecordedInterruption } from "./notices.ts";

/** Without a notice, it stands for an event that ended before its start was reported. */
interface Job {
  notice?: Notice;
  done: Promise<void>;
}

/** How many keys are remembered, so that a late duplicate starts nothing. */
const REMEMBERED = 20_000;

const keyOf = (instanceId: string, event: string): string => `${instanceId} ${event}`;

function keysOf({ notice: { instanceId, eventId }, origin }: Interruption): string[] {
  return [eventId, origin.occasion].flatMap((event) => (event ? keyOf(instanceId, event) : []));
}

/** Drains once for each interruption, however many messages and records call for it. */
export class InterruptionHandler {
  readonly #context: LeaderContext;
  readonly #hooks: LifecycleHooks;
  readonly #jobs = new Map<string, Job>();

  constructor(context: LeaderContext, hooks: LifecycleHooks) {
    this.#context = context;
    this.#hooks = hooks;
  }

  /** Resolves when the node is drained and its hook completed, or when there is no more need. */
  handle(interruption: Interruption): Promise<void> {
    const known = this.#known(interruption);
    if (!known) return this.#start(interruption, this.#terminate(interruption));
    if (known.notice?.reason === "Maintenance")
      this.#context.terminator.reschedule({ ...known.notice, deadline: interruption.notice.deadline });
    return known.done;
  }

  /** Resumes a notice that is recorded on a Node, unless it is already being handled. */
  async resume(interruption: RecordedInterruption): Promise<void> {
    if (this.#known(interruption)) return;
    const { notice, finished } = interruption;
    await this.#start(interruption, finished ? Promise.resolve() : this.#terminateIfRecorded(notice));
  }

  async withdraw({ nodeName, eventId }: Notice, why: string): Promise<void> {
    const { terminator, cache, log } = this.#context;
    cache.nodes.observe(await terminator.withdraw(nodeName, eventId));
    log.info({ node_name: nodeName, "event-id": eventId }, `Withdrew the notice: ${why}`);
  }

  /** The message that closes an event may arrive before the one that announces it. */
  async cancel(instanceId: string, occasion: string): Promise<void> {
    const key = keyOf(instanceId, occasion);
    const { notice } = this.#jobs.get(key) ?? {};
    if (notice) await this.withdraw(notice, "AWS Health has closed the event");
    this.#remember(key, { done: Promise.resolve() });
  }

  #known(interruption: Interruption): Job | undefined {
    return keysOf(interruption)
      .map((key) => this.#jobs.get(key))
      .find(Boolean);
  }

  #start(interruption: Interruption, done: Promise<void>): Promise<void> {
    for (const key of keysOf(interruption)) this.#remember(key, { notice: interruption.notice, done });
    done.catch(() => {
      for (const key of keysOf(interruption)) this.#jobs.delete(key);
    });
    return done;
  }

  #remember(key: string, job: Job): void {
    this.#jobs.set(key, job);
    if (this.#jobs.size > REMEMBERED) this.#jobs.delete(this.#jobs.keys().next().value ?? "");
  }

  /** The cache may show a notice that has just been finished or withdrawn. */
  async #terminateIfRecorded({ nodeName, eventId }: Notice): Promise<void> {
    const { kube, signal } = this.#context;
    const node = await kube.get(NODES, nodeName, { signal });
    const interruption = node && interruptionsOn(node).find(({ notice }) => notice.eventId === eventId);
    if (interruption && !interruption.finished) await this.#terminate(interruption);
  }

  async #terminate({ notice, origin }: Interruption): Promise<void> {
    const { terminator, signal } = this.#context;
    const scope = childController(signal);
    const { hook, sentAt } = origin;
    if (hook) void this.#hooks.keepAlive(notice.instanceId, hook, sentAt, scope.signal);
    let finished = false;
    const finish = async (): Promise<void> => {
      if (hook) {
        await this.#hooks.complete(notice.instanceId, hook, scope.signal);
        scope.abort();
        await this.#record(notice, { ...origin, hook: undefined });
      }
      finished = true;
    };
    try {
      const { result } = await terminator.handle({ ...notice, origin }, { finish });
      // `finish` is not run where the Node has gone, or where this call joined an earlier one.
      if (!finished && result !== "withdrawn" && result !== "abandoned") await finish();
    } finally {
      scope.abort();
    }
  }

  async #record({ nodeName, eventId }: Notice, origin: Origin): Promise<void> {
    const { kube, cache, signal } = this.#context;
    const amend = (node: Node): Patch | undefined => amendNotice(node, "controller", eventId, { origin });
    const cached = cache.nodes.get(nodeName);
    // Only a fresh read can show that no write is needed.
    await kube.update(NODES, nodeName, amend, { signal, known: cached && amend(cached) && cached });
  }
}
