// What the gated drains have decided and the cache does not show yet.

import { keyOf, type Pod } from "../../api/objects.ts";
import { isReadyPod } from "../../api/pods.ts";
import { isReleased } from "../../api/released-pod.ts";
import { replicaKeyOf, type Step } from "../../disruption/availability.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { MINUTE } from "../../runtime/time.ts";

type Context = Pick<LeaderContext, "cache" | "clock" | "signal">;

/** A workload that has not made up for an eviction by then may have been scaled down. */
const EXPECTED_MS = 5 * MINUTE;

export class MovingPods {
  readonly #context: Context;
  /** By UID. */
  readonly #steps = new Map<string, { pod: Pod; action: Step["do"] }>();
  /** How many Ready pods each workload had before its evictions. A successor may not even exist yet. */
  readonly #expected = new Map<string | undefined, { pod: Pod; ready: number; until: number }>();
  #replicas?: (key: string) => Pod[];

  constructor(context: Context) {
    this.#context = context;
  }

  /** With the pod itself. */
  replicasOf(pod: Pod): Pod[] {
    const { cache, signal } = this.#context;
    this.#replicas ??= cache.workloads.pods.index(replicaKeyOf, signal);
    return this.#replicas(replicaKeyOf(pod) ?? "");
  }

  serves(pod: Pod): boolean {
    return isReadyPod(pod) && !isReleased(pod) && !this.#steps.has(pod.metadata.uid);
  }

  isReleased(pod: Pod): boolean {
    return isReleased(pod) || this.#steps.get(pod.metadata.uid)?.action === "release";
  }

  /** Whether its workload has yet to make up for an eviction. */
  isShort(pod: Pod): boolean {
    const expected = this.#expected.get(replicaKeyOf(pod));
    return (
      expected !== undefined &&
      this.#context.clock.now() < expected.until &&
      this.#serving(pod) < expected.ready
    );
  }

  note(pod: Pod, action: Step["do"]): void {
    if (action !== "evict" && action !== "release") return;
    if (action === "evict" && this.serves(pod)) {
      const key = replicaKeyOf(pod);
      const ready = (this.isShort(pod) && this.#expected.get(key)?.ready) || this.#serving(pod);
      this.#expected.set(key, { pod, ready, until: this.#context.clock.now() + EXPECTED_MS });
    }
    this.#steps.set(pod.metadata.uid, { pod, action });
  }

  stay({ metadata }: Pod): void {
    this.#steps.delete(metadata.uid);
  }

  forgetFinished(): void {
    const pods = this.#context.cache.workloadsIfWatched?.pods;
    for (const [uid, { pod }] of this.#steps)
      if (pods?.get(keyOf(pod))?.metadata.uid !== uid) this.#steps.delete(uid);
    for (const [key, { pod }] of this.#expected) if (!this.isShort(pod)) this.#expected.delete(key);
  }

  #serving(pod: Pod): number {
    return this.replicasOf(pod).filter((one) => this.serves(one)).length;
  }
}
