import type { Pod } from "../../api/objects.ts";
import type { EventRecorder, EventReport } from "../../kube/events.ts";
import { PODS } from "../../kube/resources.ts";
import type { Store } from "../../kube/store.ts";
import { remember } from "../../planner/memo.ts";
import type { PodResult } from "../../planner/types.ts";
import { byReason } from "../../report/words.ts";
import { MINUTE } from "../../runtime/time.ts";
import { shortened } from "../../runtime/words.ts";

/** A burst of pods must not become a burst of writes just when the API server is busiest. */
const PER_PLAN = 50;
const REASONS = 3;
/** The API server keeps an Event for an hour. */
const REPEAT_MS = 30 * MINUTE;

/** The reasons are the stock autoscaler's, which people and alerts already look for. */
function eventOf(result: PodResult): Pick<EventReport, "reason" | "message" | "warning"> | undefined {
  if (result.kind === "grow") {
    return {
      reason: "TriggeredScaleUp",
      message: `NodeGroup ${result.group} is adding a machine for this pod.`,
    };
  }
  if (result.kind !== "unplaceable") return undefined;
  const all = byReason(result.groups).map(({ group, why }) => `${group}: ${shortened(why, 250)}`);
  const more = all.length > REASONS ? ['"nodetide explain pod" has the rest'] : [];
  const reasons = [...all.slice(0, REASONS), ...more].join("; ");
  return {
    reason: "NotTriggerScaleUp",
    message: `No node group can hold this pod. ${reasons}`,
    warning: true,
  };
}

/** Records one Event on each pending pod that says what the plan does for it. */
export class PodEvents {
  readonly #events: EventRecorder;
  #recorded = new Map<string, { message: string; at: number }>();

  constructor(events: EventRecorder) {
    this.#events = events;
  }

  /** False if some pods are left for the next plan. */
  record(results: ReadonlyMap<string, PodResult>, pods: Store<Pod>): boolean {
    const recorded = new Map<string, { message: string; at: number }>();
    const now = performance.now();
    const worded = new Map<PodResult, ReturnType<typeof eventOf>>();
    let allowance = PER_PLAN;
    for (const [key, result] of results) {
      const { metadata } = pods.get(key) ?? {};
      const event = remember(worded, result, () => eventOf(result));
      if (!metadata || !event) continue;
      const before = this.#recorded.get(metadata.uid);
      if (before?.message === event.message && now - before.at < REPEAT_MS)
        recorded.set(metadata.uid, before);
      else if (allowance-- > 0) {
        this.#events.emit({ kind: PODS, object: metadata, ...event });
        recorded.set(metadata.uid, { message: event.message, at: now });
      }
    }
    this.#recorded = recorded;
    return allowance >= 0;
  }
}
