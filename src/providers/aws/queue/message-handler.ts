import { Outage } from "../../../runtime/log.ts";
import { backoffMs, MINUTE, SECOND, sleep } from "../../../runtime/time.ts";
import {
  type InstanceFacts,
  type InstanceLookup,
  instanceLookup,
  lifecycleStateLookup,
} from "../client/instance-facts.ts";
import type { AwsLeaderContext } from "../context.ts";
import { InterruptionHandler } from "./interruption-handler.ts";
import { InterruptionReconciler } from "./interruption-reconciler.ts";
import { type HookTimings, LifecycleHooks } from "./lifecycle-hooks.ts";
import type { HookMessage, InterruptionMessage, Message } from "./message.ts";
import { NodeFinder, type NodeQuery } from "./node-finder.ts";
import { interruptionFor } from "./notices.ts";
import {
  type Decision,
  deleted,
  type Filters,
  isGroupsOwnHook,
  kept,
  screen,
  withoutNode,
} from "./triage.ts";

export interface MessageHandlerOptions extends Filters, HookTimings {
  providerIdOnly: boolean;
  visibilitySeconds: number;
}

/** A Spot warning cannot wait for its redelivery, so failures are first retried here. */
const ATTEMPTS = 6;
/** A machine that is being warmed may never join. This long is left to its user data. */
const WARMING_MS = 2 * MINUTE;

/** Acts on a message, and decides whether it is deleted. */
export class MessageHandler {
  readonly #context: AwsLeaderContext;
  readonly #options: MessageHandlerOptions;
  readonly #onFailure: (error: unknown) => void;
  readonly #describe: InstanceLookup;
  readonly #lifecycleStateOf: (id: string) => Promise<string | undefined>;
  readonly #nodes: NodeFinder;
  readonly #hooks: LifecycleHooks;
  readonly #interruptions: InterruptionHandler;
  readonly #reconciler: InterruptionReconciler;
  readonly #outage: Outage;

  constructor(
    context: AwsLeaderContext,
    options: MessageHandlerOptions,
    onFailure: (error: unknown) => void,
  ) {
    this.#context = context;
    this.#options = options;
    this.#onFailure = onFailure;
    this.#describe = instanceLookup(context.aws);
    this.#lifecycleStateOf = lifecycleStateLookup(context.aws);
    this.#nodes = new NodeFinder(context);
    this.#hooks = new LifecycleHooks(context.aws, options, context.log);
    this.#interruptions = new InterruptionHandler(context, this.#hooks);
    this.#reconciler = new InterruptionReconciler(context, this.#interruptions, this.#describe);
    this.#outage = new Outage(context.log, "Acting on a message");
    this.#reconciler.start();
  }

  /** Never rejects. `keepHidden` is called once the work is known to be this cluster's. */
  async handle(message: Message, keepHidden: () => void): Promise<Decision> {
    const { signal } = this.#context;
    for (let attempt = 0; attempt < ATTEMPTS && !signal.aborted; attempt++) {
      try {
        const decision = await this.#attempt(message, keepHidden);
        if (attempt > 0) this.#outage.succeeded();
        return decision;
      } catch (error) {
        if (signal.aborted) break;
        this.#outage.failed(error);
        this.#onFailure(error);
        await sleep(backoffMs(attempt, SECOND / 2, 10 * SECOND), signal);
      }
    }
    return kept("acting on it failed");
  }

  async #attempt(message: Message, keepHidden: () => void): Promise<Decision> {
    if (message.kind === "start" || message.kind === "launch") this.#reconciler.requeue();
    if (message.kind === "start") return deleted("the instance is not stopping");
    if (isGroupsOwnHook(message)) return deleted("its NodeGroup serves that hook");
    if (message.kind === "maintenanceOver") {
      await this.#interruptions.cancel(message.instanceId, message.arn);
      return deleted("the maintenance is over");
    }
    const instance = await this.#describe(message.instanceId);
    const decision = screen(message, instance, this.#options, this.#context.clock.now());
    if (decision) return decision;
    return message.kind === "launch"
      ? this.#completeLaunch(message, instance, keepHidden)
      : this.#terminate(message, instance, keepHidden);
  }

  #query({ instanceId }: Message, instance: InstanceFacts | undefined): NodeQuery {
    return { instanceId, privateDnsName: (!this.#options.providerIdOnly && instance?.privateDnsName) || "" };
  }

  /** Waits no longer than the visibility time-out, because the message may be another cluster's. */
  async #completeLaunch(
    message: HookMessage,
    instance: InstanceFacts | undefined,
    keepHidden: () => void,
  ): Promise<Decision> {
    const { instanceId, hook, toPool, time } = message;
    const warmedAt = toPool ? time + WARMING_MS : Infinity;
    const timeoutMs = Math.min(
      (this.#options.visibilitySeconds - 1) * SECOND,
      warmedAt - this.#context.clock.now(),
    );
    const isReady = await this.#nodes.becomesReady(this.#query(message, instance), timeoutMs);
    if (!isReady && this.#context.clock.now() < warmedAt) return kept("the instance has no Ready Node yet");
    const node = toPool && (await this.#nodes.find(this.#query(message, instance)));
    // The end of the hook stops the machine, and its Node may have pods. A late message finds it in service.
    if (node && (await this.#lifecycleStateOf(instanceId))?.startsWith("Warmed:")) {
      keepHidden();
      const now = this.#context.clock.now();
      const { notice, origin } = interruptionFor({ ...message, kind: "terminate" }, node, instance, now);
      const description = `Instance ${instanceId} has joined the cluster on its way into a warm pool`;
      await this.#interruptions.handle({ notice: { ...notice, description }, origin });
    } else await this.#hooks.complete(instanceId, hook, this.#context.signal);
    return deleted("the launch hook is completed");
  }

  async #terminate(
    message: InterruptionMessage,
    instance: InstanceFacts | undefined,
    keepHidden: () => void,
  ): Promise<Decision> {
    const node = await this.#nodes.find(this.#query(message, instance));
    if (node) {
      keepHidden();
      await this.#interruptions.handle(interruptionFor(message, node, instance, this.#context.clock.now()));
      return deleted("its work is done");
    }
    const decision = withoutNode(message, instance, this.#options);
    // Auto Scaling waits on the hook even of an instance that EC2 has terminated.
    if (decision.action === "delete" && message.kind === "terminate" && instance)
      await this.#hooks.complete(message.instanceId, message.hook, this.#context.signal);
    return decision;
  }
}
