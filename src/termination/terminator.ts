import { keyOf, type Node } from "../api/objects.ts";
import { type Owner, recordOf } from "../api/termination.ts";
import { NODES } from "../kube/resources.ts";
import { type Clock, systemClock } from "../runtime/time.ts";
import type { Context } from "./context.ts";
import { Drain } from "./drain.ts";
import { amendNotice, recordedNotice } from "./marks.ts";
import { fromRecorded, type Hooks, type Notice, type Outcome } from "./notice.ts";
import { PodLists } from "./pod-lists.ts";
import { podsToRemove } from "./pod-selection.ts";
import { Reporter, type ReporterOptions } from "./reporter.ts";
import { Slots } from "./slots.ts";
import { Termination } from "./termination.ts";
import { type Caches, Watches } from "./watches.ts";

export type { Caches, Notice };

export type TerminatorOptions = Pick<Context, "owner" | "kube" | "policy" | "log" | "signal"> &
  ReporterOptions & { caches?: Caches; clock?: Clock };

/** The one way to take a machine out: record, taint, cordon, drain, notify, finish. */
export class Terminator {
  readonly #context: Context;
  readonly #terminations = new Set<Termination>();
  readonly #drains = new Map<string, Drain>();

  constructor(options: TerminatorOptions) {
    const { owner, kube, policy, log, signal, caches, clock = systemClock } = options;
    const watches = new Watches(kube, log, caches);
    const reporter = new Reporter(options);
    this.#context = {
      owner,
      kube,
      policy,
      clock,
      log,
      signal,
      watches,
      podLists: new PodLists(kube, signal),
      reporter,
      slots: new Slots(policy.maxDrains),
    };
  }

  /**
   * Safe to repeat, also after a restart. A repeat while the first call runs shares its outcome and its steps.
   * Outlasts any outage, and rejects only when `finish` does or the process is stopping.
   */
  handle(notice: Notice, hooks: Hooks = {}): Promise<Outcome> {
    // A machine that we chose to remove is never removed with its pods on it.
    const cordonOnly = this.#context.policy.cordonOnly && notice.reason !== "ScaleDown";
    return this.#start(cordonOnly ? { ...notice, action: "cordon" } : notice, hooks, this.#context.owner);
  }

  /** Stops the work for this event and restores the Node. Resolves to the Node; rejects if that cannot be written. */
  async withdraw(nodeName: string, eventId: string): Promise<Node | undefined> {
    const { kube, owner, reporter, signal } = this.#context;
    for (const termination of this.#running(nodeName, eventId)) {
      termination.stop("withdrawn", "The notice was withdrawn");
      await termination.settled();
    }
    let withdrawn: Notice | undefined;
    const remove = (node: Node): ReturnType<typeof amendNotice> => {
      const recorded = recordedNotice(node, owner, eventId);
      withdrawn = recorded && fromRecorded(recorded, nodeName, recordOf(node, owner)?.instanceId ?? "");
      return kube.dryRun ? undefined : amendNotice(node, owner, eventId, null);
    };
    const node = await kube.update(NODES, nodeName, remove, { signal });
    if (node && withdrawn && !kube.dryRun) reporter.acted("uncordon", withdrawn, node);
    return node;
  }

  /** Moves the deadline of a termination under way, as when maintenance is put off. */
  reschedule({ nodeName, eventId, deadline }: Notice): void {
    for (const termination of this.#running(nodeName, eventId)) termination.reschedule(deadline);
  }

  /** Posts the termination handler's Event for a source that cannot be read. */
  monitorFailed(node: Node, monitor: string, error: unknown): void {
    this.#context.reporter.monitorFailed(node, monitor, error);
  }

  /**
   * Finishes the drains in the agent's record, once the agent is not running them: it only marks, or it died.
   * Cheap, and meant to be called on every change of a Node. Never rejects.
   */
  async adopt(node: Node): Promise<Outcome[]> {
    const record = recordOf(node, "agent");
    const nodeName = node.metadata.name;
    for (const termination of this.#running(nodeName)) {
      termination.observe(node);
      if (termination.recordOwner !== "agent" || recordedNotice(node, "agent", termination.notice.eventId))
        continue;
      termination.stop("withdrawn", "The agent withdrew the notice");
    }
    if (!record || this.#context.kube.dryRun) return [];
    const outcomes = record.notices
      .filter(({ action, drained }) => action === "drain" && !drained)
      .map((recorded) => this.#start(fromRecorded(recorded, nodeName, record.instanceId), {}, "agent"));
    return (await Promise.allSettled(outcomes)).flatMap((each) => ("value" in each ? [each.value] : []));
  }

  /** Resolves when the webhook messages on their way have been delivered or given up. */
  flush(): Promise<void> {
    return this.#context.reporter.flush();
  }

  #running(nodeName: string, eventId?: string): Termination[] {
    return [...this.#terminations].filter(
      ({ notice }) => notice.nodeName === nodeName && notice.eventId === (eventId ?? notice.eventId),
    );
  }

  #start(notice: Notice, hooks: Hooks, recordOwner: Owner): Promise<Outcome> {
    if (this.#context.kube.dryRun) return this.#dryRun(notice);
    const known = this.#running(notice.nodeName, notice.eventId).find(
      (each) => each.recordOwner === recordOwner && each.notice.action === notice.action && !each.stopped,
    );
    known?.reschedule(notice.deadline);
    if (known) return known.outcome;
    const drainOf = (node: Node): Drain => this.#drainOf(node);
    const termination = new Termination({ ...hooks, notice, recordOwner, drainOf }, this.#context);
    this.#terminations.add(termination);
    void termination.settled().then(() => this.#terminations.delete(termination));
    return termination.outcome;
  }

  #drainOf(node: Node): Drain {
    for (const [uid, drain] of this.#drains) if (drain.ended) this.#drains.delete(uid);
    const drain = this.#drains.get(node.metadata.uid) ?? new Drain(node, this.#context);
    this.#drains.set(node.metadata.uid, drain);
    return drain;
  }

  async #dryRun({ nodeName, reason, eventId, action }: Notice): Promise<Outcome> {
    const { podLists, policy, clock, log, signal } = this.#context;
    const about = { node_name: nodeName, reason, eventId };
    log.info(about, "Node would have been cordoned, but dry-run flag was set");
    if (action === "drain" && !policy.markOnly) {
      const pods = await podLists.on(nodeName, signal);
      const leaving = podsToRemove(pods, { ...policy, moveSelf: false }, clock.now()).map(keyOf);
      log.info(
        { ...about, pods: leaving },
        "Node would have been cordoned and drained, but dry-run flag was set",
      );
    }
    return { result: "abandoned", why: "This is a dry run" };
  }
}
