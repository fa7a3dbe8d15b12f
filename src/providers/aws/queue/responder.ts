import { type InstanceFacts, type InstanceLookup, instanceLookup } from "../client/instance-facts.ts";
import { Outage } from "../../../runtime/log.ts";
import { backoffMs, MINUTE, SECOND, sleep } from "../../../runtime/time.ts";
import type { LeaderContext } from "../../context.ts";
import { Aftercare } from "./aftercare.ts";
import { HookKeeper, type HookTimings } from "./hook-keeper.ts";
import type { HookNews, Interruption, News } from "./news.ts";
import { NodeFinder, type Sought } from "./node-finder.ts";
import { orderFor } from "./notices.ts";
import { Orders } from "./orders.ts";
import { deleted, isGroupsOwnHook, kept, type Rules, screen, type Verdict, withoutNode } from "./triage.ts";

export interface ResponderOptions extends Rules, HookTimings {
  providerIdOnly: boolean;
  visibilitySeconds: number;
}

/** A Spot warning cannot wait for its redelivery, so failures are first retried here. */
const ATTEMPTS = 6;
/** A machine that is being warmed may never join. This long is left to its user data. */
const WARMING_MS = 2 * MINUTE;

/** Does what a piece of news calls for, and says what is to become of its message. */
export class Responder {
  readonly #term: LeaderContext;
  readonly #options: ResponderOptions;
  readonly #onFailure: (error: unknown) => void;
  readonly #describe: InstanceLookup;
  readonly #nodes: NodeFinder;
  readonly #hooks: HookKeeper;
  readonly #orders: Orders;
  readonly #aftercare: Aftercare;
  readonly #outage: Outage;

  constructor(term: LeaderContext, options: ResponderOptions, onFailure: (error: unknown) => void) {
    this.#term = term;
    this.#options = options;
    this.#onFailure = onFailure;
    this.#describe = instanceLookup(term.aws);
    this.#nodes = new NodeFinder(term);
    this.#hooks = new HookKeeper(term.aws, options, term.log);
    this.#orders = new Orders(term, this.#hooks);
    this.#aftercare = new Aftercare(term, this.#orders, this.#describe);
    this.#outage = new Outage(term.log, "Acting on a message");
    this.#aftercare.start();
  }

  /** Never rejects. `hold` is called once the work is known to be this cluster's. */
  async respond(news: News, hold: () => void): Promise<Verdict> {
    const { signal } = this.#term;
    for (let attempt = 0; attempt < ATTEMPTS && !signal.aborted; attempt++) {
      try {
        const verdict = await this.#attempt(news, hold);
        if (attempt > 0) this.#outage.succeeded();
        return verdict;
      } catch (error) {
        if (signal.aborted) break;
        this.#outage.failed(error);
        this.#onFailure(error);
        await sleep(backoffMs(attempt, SECOND / 2, 10 * SECOND), signal);
      }
    }
    return kept("acting on it failed");
  }

  async #attempt(news: News, hold: () => void): Promise<Verdict> {
    if (news.kind === "start" || news.kind === "launch") this.#aftercare.reviewSoon();
    if (news.kind === "start") return deleted("the instance is not stopping");
    if (isGroupsOwnHook(news)) return deleted("its NodeGroup serves that hook");
    if (news.kind === "maintenanceOver") {
      await this.#orders.callOff(news.instanceId, news.arn);
      return deleted("the maintenance is over");
    }
    const instance = await this.#describe(news.instanceId);
    const verdict = screen(news, instance, this.#options, Date.now());
    if (verdict) return verdict;
    return news.kind === "launch" ? this.#admit(news, instance) : this.#retire(news, instance, hold);
  }

  #sought({ instanceId }: News, instance: InstanceFacts | undefined): Sought {
    return { instanceId, privateDnsName: (!this.#options.providerIdOnly && instance?.privateDnsName) || "" };
  }

  /** Lets the message go each time that it is due again: it may be another cluster's. */
  async #admit(news: HookNews, instance: InstanceFacts | undefined): Promise<Verdict> {
    const { instanceId, hook, toPool, time } = news;
    const warmedAt = toPool ? time + WARMING_MS : Infinity;
    const patienceMs = Math.min((this.#options.visibilitySeconds - 1) * SECOND, warmedAt - Date.now());
    const isReady = await this.#nodes.becomesReady(this.#sought(news, instance), patienceMs);
    if (!isReady && Date.now() < warmedAt) return kept("the instance has no Ready Node yet");
    await this.#hooks.complete(instanceId, hook, this.#term.signal);
    return deleted("the launch hook is completed");
  }

  async #retire(news: Interruption, instance: InstanceFacts | undefined, hold: () => void): Promise<Verdict> {
    const node = await this.#nodes.find(this.#sought(news, instance));
    if (node) {
      hold();
      await this.#orders.carryOut(orderFor(news, node, instance, Date.now()));
      return deleted("its work is done");
    }
    const verdict = withoutNode(news, instance, this.#options);
    // Auto Scaling waits on the hook even of an instance that EC2 has terminated.
    if (verdict.action === "delete" && news.kind === "terminate" && instance)
      await this.#hooks.complete(news.instanceId, news.hook, this.#term.signal);
    return verdict;
  }
}
