import { type Budget, keyOf, type Pod } from "../api/objects.ts";
import { matchesSelector } from "../api/pods.ts";
import { isConflict, isForbidden, isNotFound, KubeError } from "../kube/errors.ts";
import { objectPath, PODS } from "../kube/resources.ts";
import type { Store } from "../kube/store.ts";
import { messageOf } from "../runtime/errors.ts";
import { childController } from "../runtime/signals.ts";
import { backoffMs, SECOND } from "../runtime/time.ts";
import type { Context } from "./context.ts";
import { pause } from "./pause.ts";
import { deadlineOf, deletionTime, graceSecondsOf, type Timed } from "./timing.ts";

/** What an eviction needs of the drain that it is part of. */
export interface EvictionHost {
  notices(): Timed[];
  /** Dispatches "change" when the notices do. */
  changes: EventTarget;
  /** The drain's own. A call that is cut off may spend a budget for two minutes and evict nothing, so only this ends one. */
  signal: AbortSignal;
  budgets(): Store<Budget> | undefined;
  blocked(pod: Pod, why: string): void;
  allowed(pod: Pod): void;
  evicted(pod: Pod): void;
  deleted(pod: Pod, why: string): void;
}

const budgetCause = (error: unknown): string | undefined =>
  error instanceof KubeError
    ? error.causes.find(({ reason }) => reason === "DisruptionBudget")?.message
    : undefined;

const isWebhooksRefusal = (error: unknown): boolean => /admission webhook/.test(messageOf(error));

function mayFree(pod: Pod, budget: Budget | undefined, previous: Budget | undefined): boolean {
  const covers = (each: Budget | undefined): boolean =>
    each?.metadata.namespace === pod.metadata.namespace &&
    matchesSelector(each?.spec?.selector, pod.metadata.labels);
  return covers(budget) ? (budget?.status?.disruptionsAllowed ?? 0) > 0 : covers(previous);
}

function retryMs(error: unknown, attempt: number): number {
  // A budget's Retry-After can be 10 s, for a status that is up to date a moment later.
  const asked = error instanceof KubeError && !budgetCause(error) ? error.retryAfterMs : undefined;
  return asked ?? backoffMs(attempt, 250, 5 * SECOND);
}

/** Gets one pod to start terminating. A dry run only waits until that would be allowed. */
export class Eviction {
  readonly #pod: Pod;
  readonly #host: EvictionHost;
  readonly #context: Context;
  readonly #dryRun: boolean;
  #mayDelete: boolean;

  constructor(pod: Pod, host: EvictionHost, context: Context, dryRun: boolean) {
    this.#pod = pod;
    this.#host = host;
    this.#context = context;
    this.#dryRun = dryRun;
    this.#mayDelete = context.policy.deleteBlockedPods && !dryRun;
  }

  /** Never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    for (let attempt = 0, done = false; !done && !signal.aborted; attempt++) {
      // Listening starts before the call, so that a change during it is not missed.
      const wake = childController(signal);
      this.#host.changes.addEventListener("change", () => wake.abort(), { signal: wake.signal });
      if (attempt > 0) {
        const budgets = this.#host.budgets();
        budgets?.onChange((now, before) => mayFree(this.#pod, now, before) && wake.abort(), wake.signal);
      }
      const failure = await this.#evict(this.#host.signal);
      done = !failure || signal.aborted || (await this.#handleRefusal(failure, signal));
      const dueInMs = this.#deletionTime() - this.#context.clock.now();
      if (!done)
        await pause(
          this.#context.clock,
          Math.min(retryMs(failure, attempt), dueInMs > 0 ? dueInMs : SECOND),
          wake.signal,
        );
      wake.abort();
    }
  }

  #deletionTime(): number {
    const grace = graceSecondsOf(this.#pod, this.#context.policy);
    return this.#mayDelete ? deletionTime(this.#host.notices(), grace) : Infinity;
  }

  /** Resolves to the failure, if any. */
  async #evict(signal: AbortSignal): Promise<unknown> {
    const { name, namespace, uid } = this.#pod.metadata;
    const { kube, policy } = this.#context;
    const body = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name, namespace },
      // A StatefulSet's next pod has the same name, on another node.
      deleteOptions: {
        preconditions: { uid },
        gracePeriodSeconds: policy.podGraceSeconds,
        dryRun: this.#dryRun ? ["All"] : undefined,
      },
    };
    const path = objectPath(PODS, this.#pod.metadata, "eviction");
    return kube.request({ method: "POST", path, body, signal }).then(
      () => (this.#dryRun ? this.#host.allowed(this.#pod) : this.#host.evicted(this.#pod)),
      // An admission webhook may refuse until a real eviction has set it to work, so only budgets fail a dry run.
      (error) => (isNotFound(error) || (this.#dryRun && isWebhooksRefusal(error)) ? undefined : error),
    );
  }

  /** True when the pod was deleted instead. */
  async #handleRefusal(failure: unknown, signal: AbortSignal): Promise<boolean> {
    const why = budgetCause(failure) ?? messageOf(failure);
    if (!isConflict(failure)) this.#host.blocked(this.#pod, why);
    if (this.#context.clock.now() < this.#deletionTime()) return false;

    const { kube, policy, watches, log } = this.#context;
    const secondsLeft = Math.floor((deadlineOf(this.#host.notices()) - this.#context.clock.now()) / SECOND);
    // Zero would drop the pod from the API while it may still run.
    const gracePeriodSeconds = Math.max(1, Math.min(graceSecondsOf(this.#pod, policy), secondsLeft));
    const options = { preconditions: { uid: this.#pod.metadata.uid }, gracePeriodSeconds, signal };
    try {
      if (await kube.delete(PODS, this.#pod.metadata, options)) this.#host.deleted(this.#pod, why);
      return true;
    } catch (error) {
      log.debug({ error, pod: keyOf(this.#pod) }, "Could not delete a blocked pod");
      if (!isForbidden(error)) return isConflict(error);
      this.#mayDelete = false;
      watches.logOnce(
        "Leaving blocked pods in place. With permission to delete pods, --delete-blocked-pods stops them before the machine goes",
      );
      return false;
    }
  }
}
