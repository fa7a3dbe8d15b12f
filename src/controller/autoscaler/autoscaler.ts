import type { Ledger } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import type { Pod } from "../../api/objects.ts";
import { addRemoval, grow } from "../../ledger/ledger.ts";
import { movedInVain, podsByWorkload, spareWorkloads, workloadCounter } from "../../ledger/removal-backoff.ts";
import { type ClusterView, viewCluster } from "../../cluster/snapshot.ts";
import type { Machine } from "../../inventory/inventory.ts";
import { NODE_GROUPS } from "../../kube/resources.ts";
import type { Store } from "../../kube/store.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import { isUnschedulable } from "../../planner/demand.ts";
import { planScaleDown } from "../../planner/scale-down.ts";
import { planScaleUp } from "../../planner/scale-up.ts";
import type { DownPlan, Growth, UpPlan } from "../../planner/types.ts";
import { someOf } from "../../runtime/words.ts";
import { eachOf } from "../../runtime/collections.ts";
import { asDryRun } from "../../runtime/dry-run.ts";
import { SECOND } from "../../runtime/time.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { PodEvents } from "./pod-events.ts";

type Direction = "up" | "down";

/** How long news is gathered before a plan, and how many times a plan's own cost passes before the next. */
const PACE = { up: { gatherMs: 100, rest: 2 }, down: { gatherMs: SECOND / 2, rest: 10 } };
/** Some answers change with time alone. */
const RECHECK_MS = 30 * SECOND;

const isOurs = ({ spec, status }: NodeGroup): boolean =>
  spec.autoscaling?.engine === "Builtin" && !!status?.ledger;

/** Runs the planner when something changes, and enters what it wants in the groups' ledgers. */
export class Autoscaler {
  readonly #term: LeaderContext;
  readonly #queue: WorkQueue;
  readonly #podNews: PodEvents;
  readonly #notBefore = { up: 0, down: 0 };
  #started = false;
  #watching = false;

  constructor(term: LeaderContext) {
    this.#term = term;
    const { log, signal, events } = term;
    const work = (direction: string): Promise<Result> => this.plan(direction as Direction);
    this.#queue = new WorkQueue({ name: "Planning to scale", log, signal, concurrency: 1, work });
    this.#podNews = new PodEvents(events);
  }

  start(): void {
    const { cache, signal } = this.#term;
    this.#started = true;
    cache.groups.onChange(() => this.#wake("up", "down"), signal);
    cache.nodes.onChange(() => this.#wake("up", "down"), signal);
    this.#wake("up", "down");
  }

  #wake(...directions: Direction[]): void {
    for (const direction of directions) {
      const rest = this.#notBefore[direction] - performance.now();
      this.#queue.add(direction, Math.max(PACE[direction].gatherMs, rest));
    }
  }

  #watchWorkloads(): void {
    const { cache, signal } = this.#term;
    const { pods, ...others } = cache.workloads;
    const wantsRoom = (pod: Pod | undefined): boolean =>
      pod !== undefined && (isUnschedulable(pod) || this.#term.records.list().some(keepsSpare));
    pods.onChange((pod) => (wantsRoom(pod) ? this.#wake("up", "down") : this.#wake("down")), signal);
    for (const informer of Object.values(others)) informer.onChange(() => this.#wake("up", "down"), signal);
    this.#watching = true;
  }

  async plan(direction: Direction): Promise<Result> {
    const { cache, records } = this.#term;
    if (!records.list().some(isOurs)) return { requeueAfterMs: RECHECK_MS };
    if (this.#started && !this.#watching) this.#watchWorkloads();
    await cache.currentWorkloads();
    const started = performance.now();
    const groups = records.list();
    const view = viewCluster(cache, groups, this.#term.clock.now());
    const { recheckAt, apply } =
      direction === "up" ? this.#planUp(view, groups) : this.#planDown(view, groups);
    this.#notBefore[direction] = performance.now() + (performance.now() - started) * PACE[direction].rest;
    await apply();
    const wait = Math.min((recheckAt ?? Number.POSITIVE_INFINITY) - this.#term.clock.now(), RECHECK_MS);
    return { requeueAfterMs: Math.max(wait, this.#notBefore[direction] - performance.now(), 10) };
  }

  #planUp({ snapshot }: ClusterView, groups: NodeGroup[]): Planned {
    const plan = planScaleUp(snapshot);
    const apply = async (): Promise<void> => {
      await this.#backOffRemovals(groups, plan);
      await eachOf(plan.grow, 10, (growth) => this.#grow(groups, growth));
      if (!this.#podNews.tell(plan.pods, this.#term.cache.workloads.pods)) this.#queue.add("up", SECOND);
    };
    return { recheckAt: plan.recheckAt, apply };
  }

  /** Pods that a scale-down has just moved, and that now need a new node, show that its plan missed something. */
  async #backOffRemovals(groups: NodeGroup[], plan: UpPlan): Promise<void> {
    const { cache, records, clock } = this.#term;
    const shrunk = groups.filter(({ status }) => status?.ledger?.moved);
    if (shrunk.length === 0) return;
    const { pods } = cache.workloads;
    const waiting = waitingWorkloads(shrunk, plan, pods);
    if (waiting.size === 0) return;
    const counts = podsByWorkload(pods.list());
    const why = "a scale-down left pods without room";
    for (const group of shrunk) {
      let keys: string[] = [];
      await records.amend(group, ({ status: { ledger } = {}, metadata: { generation } }) => {
        keys = ledger ? movedInVain(ledger, waiting, counts) : [];
        return ledger && keys.length > 0
          ? { ledger: spareWorkloads(ledger, keys, { why, now: clock.now(), generation }) }
          : undefined;
      });
      const message = `The last scale-down left pods of ${someOf(keys)} without room. Their nodes are left alone for a while, longer each time.`;
      if (keys.length > 0) this.#tell(group, "ScaleDownUndone", message, true);
    }
  }

  async #grow(groups: NodeGroup[], { group: name, count, zones, why }: Growth): Promise<void> {
    const group = groups.find(({ metadata }) => metadata.name === name);
    if (!group) return;
    const ledger = await this.#enter(group, (current) => grow(current, count, this.#term.clock.now(), zones));
    if (ledger)
      this.#tell(group, "ScaleUp", `Growing from ${ledger.target - count} to ${ledger.target}: ${why}.`);
  }

  #planDown({ snapshot, inventories }: ClusterView, groups: NodeGroup[]): Planned {
    const unneeded = new Map(groups.flatMap(({ status }) => Object.entries(status?.unneeded ?? {})));
    const plan = planScaleDown(snapshot, unneeded);
    const shrink = (group: NodeGroup): Promise<void> =>
      this.#shrink(group, inventories.get(group.metadata.name) ?? [], plan);
    return { recheckAt: plan.recheckAt, apply: () => eachOf(groups.filter(isOurs), 10, shrink) };
  }

  async #shrink(group: NodeGroup, machines: Machine[], plan: DownPlan): Promise<void> {
    const verdicts = machines.flatMap(({ id, node }) => {
      const { name = "" } = node?.metadata ?? {};
      const verdict = plan.nodes.get(name);
      return verdict && verdict.kind !== "keep" ? { id, name, ...verdict } : [];
    });
    const workloadsOn = workloadCounter(this.#term.cache);
    const going = verdicts.filter(({ kind }) => kind === "remove");
    const enter = (ledger: Ledger, { id, name, why }: { id: string; name: string; why: string }): Ledger =>
      addRemoval(ledger, {
        id,
        why,
        reason: "Unneeded",
        since: this.#term.clock.now(),
        extra: true,
        workloads: workloadsOn(name),
      });
    if (going.length > 0 && (await this.#enter(group, (ledger) => going.reduce(enter, ledger)))) {
      for (const { id, name, why } of going)
        this.#tell(group, "ScaleDown", `Removing ${id} (${name}): ${why}.`);
    }
    const waiting = verdicts
      .filter(({ kind }) => kind === "waiting" || this.#term.dryRun)
      .map(({ name, since }) => [name, since]);
    const unneeded = waiting.length > 0 ? Object.fromEntries(waiting) : undefined;
    const { records } = this.#term;
    await records.amend(records.get(group.metadata.name) ?? group, () => ({ unneeded }));
  }

  /** Undefined, with nothing written, if the group's size or spec has changed since the plan saw it. */
  async #enter(seen: NodeGroup, change: (ledger: Ledger) => Ledger): Promise<Ledger | undefined> {
    // A dry run enters nothing, so nothing that it imagines can time out or back off.
    if (this.#term.dryRun) return seen.status?.ledger && change(seen.status.ledger);
    const basis = ({ metadata, status }: NodeGroup): string =>
      JSON.stringify([
        metadata.generation,
        status?.ledger?.target,
        status?.ledger?.removals.map(({ id }) => id),
      ]);
    let ledger: Ledger | undefined;
    await this.#term.records.amend(seen, (latest) => {
      ledger =
        latest.status?.ledger && basis(latest) === basis(seen) ? change(latest.status.ledger) : undefined;
      return ledger && { ledger, targetSize: ledger.target };
    });
    return ledger;
  }

  #tell({ metadata }: NodeGroup, reason: string, message: string, warning = false): void {
    const { log, events, dryRun } = this.#term;
    log[warning ? "warn" : "info"]({ group: metadata.name }, dryRun ? asDryRun(message) : message);
    events.emit({ kind: NODE_GROUPS, object: metadata, reason, message, warning });
  }
}

/** The workloads that the plan finds no room for. */
function waitingWorkloads(groups: NodeGroup[], plan: UpPlan, pods: Store<Pod>): Set<string> {
  const homeless = [...plan.pods].filter(([, { kind }]) => kind === "grow" || kind === "unplaceable");
  const pending = podsByWorkload(homeless.flatMap(([key]) => pods.get(key) ?? [])).keys();
  // Growth that no pending pod asked for is for those that are still on a draining node.
  const forDrains = plan.grow.length > 0 && !homeless.some(([, { kind }]) => kind === "grow");
  const draining = forDrains ? groups.flatMap(({ status }) => status?.ledger?.removals ?? []) : [];
  return new Set([...pending, ...draining.flatMap(({ workloads = {} }) => Object.keys(workloads))]);
}

interface Planned {
  recheckAt: number | undefined;
  apply(): Promise<void>;
}

const keepsSpare = ({ spec }: NodeGroup): boolean => (spec.autoscaling?.spareNodes ?? 0) > 0;
