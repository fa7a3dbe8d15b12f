import { isDeepStrictEqual } from "node:util";
import { LABELS } from "../../api/marks.ts";
import { type CloudName, cloudOf, isManaged, type Join, type NodeGroup } from "../../api/node-group.ts";
import { healthProblemOf } from "../../api/node-health.ts";
import type { Node } from "../../api/objects.ts";
import { machineKey, machineKeyOf } from "../../api/provider-id.ts";
import { isNodeReady, isStaying } from "../../inventory/inventory.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { Provider, ReconcileState, Timings } from "../../providers/provider.ts";
import { clamp } from "../../runtime/collections.ts";
import { Outage } from "../../runtime/log.ts";
import { SECOND } from "../../runtime/time.ts";
import { Drains } from "../nodes/drains.ts";
import { deleteOrphanedPods } from "../nodes/node-sweep.ts";
import { CrdCheck } from "./crd-check.ts";
import { reconcile } from "./reconcile.ts";

export interface ControllerOptions {
  providers: Record<CloudName, Provider>;
  timings: Timings;
  onJoin(group: string, join: Join): void;
}

const MIN_PAUSE_MS = 300;
const IN_FLUX_MS = 5 * SECOND;

/** A kubelet's regular report changes none of these. */
const essenceOf = (node: Node | undefined): unknown =>
  node && [
    isNodeReady(node),
    node.spec,
    node.metadata.labels,
    node.metadata.annotations,
    node.status?.allocatable,
    healthProblemOf(node),
  ];

function isInFlux({ group, machines, status: { ledger } }: ReconcileState): boolean {
  if (!isManaged(group)) return false;
  if (ledger?.renewal?.suspect || ledger?.removals.length) return true;
  if (ledger && machines.filter(isStaying).length !== ledger.target) return true;
  return machines.some(
    ({ phase, state, failure }) =>
      phase !== "Ready" && phase !== "Warm" && state !== "aside" && failure !== "unmatched",
  );
}

/** What the autoscaler writes, for a reconcile to act on. */
const intentOf = ({ status }: NodeGroup): unknown => [status?.ledger, status?.unneeded];

/** Reconciles a NodeGroup when it or its Nodes change, often just afterwards, and otherwise at the resync interval. */
export class NodeGroupController {
  readonly #context: LeaderContext;
  readonly #options: ControllerOptions;
  readonly #queue: WorkQueue;
  readonly #drains: Drains;
  readonly #crd: CrdCheck;
  readonly #changedAt = new Map<string, number>();
  readonly #outages = new Map<string, Outage>();

  constructor(context: LeaderContext, options: ControllerOptions) {
    this.#context = context;
    this.#options = options;
    const { log, signal } = context;
    const work = (name: string): Promise<Result> => this.reconcile(name);
    this.#queue = new WorkQueue({ name: "Reconciling NodeGroup", log, signal, concurrency: 100, work });
    this.#drains = new Drains(context, (group) => this.#queue.add(group));
    this.#crd = new CrdCheck(context, () => this.#addAll());
  }

  start(): void {
    const { cache, signal } = this.#context;
    cache.groups.onChange((current, previous) => this.#groupChanged(current, previous), signal);
    cache.nodes.onChange((current, previous) => this.#nodeChanged(current, previous), signal);
    cache.nodes.onChange((current, previous) => previous && !current && this.#nodeDeleted(previous), signal);
    this.#context.prices.onArrival((cloudGroup) => {
      const owner = cache.groups.list().find(({ status }) => status?.cloudGroup === cloudGroup);
      if (owner) this.#queue.add(owner.metadata.name, 20);
    }, signal);
    for (const group of cache.groups.list()) this.#groupChanged(group, undefined);
    void this.#drains.released.keepSweeping();
    void this.#crd.run();
  }

  #groupChanged(current: NodeGroup | undefined, previous: NodeGroup | undefined): void {
    if (!current) {
      this.#changedAt.delete(previous?.metadata.name ?? "");
      this.#outages.delete(previous?.metadata.name ?? "");
      // One that was refused its cloud group may now have it.
      for (const { metadata, status } of this.#context.cache.groups.list()) {
        if (!status?.cloudGroup) this.#queue.forgetAndAdd(metadata.name);
      }
      return;
    }
    const { name, generation, uid } = current.metadata;
    this.#changedAt.set(name, performance.now());
    if (generation !== previous?.metadata.generation || uid !== previous?.metadata.uid)
      this.#queue.forgetAndAdd(name);
    else if (!isDeepStrictEqual(intentOf(current), intentOf(previous))) this.#queue.add(name);
  }

  #nodeChanged(current: Node | undefined, previous: Node | undefined): void {
    const node = current ?? previous;
    const key = node && machineKeyOf(node);
    if (!key || isDeepStrictEqual(essenceOf(current), essenceOf(previous))) return;
    const { groups } = this.#context.cache;
    const lists = ({ status }: NodeGroup): boolean =>
      status?.machines?.some(({ id, providerId }) => id === key || machineKey(providerId) === key) ?? false;
    const owner = groups.get(node?.metadata.labels?.[LABELS.nodeGroup] ?? "") ?? groups.list().find(lists);
    if (owner) this.#queue.add(owner.metadata.name, isManaged(owner) ? 10 : SECOND);
    // It may be a pool member that should get no pods, in any group.
    else if (!previous || machineKeyOf(previous) !== key) this.#addAll();
  }

  #addAll(): void {
    for (const group of this.#context.cache.groups.list()) {
      this.#queue.add(group.metadata.name, isManaged(group) ? 100 : SECOND);
    }
  }

  #nodeDeleted(node: Node): void {
    const { cache, log, signal } = this.#context;
    const group = cache.groups.get(node.metadata.labels?.[LABELS.nodeGroup] ?? "");
    const provider = this.#providerOf(group);
    if (!group || !provider || !isManaged(group) || group.spec.paused) return;
    // Not retried: Kubernetes removes them in the end.
    void deleteOrphanedPods(this.#context, node, provider).catch(
      (error) =>
        signal.aborted || log.warn({ error }, `Could not free the pods of Node ${node.metadata.name}`),
    );
  }

  #providerOf(group: NodeGroup | undefined): Provider | undefined {
    return group && this.#options.providers[cloudOf(group)];
  }

  async reconcile(name: string): Promise<Result> {
    const context = this.#context;
    const { timings, onJoin } = this.#options;
    const group = context.records.get(name);
    const provider = this.#providerOf(group);
    if (!group || !provider) return undefined;
    if (context.cache.nodes.state !== "current") throw new Error("The list of Nodes is not current");
    await this.#drains.released.sweep();

    try {
      const options = {
        context,
        provider,
        timings,
        drains: this.#drains,
        crd: this.#crd.condition,
        onJoin: (join: Join) => onJoin(name, join),
      };
      const { state, requeueAfterMs, error } = await reconcile(group, options);
      this.#report(name, error);
      return { requeueAfterMs: Math.min(this.#pauseAfter(name, state), requeueAfterMs) };
    } catch (error) {
      if (!isConflict(error) && !isNotFound(error)) throw error;
      return (await context.records.refresh(name)) && { requeueAfterMs: 10 };
    }
  }

  /** One part that keeps failing must not slow the others down, so it is logged and gets no back-off. */
  #report(name: string, error: unknown): void {
    const outage = this.#outages.get(name) ?? new Outage(this.#context.log, `Part of NodeGroup ${name}`);
    this.#outages.set(name, outage);
    if (error) outage.failed(error);
    else outage.succeeded();
  }

  #pauseAfter(name: string, state: ReconcileState | undefined): number {
    const { resyncMs } = this.#options.timings;
    const quietFor = performance.now() - (this.#changedAt.get(name) ?? 0);
    const pause = clamp(
      quietFor / 3,
      MIN_PAUSE_MS,
      state && isInFlux(state) ? Math.min(IN_FLUX_MS, resyncMs) : resyncMs,
    );
    // Groups at rest wake together, and so share their calls.
    return pause < resyncMs ? pause : resyncMs - (this.#context.clock.now() % resyncMs);
  }
}
