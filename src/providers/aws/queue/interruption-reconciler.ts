import type { Node } from "../../../api/objects.ts";
import { isNodeReady } from "../../../inventory/inventory.ts";
import { type Result, WorkQueue } from "../../../kube/work-queue.ts";
import { eachOf } from "../../../runtime/collections.ts";
import { Outage } from "../../../runtime/log.ts";
import { SECOND } from "../../../runtime/time.ts";
import { type InstanceLookup, lifecycleStateLookup } from "../client/instance-facts.ts";
import type { AwsLeaderContext } from "../context.ts";
import type { InterruptionHandler } from "./interruption-handler.ts";
import { interruptionsOn, type RecordedInterruption } from "./notices.ts";
import { whyOver } from "./triage.ts";

const RESYNC_MS = 15 * SECOND;
/** As many as one call to EC2 can ask about. */
const AT_ONCE = 200;

const cameBack = (node: Node, previous: Node | undefined): boolean =>
  isNodeReady(node) &&
  (!isNodeReady(previous) || node.status?.nodeInfo?.bootID !== previous?.status?.nodeInfo?.bootID);

/** Resumes the unfinished notices that are recorded on Nodes, and withdraws those that are over. */
export class InterruptionReconciler {
  readonly #context: AwsLeaderContext;
  readonly #interruptions: InterruptionHandler;
  readonly #describe: InstanceLookup;
  readonly #lifecycleStateOf: (id: string) => Promise<string | undefined>;
  readonly #queue: WorkQueue;
  readonly #resuming: Outage;

  constructor(context: AwsLeaderContext, interruptions: InterruptionHandler, describe: InstanceLookup) {
    const { aws, log, signal } = context;
    this.#context = context;
    this.#interruptions = interruptions;
    this.#describe = describe;
    this.#lifecycleStateOf = lifecycleStateLookup(aws);
    this.#resuming = new Outage(log, "Finishing a recorded notice");
    const work = (): Promise<Result> => this.#reconcile();
    this.#queue = new WorkQueue({ name: "Reviewing", log, signal, concurrency: 1, work });
  }

  /** When this returns, the records are known to `InterruptionHandler`, and a message can be matched against them. */
  start(): void {
    const { cache, signal } = this.#context;
    this.#resumeAll();
    this.requeue();
    cache.nodes.onChange((node, previous) => {
      if (node && cameBack(node, previous) && interruptionsOn(node).length > 0) this.requeue();
    }, signal);
  }

  requeue(): void {
    this.#queue.add("notices", SECOND / 2);
  }

  #resumeAll(): RecordedInterruption[] {
    const { cache, signal } = this.#context;
    const recorded = cache.nodes.list().flatMap(interruptionsOn);
    for (const interruption of recorded) {
      this.#interruptions
        .resume(interruption)
        .catch((error) => signal.aborted || this.#resuming.failed(error));
    }
    return recorded;
  }

  async #reconcile(): Promise<Result> {
    await eachOf(this.#resumeAll(), AT_ONCE, (interruption) => this.#withdrawIfOver(interruption));
    return { requeueAfterMs: RESYNC_MS };
  }

  async #withdrawIfOver(interruption: RecordedInterruption): Promise<void> {
    const { notice, origin } = interruption;
    const instance = await this.#describe(notice.instanceId);
    let why = whyOver(interruption, { instance }, this.#context.clock.now());
    // A pool that keeps its members running leaves no trace in EC2.
    if (!why && origin.toPool && instance?.state === "running") {
      const lifecycleState = await this.#lifecycleStateOf(notice.instanceId);
      why = whyOver(interruption, { instance, lifecycleState }, this.#context.clock.now());
    }
    if (why) await this.#interruptions.withdraw(notice, why);
  }
}
