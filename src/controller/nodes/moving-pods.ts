// What the gated drains have decided and the cache does not show yet.

import { keyOf, type Pod } from "../../api/objects.ts";
import { isReadyPod } from "../../api/pods.ts";
import { isReleased } from "../../api/released-pod.ts";
import { replicaKeyOf, type Step } from "../../disruption/availability.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { MINUTE } from "../../runtime/time.ts";

type Context = Pick<LeaderContext, "cache" | "clock" | "signal">;

/** How long a workload is given to make up for an eviction. */
const EXPECTED_MS = 5 * MINUTE;

interface Expectation {
  pod: Pod;
  /** How many Ready pods the workload had before its evictions. */
  ready: number;
  /** The UIDs of the evicted pods whose successors have not been created yet. */
  owed: Set<string>;
  until: number;
}

export class MovingPods {
  readonly #context: Context;
  /** By UID. */
  readonly #steps = new Map<string, { pod: Pod; action: Step["do"] }>();
  /** By `replicaKeyOf`. */
  readonly #expected = new Map<string | undefined, Expectation>();
  #replicas?: (key: string) => Pod[];

  constructor(context: Context) {
    this.#context = context;
  }

  /** With the pod itself. */
  replicasOf(pod: Pod): Pod[] {
    this.#replicas ??= this.#watch();
    return this.#replicas(replicaKeyOf(pod) ?? "");
  }

  #watch(): (key: string) => Pod[] {
    const { cache, signal } = this.#context;
    // Counted as they come, since a scale-down deletes the newest pod first.
    cache.workloads.pods.onChange((pod, previous) => {
      if (!pod || pod.metadata.uid === previous?.metadata.uid) return;
      const owed = this.#expected.get(replicaKeyOf(pod))?.owed;
      owed?.delete(owed.values().next().value ?? "");
    }, signal);
    return cache.workloads.pods.index(replicaKeyOf, signal);
  }

  serves(pod: Pod): boolean {
    return isReadyPod(pod) && !isReleased(pod) && !this.#steps.has(pod.metadata.uid);
  }

  isReleased(pod: Pod): boolean {
    return isReleased(pod) || this.#steps.get(pod.metadata.uid)?.action === "release";
  }

  /** Whether its workload has yet to make up for an eviction. One with fewer pods and none to come was scaled down. */
  isShort(pod: Pod): boolean {
    const expected = this.#expected.get(replicaKeyOf(pod));
    if (!expected || this.#context.clock.now() >= expected.until || this.#serving(pod) >= expected.ready)
      return false;
    const isComing = (one: Pod): boolean => !one.metadata.deletionTimestamp && !this.serves(one);
    return expected.owed.size > 0 || this.replicasOf(pod).some(isComing);
  }

  note(pod: Pod, action: Step["do"]): void {
    if (action !== "evict" && action !== "release") return;
    const key = replicaKeyOf(pod);
    if (action === "evict" && this.serves(pod)) {
      const earlier = this.isShort(pod) ? this.#expected.get(key) : undefined;
      const { ready, owed } = earlier ?? { ready: this.#serving(pod), owed: new Set<string>() };
      this.#expected.set(key, { pod, ready, owed, until: this.#context.clock.now() + EXPECTED_MS });
    }
    if (action === "evict" && !isReleased(pod)) this.#expected.get(key)?.owed.add(pod.metadata.uid);
    this.#steps.set(pod.metadata.uid, { pod, action });
  }

  stay(pod: Pod): void {
    const { uid } = pod.metadata;
    this.#steps.delete(uid);
    const { metadata } = this.#context.cache.workloads.pods.get(keyOf(pod)) ?? {};
    if (metadata?.uid === uid && !metadata.deletionTimestamp)
      this.#expected.get(replicaKeyOf(pod))?.owed.delete(uid);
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
