// The one place where a reconcile writes its NodeGroup's status.

import { type Condition, conditionOf, conditionTrue, isAdvisory } from "../../api/conditions.ts";
import type { Event, NodeGroup, NodeGroupStatus, StatusCondition } from "../../api/node-group.ts";
import { isConflict } from "../../kube/errors.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Plan } from "../../providers/provider.ts";
import { asDryRun } from "../../runtime/dry-run.ts";
import { kubeTime } from "../../runtime/time.ts";

type Context = Pick<LeaderContext, "records" | "events" | "log" | "clock" | "dryRun" | "signal">;

export function recordEvent({ log, events, dryRun }: Context, { metadata }: NodeGroup, event: Event): void {
  log[event.warning ? "warn" : "info"](
    { group: metadata.name },
    dryRun ? asDryRun(event.message) : event.message,
  );
  events.emit({ kind: NODE_GROUPS, object: metadata, ...event });
}

function readiness(conditions: ReadonlyMap<string, Condition>, paused: boolean): Condition {
  const [, first] = [...conditions].find(([type, { ok, reason }]) => !ok && !isAdvisory(type, reason)) ?? [];
  if (first) return first;
  return paused
    ? conditionTrue("Paused", "nodetide starts no change to the cloud group while spec.paused is true.")
    : conditionTrue("Ready", "The group is as declared.");
}

export class StatusWriter {
  /** As of our last write. */
  group: NodeGroup;
  /** In order: `Ready` takes its cause from the first that is false. */
  readonly conditions = new Map<string, Condition>();
  /** The first failure that a retry may fix. */
  error: unknown;
  requeueAfterMs = Number.POSITIVE_INFINITY;
  readonly #context: Context;
  readonly #generation: number | undefined;

  constructor(context: Context, group: NodeGroup) {
    this.#context = context;
    this.group = group;
    this.#generation = group.metadata.generation;
  }

  /** Saves all that a plan says, ahead of its calls. */
  async save({
    status,
    record,
    events = [],
    requeueAfterMs = Number.POSITIVE_INFINITY,
  }: Plan): Promise<void> {
    const { records } = this.#context;
    if (status) this.group = await records.save(this.group, status);
    const amended = record ? await records.amend(this.group, record) : this.group;
    if (!amended) throw new Error(`NodeGroup ${this.group.metadata.name} is gone`);
    this.group = amended;
    for (const event of events) recordEvent(this.#context, this.group, event);
    this.requeueAfterMs = Math.min(this.requeueAfterMs, Math.max(requeueAfterMs, 0));
  }

  /** Makes a failure this condition's. Only a conflict ends the reconcile, which then starts again. */
  async attempt<T>(type: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (isConflict(error) || this.#context.signal.aborted) throw error;
      this.conditions.set(type, conditionOf(error));
      this.error ??= error;
      return undefined;
    }
  }

  /** A condition's time changes only with its status. */
  saveConditions(fields: NodeGroupStatus = {}): Promise<void> {
    const observedGeneration = this.#generation;
    const record = ({ spec, status: stored }: NodeGroup): NodeGroupStatus => {
      const all: [string, Condition][] = [
        ["Ready", readiness(this.conditions, spec.paused)],
        ...this.conditions,
      ];
      const conditions = all.map(([type, { ok, unknown, reason, message }]): StatusCondition => {
        const known = ok ? "True" : "False";
        const status = unknown ? "Unknown" : known;
        const before = stored?.conditions?.find((one) => one.type === type && one.status === status);
        const lastTransitionTime = before?.lastTransitionTime ?? kubeTime(this.#context.clock.now());
        return { type, status, reason, message, lastTransitionTime, observedGeneration };
      });
      return { observedGeneration, conditions, ...fields };
    };
    return this.save({ record });
  }
}
