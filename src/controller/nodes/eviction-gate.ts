// Decides, for the voluntary drains of this process together, which of their pods may be evicted now.

import type { Removal } from "../../api/ledger.ts";
import { isWindingDown, type NodeGroup } from "../../api/node-group.ts";
import { keyOf, type Pod } from "../../api/objects.ts";
import { controllerOf, isPastGrace, isReadyPod } from "../../api/pods.ts";
import { isReleased, templateHashOf } from "../../api/released-pod.ts";
import { viewCluster } from "../../cluster/snapshot.ts";
import { NO_RIGHTS, SecondCopies, startsBeforeEvict } from "../../cluster/start-before-evict.ts";
import {
  inCanaryOrder,
  type Move,
  type Replicas,
  replicaKeyOf,
  stepFor,
} from "../../disruption/availability.ts";
import { rolledBack } from "../../disruption/methods/rolled-back.ts";
import { drainNotices } from "../../inventory/inventory.ts";
import { isConflict, isForbidden } from "../../kube/errors.ts";
import { PODS } from "../../kube/resources.ts";
import { workloadOf } from "../../ledger/removal-backoff.ts";
import { allowedBy } from "../../planner/budgets.ts";
import { isUnschedulable } from "../../planner/demand.ts";
import { blocksItsSuccessor, needsOneMore } from "../../planner/second-copy.ts";
import { messageOf } from "../../runtime/errors.ts";
import { MINUTE } from "../../runtime/time.ts";
import type { Admission, EvictionGate } from "../../termination/notice.ts";
import type { MovingPods } from "./moving-pods.ts";
import type { Context, ReleasedPods } from "./released-pods.ts";

/** A ReplicaSet creates a pod within moments, unless a quota or an admission rule refuses it. */
const CREATION_MS = MINUTE;

export interface GatedDrain {
  group: string;
  removal: Removal;
  nodeName: string;
  /** The Node that was launched to replace it. */
  replacement?: string;
}

interface Parts {
  context: Context;
  moving: MovingPods;
  released: ReleasedPods;
}

/** One look at the cluster. */
interface Round {
  copies: SecondCopies;
  /** Undefined where the group does not start pods first. */
  allowed?: boolean;
}

export const needsGate = (
  group: NodeGroup,
  { launchFirst, consolidation, reason, deadline }: Removal,
): boolean =>
  deadline === undefined &&
  (Boolean(launchFirst || consolidation) || reason === rolledBack.reason || startsBeforeEvict(group));

export class Gate implements EvictionGate {
  readonly #drain: GatedDrain;
  readonly #context: Context;
  readonly #moving: MovingPods;
  readonly #released: ReleasedPods;
  /** The pods that it has let go, by UID. */
  readonly #admitted = new Map<string, Pod>();
  readonly #workloads = new Set<string | undefined>();
  /** Since when each released pod has had no replacement at all, by UID. */
  readonly #aloneSince = new Map<string, number>();

  constructor(drain: GatedDrain, { context, moving, released }: Parts) {
    this.#drain = drain;
    this.#context = context;
    this.#moving = moving;
    this.#released = released;
    released.draining.add(drain.nodeName);
  }

  /** The pods of a drain that did not finish may be staying. */
  close(drained: boolean): void {
    this.#released.draining.delete(this.#drain.nodeName);
    if (!drained) for (const pod of this.#admitted.values()) this.#moving.stay(pod);
  }

  onChange(wake: () => void, signal: AbortSignal): void {
    const { pods, budgets } = this.#context.cache.workloads;
    const mayMatter = (pod: Pod | undefined, previous: Pod | undefined): boolean =>
      pod !== undefined &&
      previous !== undefined &&
      isReadyPod(pod) !== isReadyPod(previous) &&
      this.#workloads.has(replicaKeyOf(pod));
    pods.onChange((pod, previous) => mayMatter(pod, previous) && wake(), signal);
    const frees = (now = 0, before = 0): boolean => now > 0 && before < 1 && this.#aloneSince.size > 0;
    budgets.onChange(
      (now, before) => frees(now && allowedBy(now), before && allowedBy(before)) && wake(),
      signal,
    );
  }

  async admit(due: Pod[]): Promise<Admission> {
    const { cache, records } = this.#context;
    const holdAll = (why: string): Admission => ({
      held: new Map(due.map(({ metadata }) => [metadata.uid, why])),
    });
    try {
      await cache.currentWorkloads();
      const allowed = startsBeforeEvict(records.get(this.#drain.group))
        ? await this.#released.isAllowed()
        : undefined;
      const group = records.get(this.#drain.group);
      if (!group) return { held: new Map(), giveUp: "Its NodeGroup is gone" };
      if (!this.#isWanted(group)) return holdAll("The removal is cancelled");
      return await this.#act(this.#decide(due, { copies: new SecondCopies(cache), allowed }), group);
    } catch (error) {
      return { ...holdAll(messageOf(error)), giveUp: isForbidden(error) ? messageOf(error) : undefined };
    }
  }

  #isWanted(group: NodeGroup): boolean {
    const { id, since, revision } = this.#drain.removal;
    const { removals = [], renewal } = group.status?.ledger ?? {};
    if (group.metadata.deletionTimestamp && !isWindingDown(group)) return false;
    return removals.some((one) => one.id === id && one.since === since) && !(revision && renewal?.halted);
  }

  /** It awaits nothing, so two drains never both count on each other's pod. */
  #decide(due: Pod[], round: Round): Move[] {
    const staying = due.filter(({ metadata }) => !metadata.deletionTimestamp);
    for (const pod of staying) this.#moving.stay(pod);
    const { removal, replacement = "" } = this.#drain;
    const proven = new Set(
      this.#context.cache
        .podsOn(replacement)
        .filter(isReadyPod)
        .flatMap((pod) => replicaKeyOf(pod) ?? []),
    );
    const unproven = this.#unproven(staying, proven);
    const moves = staying.map((pod): Move => {
      const key = replicaKeyOf(pod);
      this.#workloads.add(key);
      if (!key) return { pod, step: { do: "evict" }, isLast: isReadyPod(pod) };
      const replicas = this.#replicasOf(pod, round);
      const step = this.#withoutReplacement(pod, replicas) ?? stepFor(pod, replicas);
      this.#moving.note(pod, step.do);
      return { pod, step, isLast: isReadyPod(pod) && replicas.ready === 0 };
    });
    const ordered = removal.soakMs === undefined ? moves : inCanaryOrder(moves, { unproven, proven });
    for (const { pod, step } of ordered) {
      if (step.do === "evict") this.#admitted.set(pod.metadata.uid, pod);
      else if (step.do !== "release") this.#moving.stay(pod);
    }
    return ordered;
  }

  #replicasOf(pod: Pod, round: Round): Replicas {
    const { cache, clock } = this.#context;
    const { copies, allowed } = round;
    const others = this.#moving
      .replicasOf(pod)
      .filter((one) => one.metadata.uid !== pod.metadata.uid && !isPastGrace(one, clock.now()));
    const ready = others.filter((one) => this.#moving.serves(one) && !this.#isBeingEvicted(one)).length;
    const [budget] = copies.budgets.charged(pod);
    const deployment = allowed ? cache.deployments.get(replicaKeyOf(pod) ?? "") : undefined;
    // A Deployment counts a pod as available only after minReadySeconds.
    const isTooNew =
      isReleased(pod) && deployment?.spec?.minReadySeconds && !deployment.status?.availableReplicas;
    // Its own eviction spends the budget a moment before the pod shows it.
    const spent =
      budget && allowedBy(budget) < 1 && !budget.status?.disruptedPods?.[pod.metadata.name]
        ? budget
        : undefined;
    return {
      ready: isTooNew ? 0 : ready,
      coming: ready < others.length || this.#moving.isShort(pod),
      busy: this.#whyBusy(pod, others, deployment?.spec?.replicas),
      budget: spent ? (needsOneMore(spent) ? "oneMore" : "later") : "now",
      secondCopy: allowed === undefined ? undefined : () => this.#secondCopy(pod, round),
    };
  }

  /** By a drain that asks no gate. */
  #isBeingEvicted({ spec }: Pod): boolean {
    const name = spec?.nodeName ?? "";
    const notices = drainNotices(this.#context.cache.nodes.get(name)).filter(({ drained }) => !drained);
    return notices.some(({ forced }) => forced || !this.#released.draining.has(name));
  }

  /** Each of these uses the one extra pod that a Deployment is sure to allow. */
  #whyBusy(pod: Pod, others: Pod[], replicas: number | undefined): string | undefined {
    const live = others.filter(({ metadata }) => !metadata.deletionTimestamp);
    const released = live.find((one) => this.#moving.isReleased(one));
    if (released) return `the replacement of ${keyOf(released)} is starting`;
    if (replicas === undefined) return undefined;
    const { length: alike } = live.filter((one) => templateHashOf(one) === templateHashOf(pod));
    if (alike < live.length && !live.some((one) => this.#moving.serves(one)))
      return "its Deployment is rolling out";
    return alike >= replicas ? "its Deployment has more pods than it wants" : undefined;
  }

  #secondCopy(pod: Pod, { copies, allowed }: Round): { why?: string; denied?: boolean } {
    const { cache, records, clock } = this.#context;
    const why = copies.whyNone(pod);
    if (why) return { why };
    if (!allowed) return { why: NO_RIGHTS, denied: true };
    if (isReleased(pod))
      return copies.deploymentOf(pod)?.spec?.replicas ? {} : { why: "its Deployment is scaled to 0" };
    const cached = cache.workloads.pods.get(keyOf(pod)) ?? pod;
    return blocksItsSuccessor(cached, () => viewCluster(cache, records.list(), clock.now()).snapshot)
      ? { why: "its anti-affinity or spread leaves a second pod no node" }
      : {};
  }

  #withoutReplacement(pod: Pod, { ready, coming }: Replicas): Move["step"] | undefined {
    if (!isReleased(pod)) return undefined;
    const now = this.#context.clock.now();
    const since = ready > 0 || coming ? now : (this.#aloneSince.get(pod.metadata.uid) ?? now);
    this.#aloneSince.set(pod.metadata.uid, since);
    const why = `No replacement for pod ${keyOf(pod)} was created. Its ReplicaSet's Events say why, such as a quota`;
    return now - since > CREATION_MS ? { do: "giveUp", why } : undefined;
  }

  /** A moved pod whose successor is not Ready. After a restart, only the new node's own pods show that. */
  #unproven(staying: Pod[], proven: ReadonlySet<string | undefined>): string | undefined {
    const { removal, replacement = "" } = this.#drain;
    const here = new Set(staying.map(({ metadata }) => metadata.uid));
    // A pending replica took the canary in its place, so its own successor has no node, and shows nothing.
    const hasStandIn = (pod: Pod): boolean =>
      proven.has(replicaKeyOf(pod)) && this.#moving.replicasOf(pod).some(isUnschedulable);
    const moved = [...this.#admitted.values()].find(
      (pod) => !here.has(pod.metadata.uid) && this.#moving.isShort(pod) && !hasStandIn(pod),
    );
    const starting = this.#context.cache
      .podsOn(replacement)
      .filter((pod) => replicaKeyOf(pod) && removal.serving?.includes(workloadOf(pod) ?? ""))
      .find((pod) => !isReadyPod(pod) && !pod.metadata.deletionTimestamp);
    return moved ? keyOf(moved) : starting && workloadOf(starting);
  }

  async #act(moves: Move[], group: NodeGroup): Promise<Admission> {
    const held = new Map<string, string>();
    const [giveUp] = moves.flatMap(({ step }) => (step.do === "giveUp" ? step.why : []));
    if (giveUp) return { held, giveUp };
    const { renewal } = group.status?.ledger ?? {};
    const isBad =
      this.#drain.removal.reason === rolledBack.reason || renewal?.bad?.includes(this.#drain.removal.id);
    for (const { pod, step } of moves) {
      const { uid } = pod.metadata;
      if (step.do === "wait") held.set(uid, step.why);
      if (step.do === "release") {
        const why = await this.#released.release(pod);
        held.set(uid, `Pod ${keyOf(pod)} waits for its replacement to start${why ? `, but ${why}` : ""}`);
        this.#aloneSince.set(uid, this.#context.clock.now());
      }
      if (isBad && (await this.#deleteIfStuck(pod))) held.set(uid, `Pod ${keyOf(pod)} is being deleted`);
    }
    // The verdict on a pod that is not Ready may take longer than a drain is given.
    return {
      held,
      patient: held.size > 0 && this.#drain.removal.revision !== undefined && !!renewal?.suspect,
    };
  }

  /** A budget that is short refuses to evict even the unready pods that make it so, and these will never recover here. */
  async #deleteIfStuck(pod: Pod): Promise<boolean> {
    const { kube, cache, log, signal } = this.#context;
    if (isReadyPod(pod) || !controllerOf(pod) || !replicaKeyOf(pod)) return false;
    if (new SecondCopies(cache).budgets.charged(pod).every((budget) => allowedBy(budget) > 0)) return false;
    const { uid, resourceVersion } = pod.metadata;
    try {
      await kube.delete(PODS, pod.metadata, { preconditions: { uid, resourceVersion }, signal });
      log.info(
        { pod: keyOf(pod) },
        "Deleted a pod that is not Ready on a bad machine, and that its budget would not let go",
      );
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    return true;
  }
}
