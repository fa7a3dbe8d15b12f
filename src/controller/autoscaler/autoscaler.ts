import type { Ledger } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import type { Pod } from "../../api/objects.ts";
import { type ClusterView, viewCluster } from "../../cluster/snapshot.ts";
import { workloadCounter } from "../../cluster/workloads.ts";
import { describeCommand, enter } from "../../disruption/executor.ts";
import { unneeded } from "../../disruption/methods/unneeded.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import type { Store } from "../../kube/store.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import { grow, isAsSeen } from "../../ledger/ledger.ts";
import {
  backOffStranded,
  evictedWithoutRoom,
  forgetShrunk,
  podsByWorkload,
} from "../../ledger/removal-backoff.ts";
import { isUnschedulable } from "../../planner/demand.ts";
import { planScaleDown } from "../../planner/scale-down.ts";
import { planScaleUp } from "../../planner/scale-up.ts";
import type { DownPlan, Growth, UpPlan } from "../../planner/types.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { eachOf } from "../../runtime/collections.ts";
import { SECOND } from "../../runtime/time.ts";
import { count, someOf } from "../../runtime/words.ts";
import { recordEvent } from "../nodegroup/status-writer.ts";
import { Batch } from "./batch.ts";
import { Consolidator } from "./consolidator.ts";
import { PodEvents } from "./pod-events.ts";

type Direction = "up" | "down";

/** How long changes are batched before a plan, and the pause after one as a multiple of the time that it took. */
const PACE = { up: { debounceMs: 100, rest: 2 }, down: { debounceMs: SECOND / 2, rest: 10 } };
/** Some answers change with time alone. */
const RECHECK_MS = 30 * SECOND;

const isOurs = ({ spec, status }: NodeGroup): boolean =>
  spec.autoscaling?.engine === "Builtin" && !!status?.ledger;

/** Runs the planner when something changes, and records the result in the groups' ledgers. */
export class Autoscaler {
  readonly consolidator: Consolidator;
  readonly #context: LeaderContext;
  readonly #queue: WorkQueue;
  readonly #podEvents: PodEvents;
  readonly #batch = new Batch();
  readonly #notBefore = { up: 0, down: 0 };
  #started = false;
  #watching = false;

  constructor(context: LeaderContext) {
    this.#context = context;
    const { log, signal, events } = context;
    const work = (direction: string): Promise<Result> => this.plan(direction as Direction);
    this.#queue = new WorkQueue({ name: "Planning to scale", log, signal, concurrency: 1, work });
    this.#podEvents = new PodEvents(events);
    this.consolidator = new Consolidator(context, {
      updateLedger: (seen, change) => this.#updateLedger(seen, change),
      onNothingFound: () => this.#started && this.#queue.add("down", PACE.down.debounceMs),
    });
  }

  start(): void {
    const { cache, signal } = this.#context;
    this.#started = true;
    cache.groups.onChange(() => this.#enqueue("up", "down"), signal);
    cache.nodes.onChange(() => this.#enqueue("up", "down"), signal);
    this.#enqueue("up", "down");
  }

  #enqueue(...directions: Direction[]): void {
    this.consolidator.enqueue();
    for (const direction of directions) {
      const rest = this.#notBefore[direction] - performance.now();
      this.#queue.add(direction, Math.max(PACE[direction].debounceMs, rest));
    }
  }

  #watchWorkloads(): void {
    const { cache, signal } = this.#context;
    const { pods, ...others } = cache.workloads;
    const wantsRoom = (pod: Pod | undefined): boolean =>
      pod !== undefined && (isUnschedulable(pod) || this.#context.records.list().some(keepsSpare));
    pods.onChange((pod) => (wantsRoom(pod) ? this.#enqueue("up", "down") : this.#enqueue("down")), signal);
    for (const informer of Object.values(others))
      informer.onChange(() => this.#enqueue("up", "down"), signal);
    this.#watching = true;
  }

  async plan(direction: Direction): Promise<Result> {
    const { cache, records } = this.#context;
    if (!records.list().some(isOurs)) return { requeueAfterMs: RECHECK_MS };
    if (this.#started && !this.#watching) this.#watchWorkloads();
    await cache.currentWorkloads();
    const started = performance.now();
    const groups = records.list();
    const view = viewCluster(cache, groups, this.#context.clock.now());
    const { recheckAt, apply } =
      direction === "up" ? this.#planUp(view, groups) : this.#planDown(view, groups);
    this.#notBefore[direction] = performance.now() + (performance.now() - started) * PACE[direction].rest;
    await apply();
    const wait = Math.min((recheckAt ?? Number.POSITIVE_INFINITY) - this.#context.clock.now(), RECHECK_MS);
    return { requeueAfterMs: Math.max(wait, this.#notBefore[direction] - performance.now(), 10) };
  }

  #planUp({ snapshot }: ClusterView, groups: NodeGroup[]): Planned {
    const plan = planScaleUp(snapshot);
    const until = this.#batch.waitsUntil(snapshot, plan);
    if (until !== undefined) return { recheckAt: until, apply: async () => {} };
    if (plan.grow.length > 0) this.consolidator.searches.giveWay();
    const apply = async (): Promise<void> => {
      await this.#backOffRemovals(groups, plan);
      await eachOf(plan.grow, 10, (growth) => this.#grow(groups, growth));
      if (!this.#podEvents.record(plan.pods, this.#context.cache.workloads.pods))
        this.#queue.add("up", SECOND);
    };
    return { recheckAt: plan.recheckAt, apply };
  }

  /** Pods that a scale-down has just moved, and that now need a new node, show that its plan missed something. */
  async #backOffRemovals(groups: NodeGroup[], plan: UpPlan): Promise<void> {
    const { cache, records, clock } = this.#context;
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
        keys = ledger ? evictedWithoutRoom(ledger, waiting, counts) : [];
        return ledger && keys.length > 0
          ? { ledger: backOffStranded(ledger, keys, { why, now: clock.now(), generation }) }
          : undefined;
      });
      const message = `The last scale-down left pods of ${someOf(keys)} without room. Each time that happens, their nodes are left alone for longer.`;
      if (keys.length > 0)
        recordEvent(this.#context, group, { reason: "ScaleDownUndone", message, warning: true });
    }
  }

  async #grow(groups: NodeGroup[], { group: name, count: more, zones, why }: Growth): Promise<void> {
    const group = groups.find(({ metadata }) => metadata.name === name);
    if (!group) return;
    const ledger = await this.#updateLedger(group, (current) =>
      grow(current, more, this.#context.clock.now(), zones),
    );
    if (ledger)
      recordEvent(this.#context, group, {
        reason: "ScaleUp",
        message: `Growing from ${ledger.target - more} to ${count(ledger.target, "machine")}: ${why}.`,
      });
  }

  #planDown({ snapshot, inventories }: ClusterView, groups: NodeGroup[]): Planned {
    const since = new Map(groups.flatMap(({ status }) => Object.entries(status?.unneeded ?? {})));
    const first = planScaleDown(snapshot, since);
    const held = this.consolidator.holdDrains(snapshot, first, groups);
    const plan = held ? planScaleDown(held, since) : first;
    const shrink = (group: NodeGroup): Promise<void> =>
      this.#shrink(group, inventories.get(group.metadata.name) ?? [], plan);
    const apply = async (): Promise<void> => {
      await eachOf(groups.filter(isOurs), 10, shrink);
      await this.#forgetShrunk();
    };
    return { recheckAt: plan.recheckAt, apply };
  }

  async #forgetShrunk(): Promise<void> {
    const { cache, records } = this.#context;
    const groups = records.list().filter(({ status }) => status?.ledger?.moved);
    // While a drain lasts, its workloads lack the pods whose successors have yet to come.
    if (groups.length === 0 || records.list().some(({ status }) => status?.ledger?.removals.length)) return;
    const counts = podsByWorkload(cache.workloads.pods.list());
    await eachOf(groups, 10, (group) =>
      records.amend(group, ({ status }) => status?.ledger && { ledger: forgetShrunk(status.ledger, counts) }),
    );
  }

  async #shrink(group: NodeGroup, machines: Machine[], plan: DownPlan): Promise<void> {
    const { records, cache, clock, dryRun } = this.#context;
    const { commands } = unneeded.compute({ machines, plan });
    const entry = { reason: unneeded.reason, now: clock.now(), workloadsOn: workloadCounter(cache) };
    if (
      commands.length > 0 &&
      (await this.#updateLedger(group, (ledger) => enter(ledger, commands, entry)))
    ) {
      for (const command of commands)
        recordEvent(this.#context, group, { reason: "ScaleDown", message: describeCommand(command) });
    }
    const waiting = machines.map(nameOf).flatMap((name) => {
      const result = plan.nodes.get(name);
      return result?.kind === "waiting" || (result?.kind === "remove" && dryRun)
        ? [[name, result.since]]
        : [];
    });
    const since = waiting.length > 0 ? Object.fromEntries(waiting) : undefined;
    await records.amend(records.get(group.metadata.name) ?? group, () => ({ unneeded: since }));
  }

  /** Undefined, with nothing written, if the group's size or spec has changed since the plan saw it. */
  async #updateLedger(seen: NodeGroup, change: (ledger: Ledger) => Ledger): Promise<Ledger | undefined> {
    // A dry run records nothing, so nothing can time out or back off.
    if (this.#context.dryRun) return seen.status?.ledger && change(seen.status.ledger);
    let ledger: Ledger | undefined;
    await this.#context.records.amend(seen, (latest) => {
      ledger = latest.status?.ledger && isAsSeen(latest, seen) ? change(latest.status.ledger) : undefined;
      return ledger && { ledger, targetSize: ledger.target };
    });
    return ledger;
  }
}

/** The workloads that the plan finds no room for. */
function waitingWorkloads(groups: NodeGroup[], plan: UpPlan, pods: Store<Pod>): Set<string> {
  const unplaced = [...plan.pods].filter(([, { kind }]) => kind === "grow" || kind === "unplaceable");
  const pending = podsByWorkload(unplaced.flatMap(([key]) => pods.get(key) ?? [])).keys();
  // Growth that no pending pod asked for is for those that are still on a draining node.
  const forDrains = plan.grow.length > 0 && !unplaced.some(([, { kind }]) => kind === "grow");
  const draining = forDrains ? groups.flatMap(({ status }) => status?.ledger?.removals ?? []) : [];
  return new Set([...pending, ...draining.flatMap(({ workloads = {} }) => Object.keys(workloads))]);
}

interface Planned {
  recheckAt: number | undefined;
  apply(): Promise<void>;
}

const keepsSpare = ({ spec }: NodeGroup): boolean =>
  [spec.autoscaling, ...(spec.autoscaling?.schedules ?? [])].some((one) => one?.spareNodes);
