// How long a consolidation waits: for the load to come to rest, and then for each node's `scaleDownAfter`.

import { isWorkload } from "../../api/pods.ts";
import type { Snapshot } from "../../planner/types.ts";
import { MINUTE, SECOND } from "../../runtime/time.ts";

/** Workloads that are scaled one after another would otherwise be moved after each. */
const QUIET_MS = 8 * SECOND;
/** The share by which the number of pods may drift and still count as steady. */
const DRIFT = 0.02;
/** How long anything waits for a cluster that never rests. */
export const RESTLESS_MS = 2 * MINUTE;
/** A node's wait begins again when it wastes this much more of its price. */
const MORE_WASTE = 0.2;

/** A new leader starts every wait again. */
export class Waits {
  #pods = Number.NaN;
  #changedAt = 0;
  #restlessSince: number | undefined;
  /** What is found next has held since then. */
  #foundAt = 0;
  #promising = new Map<string, { since: number; waste: number }>();

  /** Until when a search waits for the load to rest, if it does. */
  restsAt({ now, pods, groups }: Snapshot): number | undefined {
    let count = 0;
    for (const pod of pods) if (isWorkload(pod) && !pod.metadata.deletionTimestamp) count++;
    const isGrowing = groups.some(({ consolidates, upcoming }) => consolidates && upcoming.length > 0);
    if (isGrowing || !(Math.abs(count - this.#pods) <= DRIFT * count)) {
      [this.#pods, this.#changedAt] = [count, now];
      this.#restlessSince ??= now;
    }
    const restsAt = this.#changedAt + QUIET_MS;
    this.#foundAt = this.#restlessSince === undefined ? now : Math.max(this.#changedAt, now - QUIET_MS);
    if (now >= restsAt) this.#restlessSince = undefined;
    return now < restsAt && now < (this.#restlessSince ?? now) + RESTLESS_MS ? restsAt : undefined;
  }

  /** Takes the nodes that are worth replacing now, with the share of its price that each wastes. */
  note(promising: ReadonlyMap<string, number>): void {
    this.#promising = new Map(
      [...promising].map(([node, waste]) => {
        const known = this.#promising.get(node);
        return [node, known && waste < known.waste + MORE_WASTE ? known : { since: this.#foundAt, waste }];
      }),
    );
  }

  /** Since when it has been worth replacing. */
  since(node: string): number {
    return this.#promising.get(node)?.since ?? this.#foundAt;
  }
}
