import type { Node } from "../../../api/objects.ts";
import { type InstanceLookup, lifecycleStateLookup } from "../client/instance-facts.ts";
import { isNodeReady } from "../../../inventory/inventory.ts";
import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { Outage } from "../../../runtime/log.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { LeaderContext } from "../../context.ts";
import { ordersOn, type RecordedOrder } from "./notices.ts";
import type { Orders } from "./orders.ts";
import { whyOver } from "./triage.ts";

const REVIEW_MS = 15 * SECOND;
/** As many as one call to EC2 can ask about. */
const AT_ONCE = 200;

const cameBack = (node: Node, previous: Node | undefined): boolean =>
  isNodeReady(node) &&
  (!isNodeReady(previous) || node.status?.nodeInfo?.bootID !== previous?.status?.nodeInfo?.bootID);

/** Looks after the notices that are recorded on Nodes: resumes the unfinished, and withdraws those that are over. */
export class Aftercare {
  readonly #term: LeaderContext;
  readonly #orders: Orders;
  readonly #describe: InstanceLookup;
  readonly #lifecycleStateOf: (id: string) => Promise<string | undefined>;
  readonly #reviews: WorkQueue;
  readonly #resuming: Outage;

  constructor(term: LeaderContext, orders: Orders, describe: InstanceLookup) {
    const { aws, log, signal } = term;
    this.#term = term;
    this.#orders = orders;
    this.#describe = describe;
    this.#lifecycleStateOf = lifecycleStateLookup(aws);
    this.#resuming = new Outage(log, "Finishing a recorded notice");
    const work = (): Promise<Result> => this.#review();
    this.#reviews = new WorkQueue({ name: "Reviewing", log, signal, concurrency: 1, work });
  }

  /** When this returns, the records are known to `Orders`, and a message can be matched against them. */
  start(): void {
    const { cache, signal } = this.#term;
    this.#resumeAll();
    this.reviewSoon();
    cache.nodes.onChange((node, previous) => {
      if (node && cameBack(node, previous) && ordersOn(node).length > 0) this.reviewSoon();
    }, signal);
  }

  reviewSoon(): void {
    this.#reviews.add("notices", SECOND / 2);
  }

  #resumeAll(): RecordedOrder[] {
    const { cache, signal } = this.#term;
    const recorded = cache.nodes.list().flatMap(ordersOn);
    for (const order of recorded) {
      this.#orders.resume(order).catch((error) => signal.aborted || this.#resuming.failed(error));
    }
    return recorded;
  }

  async #review(): Promise<Result> {
    await eachOf(this.#resumeAll(), AT_ONCE, (order) => this.#withdrawIfOver(order));
    return { requeueAfterMs: REVIEW_MS };
  }

  async #withdrawIfOver(order: RecordedOrder): Promise<void> {
    const { notice, origin } = order;
    const instance = await this.#describe(notice.instanceId);
    let why = whyOver(order, { instance }, Date.now());
    // A pool that keeps its members running leaves no trace in EC2.
    if (!why && origin.toPool && instance?.state === "running") {
      const lifecycleState = await this.#lifecycleStateOf(notice.instanceId);
      why = whyOver(order, { instance, lifecycleState }, Date.now());
    }
    if (why) await this.#orders.withdraw(notice, why);
  }
}
