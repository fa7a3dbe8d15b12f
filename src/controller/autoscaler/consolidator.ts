import type { Ledger } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import { isWorkload } from "../../api/pods.ts";
import { circumstances, FILLED_MS } from "../../cluster/filled.ts";
import { type ClusterView, viewCluster } from "../../cluster/snapshot.ts";
import { workloadCounter } from "../../cluster/workloads.ts";
import {
  followConsolidations,
  type GroupState,
  isConsolidating,
  withLaunch,
} from "../../disruption/consolidation.ts";
import { enter } from "../../disruption/executor.ts";
import { consolidated } from "../../disruption/methods/consolidated.ts";
import { nameOf } from "../../inventory/inventory.ts";
import { type Result, WorkQueue } from "../../kube/work-queue.ts";
import { isAsSeen } from "../../ledger/ledger.ts";
import { longestLasting, workloadOf } from "../../ledger/removal-backoff.ts";
import {
  type Consolidation,
  type ConsolidationPlan,
  commandsOf,
  describeConsolidation,
  searchConsolidation,
} from "../../planner/consolidation.ts";
import { whileLeaving } from "../../planner/displaced.ts";
import type { DownPlan, Snapshot } from "../../planner/types.ts";
import type { LeaderContext } from "../../providers/context.ts";
import { SECOND } from "../../runtime/time.ts";
import { someOf } from "../../runtime/words.ts";
import { recordEvent } from "../nodegroup/status-writer.ts";
import { Background } from "./background.ts";
import { SteadyPrices } from "./steady-prices.ts";
import { RESTLESS_MS, Waits } from "./waits.ts";

const DEBOUNCE_MS = SECOND / 4;
const RECHECK_MS = 30 * SECOND;
/** The pause after a search, as a multiple of the processor time that it took. */
const REST = 3;
/** The same after a mere look at the cluster, which any pod may cause. */
const VIEW_REST = 10;

interface Owner {
  /** Undefined if the group has changed since `seen`. */
  updateLedger(seen: NodeGroup, change: (ledger: Ledger) => Ledger): Promise<Ledger | undefined>;
  onNothingFound(): void;
}

const isWanted = (groups: readonly NodeGroup[]): boolean =>
  groups.some(({ spec }) => spec.autoscaling?.consolidation === "Replace") || isConsolidating(groups);

/** Searches for savings beside the autoscaler's own queue, and sees the commands of one search through before the next. */
export class Consolidator {
  readonly searches: Background;
  readonly #context: LeaderContext;
  readonly #owner: Owner;
  readonly #queue: WorkQueue;
  readonly #waits = new Waits();
  readonly #prices = new SteadyPrices();
  /** The workloads that the command under way moves, and the pods that they had, by UID. */
  #moving: { workloads: Set<string | undefined>; before: Set<string> } | undefined;
  #nothingFoundAt = 0;
  #isHolding = false;
  #notBefore = 0;
  /** Set while it reconciles: whether something has changed since it began. */
  #hasChanged: boolean | undefined;

  constructor(context: LeaderContext, owner: Owner) {
    const { log, signal } = context;
    this.#context = context;
    this.#owner = owner;
    this.searches = new Background(signal);
    this.#queue = new WorkQueue({
      name: "Consolidating",
      log,
      signal,
      concurrency: 1,
      work: () => this.#work(),
    });
  }

  enqueue(): void {
    if (this.#hasChanged !== undefined) this.#hasChanged = true;
    else if (isWanted(this.#context.records.list()))
      this.#queue.add("cluster", Math.max(DEBOUNCE_MS, this.#notBefore - performance.now()));
  }

  /** How long it rests is known only at its end, so changes wait for that. */
  async #work(): Promise<Result> {
    this.#hasChanged = false;
    try {
      return await this.reconcile();
    } finally {
      const hasChanged = this.#hasChanged;
      this.#hasChanged = undefined;
      if (hasChanged) this.enqueue();
    }
  }

  /**
   * Scale-down would move pods to nodes that a consolidation then removes, so consolidation has the first say.
   * Gives the snapshot to plan with instead, if that matters now.
   */
  holdDrains(snapshot: Snapshot, plan: DownPlan, groups: readonly NodeGroup[]): Snapshot | undefined {
    const underWay = isConsolidating(groups);
    this.#isHolding = snapshot.groups.some(
      ({ consolidates, nodes, scaleDownAfterMs }) =>
        consolidates &&
        nodes.some((node) => {
          const result = plan.nodes.get(node);
          if (result?.kind !== "remove" || result.empty) return false;
          const due = result.since + scaleDownAfterMs;
          return (
            underWay || (this.#nothingFoundAt < due && snapshot.now < due + scaleDownAfterMs + RESTLESS_MS)
          );
        }),
    );
    if (!this.#isHolding) return undefined;
    const held = { drainSlots: 0, whyNoDrains: "consolidation goes first" };
    return {
      ...snapshot,
      groups: snapshot.groups.map((group) => (group.consolidates ? { ...group, ...held } : group)),
    };
  }

  async reconcile(): Promise<Result> {
    const { cache, records, clock } = this.#context;
    if (!isWanted(records.list())) return undefined;
    await cache.currentWorkloads();
    const groups = records.list();
    const started = performance.now();
    const view = viewCluster(cache, groups, clock.now());
    this.#notBefore = performance.now() + (performance.now() - started) * VIEW_REST;
    if (isConsolidating(groups)) {
      this.#noteMoving(view.snapshot, groups);
      await this.#follow(view, groups);
      return { requeueAfterMs: 5 * SECOND };
    }
    if (this.#moving) {
      await this.#noteFilled(view, groups);
      return { requeueAfterMs: DEBOUNCE_MS };
    }
    const restsAt = this.#waits.restsAt(view.snapshot);
    if (restsAt) return { requeueAfterMs: Math.max(DEBOUNCE_MS, restsAt - clock.now()) };
    const before = process.cpuUsage();
    const { commands, dueAt } = await this.#choose(view.snapshot, groups);
    const restMs = (process.cpuUsage(before).user / 1000) * REST;
    this.#notBefore = commands.length > 0 ? 0 : performance.now() + restMs;
    for (const command of commands) await this.#start(command, view, groups);
    const recheckMs = this.#isHolding ? SECOND : RECHECK_MS;
    return {
      requeueAfterMs: Math.max(
        dueAt ? 0 : restMs,
        DEBOUNCE_MS,
        Math.min((dueAt ?? Number.POSITIVE_INFINITY) - clock.now(), recheckMs),
      ),
    };
  }

  #noteMoving({ pods }: Snapshot, groups: readonly NodeGroup[]): void {
    if (this.#moving) return;
    const removals = groups.flatMap(({ status }) => status?.ledger?.removals ?? []);
    const workloads = new Set<string | undefined>(
      removals.flatMap(({ consolidation, workloads = {} }) => (consolidation ? Object.keys(workloads) : [])),
    );
    const before = pods.flatMap((pod) => (workloads.has(workloadOf(pod)) ? pod.metadata.uid : []));
    this.#moving = { workloads, before: new Set(before) };
  }

  /** Records the nodes that the command, which has ended, has moved pods to. */
  async #noteFilled({ snapshot }: ClusterView, groups: readonly NodeGroup[]): Promise<void> {
    const { cache, records } = this.#context;
    const { workloads, before } = this.#moving ?? {};
    const moved = snapshot.pods.filter(
      (pod) => workloads?.has(workloadOf(pod)) && !before?.has(pod.metadata.uid),
    );
    const hosts = new Set(moved.map(({ spec }) => spec?.nodeName));
    const digestOn = circumstances(cache, groups, snapshot.groups);
    for (const group of groups) {
      const { nodes = [] } = snapshot.groups.find(({ name }) => name === group.metadata.name) ?? {};
      const entries = nodes.flatMap((node): [string, { digest: string; until: number }][] => {
        const known = snapshot.filled?.has(node) ? group.status?.ledger?.filled?.[node] : undefined;
        const entry = hosts.has(node) ? { digest: digestOn(node), until: snapshot.now + FILLED_MS } : known;
        return entry ? [[node, entry]] : [];
      });
      const filled = longestLasting(entries);
      await records.amend(group, ({ status }) => status?.ledger && { ledger: { ...status.ledger, filled } });
    }
    this.#moving = undefined;
  }

  async #searchSteadily(snapshot: Snapshot, groups: readonly NodeGroup[]): Promise<ConsolidationPlan> {
    const spot = new Set([
      ...snapshot.groups.flatMap(({ name, hasSpot }) => (hasSpot ? name : [])),
      ...groups.flatMap(({ metadata, status }) =>
        status?.prices?.defaults.lifecycle === "spot" ? metadata.name : [],
      ),
    ]);
    const before = this.#prices.asBefore(snapshot, spot);
    const plan = await this.#search(before ?? snapshot);
    if (!plan.command) return plan;
    this.#prices.forget();
    return before ? this.#search(snapshot) : plan;
  }

  async #search(snapshot: Snapshot, among?: ReadonlySet<string>): Promise<ConsolidationPlan> {
    const { log } = this.#context;
    log.debug("Searching for savings");
    const { result, busyMs, longestStepMs } = await this.searches.run(searchConsolidation(snapshot, among));
    const times = { busy_ms: Math.round(busyMs), longest_step_ms: Math.round(longestStepMs) };
    log.debug({ commands: commandsOf(result).length, ...times }, "Searched for savings");
    return result;
  }

  /** The best commands whose nodes have all waited for `scaleDownAfter`. */
  async #choose(
    seen: Snapshot,
    groups: readonly NodeGroup[],
  ): Promise<{ commands: Consolidation[]; dueAt?: number }> {
    const { now } = seen;
    // Scale-down is about to take these, so no pod may count on them.
    const empty = groups
      .flatMap(({ status }) => Object.keys(status?.unneeded ?? {}))
      .filter((node) => !this.#context.cache.podsOn(node).some(isWorkload));
    const snapshot = whileLeaving(seen, new Set(empty));
    const plan = await this.#searchSteadily(snapshot, groups);
    const { command, promising } = plan;
    this.#waits.note(promising);
    if (!command) {
      this.#nothingFoundAt = now;
      if (this.#isHolding) this.#owner.onNothingFound();
      return { commands: [] };
    }
    const waits = new Map(
      snapshot.groups.flatMap(({ nodes, scaleDownAfterMs }) =>
        nodes.map((node) => [node, scaleDownAfterMs] as const),
      ),
    );
    const dueAtOf = (node: string, times = 1): number =>
      this.#waits.since(node) + times * (waits.get(node) ?? 0);
    const startsAt = ({ remove }: Consolidation): number => Math.max(...remove.map((node) => dueAtOf(node)));
    const dueAt = startsAt(command);
    if (dueAt <= now) return { commands: commandsOf(plan).filter((one) => startsAt(one) <= now) };
    // Where the load never rests, the best command always has some node that is new to it.
    const overdue = new Set([...promising.keys()].filter((node) => dueAtOf(node, 2) + RESTLESS_MS <= now));
    return { dueAt, commands: overdue.size > 0 ? commandsOf(await this.#search(snapshot, overdue)) : [] };
  }

  /** Records the command in every group that loses a node. If one has changed meanwhile, the rest is rolled back. */
  async #start(
    command: Consolidation,
    { inventories }: ClusterView,
    groups: readonly NodeGroup[],
  ): Promise<void> {
    const { cache, records, clock } = this.#context;
    const now = clock.now();
    const why = describeConsolidation(command);
    const consolidation = {
      id: `${now}-${command.remove[0]}`,
      nodes: command.remove,
      launch: command.launch,
      saving: command.saving,
      moved: command.moved,
    };
    const entry = { reason: consolidated.reason, now, workloadsOn: workloadCounter(cache) };
    const parts = groups.flatMap((group) => {
      const machines = inventories.get(group.metadata.name) ?? [];
      const { commands } = consolidated.compute({ machines, consolidation, why });
      return commands.length > 0 ? { group, commands } : [];
    });
    if (!parts.every(({ group }) => isAsSeen(records.get(group.metadata.name), group))) return;
    const written = parts.map(({ group, commands }) =>
      // In one write, or a group at its minimum would launch a machine of its own accord.
      this.#owner.updateLedger(group, (ledger) =>
        withLaunch(enter(ledger, commands, entry), group.metadata.name, consolidation, now),
      ),
    );
    if ((await Promise.all(written)).includes(undefined)) return;
    for (const { group, commands } of parts) {
      const nodes = someOf(commands.map(({ machine }) => nameOf(machine)));
      const message = `Removing ${nodes} to lower the cost: ${why}.`;
      recordEvent(this.#context, group, { reason: "Consolidating", message });
    }
  }

  async #follow({ snapshot, inventories }: ClusterView, groups: readonly NodeGroup[]): Promise<void> {
    const { cache } = this.#context;
    const byName = new Map(groups.map((group) => [group.metadata.name, group]));
    const states = new Map<string, GroupState>();
    for (const plan of snapshot.groups) {
      const ledger = byName.get(plan.name)?.status?.ledger;
      if (ledger) states.set(plan.name, { ledger, plan, machines: inventories.get(plan.name) ?? [] });
    }
    const changes = followConsolidations({
      now: snapshot.now,
      groups: states,
      isBusy: (machine) => cache.podsOn(nameOf(machine)).some(isWorkload),
    });
    // Each is written only if the group's target and removals are as they were seen, so none is applied twice.
    for (const { group: name, change, event } of changes) {
      const group = byName.get(name);
      if (group && (await this.#owner.updateLedger(group, change)) && event)
        recordEvent(this.#context, group, event);
    }
  }
}
