// No taint keeps away a pod that tolerates them all, and its controller makes a new one for each that is evicted.

import type { Pod } from "../api/objects.ts";
import { controllerOf, isDaemonSetPod } from "../api/pods.ts";
import { toleratesCordon } from "../planner/returns.ts";

/** Other pods reach a cordoned node by a race with the scheduler, or by naming it. */
const MAX_ARRIVALS = 3;

/** Tells the pods that a drain evicts from the successors that it leaves to stop with the machine. */
export class ReturningPods {
  /** The UIDs of the controllers whose new pods are left. */
  readonly owners: Set<string>;
  /** By pod UID. */
  readonly #isLeft = new Map<string, boolean>();
  #arrivals = 0;

  constructor(owners: Iterable<string>) {
    this.owners = new Set(owners);
  }

  evicting(pod: Pod): void {
    if (toleratesCordon(pod) || isDaemonSetPod(pod)) this.#leaveSuccessorsOf(pod);
  }

  /** Sorts the pods that are new. Returns those that still arrive, unforeseen, after `MAX_ARRIVALS` lists. */
  admit(pods: Pod[]): Pod[] {
    const arrived = pods.filter(({ metadata }) => !this.#isLeft.has(metadata.uid));
    for (const pod of arrived)
      this.#isLeft.set(pod.metadata.uid, this.owners.has(controllerOf(pod)?.uid ?? ""));
    const unforeseen = arrived.filter((pod) => !this.isLeft(pod));
    if (unforeseen.length === 0 || ++this.#arrivals <= MAX_ARRIVALS) return [];
    for (const pod of unforeseen) {
      this.#isLeft.set(pod.metadata.uid, true);
      this.#leaveSuccessorsOf(pod);
    }
    return unforeseen;
  }

  isLeft(pod: Pod): boolean {
    return this.#isLeft.get(pod.metadata.uid) ?? false;
  }

  #leaveSuccessorsOf(pod: Pod): void {
    const owner = controllerOf(pod);
    if (owner) this.owners.add(owner.uid);
  }
}
