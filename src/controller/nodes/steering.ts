// The scheduler spreads pods, and a consolidation needs them packed. So its drains evict the pods for one node at a
// time, while the plan's other nodes have a PreferNoSchedule taint, which outweighs all default scoring.

import type { ConsolidationRecord } from "../../api/ledger.ts";
import { keyOf, type Pod } from "../../api/objects.ts";
import { controllerOf, isFinished } from "../../api/pods.ts";
import { placesFor, viewCluster } from "../../cluster/snapshot.ts";
import { NODES } from "../../kube/resources.ts";
import { isUnschedulable } from "../../planner/demand.ts";
import type { PlannedPlaces } from "../../planner/places.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { eachOf } from "../../runtime/collections.ts";
import { messageOf } from "../../runtime/errors.ts";
import { SECOND } from "../../runtime/time.ts";
import { largestFirst } from "../../termination/eviction-order.ts";
import type { Admission, EvictionGate } from "../../termination/notice.ts";
import { patchReserved } from "./node-marks.ts";

type Context = Pick<LeaderContext, "kube" | "cache" | "records" | "clock" | "signal">;

/** A successor that has not come by then is not coming, as when its workload has shrunk. */
const SUCCESSOR_MS = 10 * SECOND;

const isPlaced = (pod: Pod): boolean =>
  Boolean(pod.spec?.nodeName) && !pod.metadata.deletionTimestamp && !isFinished(pod);

/** Pods that are on their way to one node. */
class Wave {
  readonly from: string;
  readonly #context: Context;
  readonly #pods: readonly Pod[];
  /** How many placed pods each owner had before. */
  readonly #expected = new Map<string | undefined, number>();
  #goneAt: number | undefined;

  constructor(context: Context, from: string, pods: readonly Pod[]) {
    this.from = from;
    this.#context = context;
    this.#pods = pods;
    for (const { uid } of pods.flatMap((pod) => controllerOf(pod) ?? []))
      this.#expected.set(uid, context.cache.podsOf(uid).filter(isPlaced).length);
  }

  concerns(pod: Pod): boolean {
    return this.#expected.has(controllerOf(pod)?.uid);
  }

  get isOver(): boolean {
    const { cache, clock } = this.#context;
    const own = new Set(this.#pods.map(({ metadata }) => metadata.uid));
    const short = [...this.#expected]
      .map(([owner = "", count]) => ({
        count,
        pods: cache.podsOf(owner).filter((pod) => !own.has(pod.metadata.uid)),
      }))
      .filter(({ count, pods }) => pods.filter(isPlaced).length < count);
    if (short.length === 0) return true;
    if (!this.#pods.every((pod) => this.#isGone(pod))) return false;
    this.#goneAt ??= clock.now();
    return short.every(({ pods }) => pods.some(isUnschedulable)) || clock.now() - this.#goneAt > SUCCESSOR_MS;
  }

  /** A ReplicaSet replaces a pod that is still stopping. Other controllers may wait for its end. */
  #isGone(pod: Pod): boolean {
    const { metadata } = this.#context.cache.workloads.pods.get(keyOf(pod)) ?? {};
    if (metadata?.uid !== pod.metadata.uid) return true;
    return metadata.deletionTimestamp !== undefined && controllerOf(pod)?.kind === "ReplicaSet";
  }
}

/** What the drains of one command share. */
export class Steering {
  readonly #context: Context;
  readonly #record: ConsolidationRecord;
  /** The nodes that are draining, and whether the plan was made since each began. */
  readonly #drains = new Map<string, boolean>();
  readonly #tainted = new Set<string>();
  #plan: PlannedPlaces | undefined;
  #wave: Wave | undefined;

  constructor(context: Context, record: ConsolidationRecord, isFirst: boolean) {
    this.#context = context;
    this.#record = record;
    // An earlier leader may have left some. Those that came since are another command's.
    for (const node of isFirst ? context.cache.nodes.list() : [])
      if (patchReserved(node, false)) this.#tainted.add(node.metadata.name);
  }

  /** `inner` has the last word on the pods whose turn has come. */
  gateFor(node: string, inner: EvictionGate): EvictionGate {
    const admitted = new Set<string>();
    let isWaiting = false;
    this.#drains.set(node, false);
    const isFresh = ({ metadata }: Pod): boolean =>
      !metadata.deletionTimestamp && !admitted.has(metadata.uid);
    const admit = async (due: Pod[]): Promise<Admission> => {
      const next = await this.#next(node, due.filter(isFresh));
      for (const { metadata } of next.pods) admitted.add(metadata.uid);
      const admission = await inner.admit(due.filter((pod) => !isFresh(pod)));
      const waiting = due.filter(isFresh);
      isWaiting = waiting.length > 0 && !next.why;
      for (const pod of waiting)
        admission.held.set(
          pod.metadata.uid,
          next.why ?? `Pod ${keyOf(pod)} waits for earlier pods to be placed`,
        );
      return { ...admission, giveUp: admission.giveUp ?? next.giveUp };
    };
    const onChange = (wake: () => void, signal: AbortSignal): void => {
      inner.onChange(wake, signal);
      if (!isWaiting) return;
      if (this.#wave?.isOver !== false) wake();
      const { pods } = this.#context.cache.workloads;
      pods.onChange((pod) => pod && this.#wave?.concerns(pod) && this.#wave.isOver && wake(), signal);
    };
    return { admit, onChange };
  }

  /** Never rejects. A taint that is left goes with the next reconcile of its group after the command. */
  async close(node: string, drained: boolean): Promise<void> {
    this.#drains.delete(node);
    if (this.#wave?.from === node && !drained) this.#wave = undefined;
    if (
      this.#drains.size === 0 &&
      (!drained || node === this.#record.nodes.at(-1)) &&
      this.#wave?.isOver !== false
    )
      await this.#reserve([]).catch(() => {});
  }

  /** The pods that may go now. */
  async #next(node: string, fresh: Pod[]): Promise<{ pods: Pod[]; why?: string; giveUp?: string }> {
    if (fresh.length === 0 || this.#wave?.isOver === false) return { pods: [] };
    const plan = this.#planFor(node);
    if (typeof plan === "string") return { pods: [], giveUp: `Pod ${plan} would no longer find room` };
    const placeOf = ({ metadata }: Pod): string | undefined => plan.nodes.get(metadata.uid);
    const target = largestFirst(fresh).map(placeOf).find(Boolean);
    const pods = fresh.filter((pod) => (placeOf(pod) ?? target) === target);
    const wave = target ? new Wave(this.#context, node, pods.filter(placeOf)) : undefined;
    this.#wave = wave;
    try {
      if (target || plan.nodes.size === 0)
        await this.#reserve([...plan.reserved].filter((one) => one !== target));
      return { pods };
    } catch (error) {
      if (this.#wave === wave) this.#wave = undefined;
      return { pods: [], why: `Tainting the nodes whose room is planned failed: ${messageOf(error)}` };
    }
  }

  /** The last plan stands where a search fails to find one again. */
  #planFor(node: string): PlannedPlaces | string {
    if (this.#plan && this.#drains.get(node)) return this.#plan;
    const { cache, records, clock } = this.#context;
    const plan = placesFor(viewCluster(cache, records.list(), clock.now()), this.#record);
    this.#drains.set(node, true);
    if (typeof plan !== "string") this.#plan = plan;
    return this.#plan ?? plan;
  }

  async #reserve(names: readonly string[]): Promise<void> {
    const { kube, cache, signal } = this.#context;
    for (const name of names) this.#tainted.add(name);
    await eachOf([...this.#tainted], 16, async (name) => {
      const [known, wanted] = [cache.nodes.get(name), names.includes(name)];
      if (known && patchReserved(known, wanted))
        cache.nodes.observe(
          await kube.update(NODES, name, (node) => patchReserved(node, wanted), { known, signal }),
        );
      if (!wanted) this.#tainted.delete(name);
    });
  }
}
