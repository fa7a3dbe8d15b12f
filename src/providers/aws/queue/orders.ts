import { NODES } from "../../../kube/resources.ts";
import { amendNotice } from "../../../retirement/marks.ts";
import type { Notice } from "../../../retirement/notice.ts";
import { childController } from "../../../runtime/signals.ts";
import type { LeaderContext } from "../../context.ts";
import type { HookKeeper } from "./hook-keeper.ts";
import { type Order, type Origin, ordersOn, type RecordedOrder } from "./notices.ts";

/** Without a notice, it stands for an event that ended before its start was reported. */
interface Job {
  notice?: Notice;
  done: Promise<void>;
}

/** How many keys are remembered, so that a late duplicate starts nothing. */
const REMEMBERED = 20_000;

const keyOf = (instanceId: string, event: string): string => `${instanceId} ${event}`;

function keysOf({ notice: { instanceId, eventId }, origin }: Order): string[] {
  return [eventId, origin.occasion].flatMap((event) => (event ? keyOf(instanceId, event) : []));
}

/** Carries out each order once, however many messages and records call for it. */
export class Orders {
  readonly #term: LeaderContext;
  readonly #hooks: HookKeeper;
  readonly #jobs = new Map<string, Job>();

  constructor(term: LeaderContext, hooks: HookKeeper) {
    this.#term = term;
    this.#hooks = hooks;
  }

  /** Resolves when the node is drained and its hook completed, or when there is no more need. */
  carryOut(order: Order): Promise<void> {
    const known = this.#known(order);
    if (!known) return this.#start(order, this.#retire(order));
    if (known.notice?.reason === "Maintenance")
      this.#term.retirer.reschedule({ ...known.notice, deadline: order.notice.deadline });
    return known.done;
  }

  /** Takes up what a Node's record holds, unless that is in hand. */
  async resume(order: RecordedOrder): Promise<void> {
    if (this.#known(order)) return;
    const { notice, finished } = order;
    await this.#start(order, finished ? Promise.resolve() : this.#retireIfStillRecorded(notice));
  }

  async withdraw({ nodeName, eventId }: Notice, why: string): Promise<void> {
    const { retirer, cache, log } = this.#term;
    cache.nodes.observe(await retirer.withdraw(nodeName, eventId));
    log.info({ node_name: nodeName, "event-id": eventId }, `Withdrew the notice: ${why}`);
  }

  /** For word that an event is over, which may overtake the word that it is coming. */
  async callOff(instanceId: string, occasion: string): Promise<void> {
    const key = keyOf(instanceId, occasion);
    const { notice } = this.#jobs.get(key) ?? {};
    if (notice) await this.withdraw(notice, "AWS Health has closed the event");
    this.#remember(key, { done: Promise.resolve() });
  }

  #known(order: Order): Job | undefined {
    return keysOf(order)
      .map((key) => this.#jobs.get(key))
      .find(Boolean);
  }

  #start(order: Order, done: Promise<void>): Promise<void> {
    for (const key of keysOf(order)) this.#remember(key, { notice: order.notice, done });
    done.catch(() => {
      for (const key of keysOf(order)) this.#jobs.delete(key);
    });
    return done;
  }

  #remember(key: string, job: Job): void {
    this.#jobs.set(key, job);
    if (this.#jobs.size > REMEMBERED) this.#jobs.delete(this.#jobs.keys().next().value ?? "");
  }

  /** The cache may show a notice that has just been finished or withdrawn. */
  async #retireIfStillRecorded({ nodeName, eventId }: Notice): Promise<void> {
    const { kube, signal } = this.#term;
    const node = await kube.get(NODES, nodeName, { signal });
    const order = node && ordersOn(node).find(({ notice }) => notice.eventId === eventId);
    if (order && !order.finished) await this.#retire(order);
  }

  async #retire({ notice, origin }: Order): Promise<void> {
    const { retirer, signal } = this.#term;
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
      const { result } = await retirer.retire({ ...notice, origin }, { finish });
      // The step is not run where the Node has gone, or where this call joined an earlier one.
      if (!finished && result !== "withdrawn" && result !== "abandoned") await finish();
    } finally {
      scope.abort();
    }
  }

  async #record({ nodeName, eventId }: Notice, origin: Origin): Promise<void> {
    const { kube, signal } = this.#term;
    await kube.update(NODES, nodeName, (node) => amendNotice(node, "controller", eventId, { origin }), {
      signal,
    });
  }
}
