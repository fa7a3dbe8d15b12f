// The search for nodes that cheaper ones, or none, can replace.

import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
import { count, dollars } from "../runtime/words.ts";
import type { Bin } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { type Candidate, screen } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { emptiestFirst, type Option, Pool, sum } from "./consolidation-pool.ts";
import { type Source, setsOf } from "./consolidation-sets.ts";
import { whileLeaving } from "./displaced.ts";
import { type GroupInfo, groupInfosOf } from "./group-info.ts";
import { remember } from "./memo.ts";
import type { Offering } from "./mixes.ts";
import { suits } from "./need.ts";
import { Packer } from "./packer.ts";
import { Pricing } from "./pricing.ts";
import { pack } from "./queue.ts";
import { planScaleUpInSteps } from "./scale-up.ts";
import { waitingPods } from "./scale-up-check.ts";
import { finish, inSteps, type Steps } from "./steps.ts";
import type { Snapshot } from "./types.ts";

export interface Consolidation {
  /** By name, in the order of their drains. */
  remove: string[];
  launch: { group: string; zone: string }[];
  /** Of the nodes that go, by the hour. */
  cost: number;
  saving: number;
  /** How many pods are evicted. */
  moved: number;
}

export interface ConsolidationPlan {
  /** The best that was found. */
  command?: Consolidation;
  /** The nodes that this command or another might replace. */
  promising: Set<string>;
  /** Why a node of a group that consolidates cannot be replaced, whatever that would save. */
  blocked: Map<string, string>;
}

/** Tries of a pod on a node, in one search and between two pauses. They bound its time, and keep it repeatable. */
const MAX_WORK = 2_000_000;
const WORK_AT_ONCE = 50_000;
/** What it takes to read the whole cluster again. */
const WORK_FOR_EACH_POD = 10;
const NODES_AT_ONCE = 50;

function offeringsOf(groupInfo: GroupInfo): Offering[] {
  const { consolidates, choosesZone, templatePrices } = groupInfo.group;
  if (!consolidates || groupInfo.allowance === 0) return [];
  const countIn = ({ labels }: Bin): number => groupInfo.zones.get(zoneOf(labels)) ?? 0;
  const zones = [...groupInfo.trials].sort(([, a], [, b]) => countIn(a) - countIn(b));
  return zones.slice(0, choosesZone ? undefined : 1).flatMap(([zone, trial]) => {
    const price = templatePrices?.get(zone);
    return price ? { groupInfo, zone, trial, price } : [];
  });
}

function whyNotNow({ groupInfo: { group }, bin, pods }: Candidate, budgets: Budgets): string | undefined {
  if (!group.nodePrices?.get(bin.name)) return "its price is not known";
  const overdrawn = budgets.overdrawnBy(pods);
  return (
    group.whyNoDrains ?? (overdrawn && `the disruption budget ${keyOf(overdrawn)} allows no eviction now`)
  );
}

function* sourcesIn(
  cluster: Cluster,
  groupInfos: GroupInfo[],
  blocked: Map<string, string>,
): Generator<void, Source[]> {
  const { snapshot } = cluster;
  const budgets = new Budgets(snapshot.budgets, snapshot.sparesBudget);
  if (snapshot.leaving.size > 0)
    budgets.spend(
      snapshot.pods.filter((pod) => snapshot.leaving.has(pod.spec?.nodeName ?? "") && isWorkload(pod)),
    );
  const screening = { snapshot, budgets, unneededSince: new Map(), anyUtilization: true };
  const pricing = new Pricing(groupInfos);
  const sourceOf = (bin: Bin, groupInfo: GroupInfo): Source[] => {
    const found = screen(bin, groupInfo, screening);
    const why = "why" in found ? found.why : whyNotNow(found, budgets);
    if (why) blocked.set(bin.name, why);
    if (why || "why" in found) return [];
    const price = groupInfo.group.nodePrices?.get(bin.name) ?? 0;
    return [
      { ...found, price, waste: price - sum(found.movers, (one) => pricing.worthOf(cluster.needOf(one))) },
    ];
  };
  const sources: Source[] = [];
  for (const groupInfo of groupInfos.filter(({ group }) => group.consolidates)) {
    yield* inSteps(groupInfo.nodes, NODES_AT_ONCE, (bin) => sources.push(...sourceOf(bin, groupInfo)));
    yield;
  }
  return sources;
}

/** Sorts the nodes by their priority and by the machines that all their pods accept, one for each group and type. */
function* poolsOf(
  cluster: Cluster,
  sources: Source[],
  all: Offering[],
): Steps<{ sources: Source[]; offerings: Offering[] }[]> {
  const masks = new Map<string, bigint>();
  const maskOf = (accepts: (offering: Offering) => boolean): bigint =>
    all.reduce((mask, offering, index) => (accepts(offering) ? mask | (1n << BigInt(index)) : mask), 0n);
  const pools = new Map<string, { sources: Source[]; offerings: Offering[] }>();
  yield* inSteps(sources, NODES_AT_ONCE, (source) => {
    const { priority } = source.groupInfo.group;
    let mask = maskOf(({ groupInfo }) => groupInfo.group.priority >= priority);
    for (const need of new Set(source.movers.map((mover) => cluster.needOf(mover))))
      mask &= remember(masks, need.filter, () => maskOf(({ trial }) => suits(need, trial)));
    remember(pools, `${priority} ${mask}`, () => {
      const accepted = all.filter((_, index) => (mask >> BigInt(index)) & 1n);
      const byType = new Map<string, Offering>();
      for (const one of accepted)
        remember(byType, `${one.groupInfo.group.name} ${one.trial.labels[INSTANCE_TYPE]}`, () => one);
      return { sources: [], offerings: [...byType.values()] };
    }).sources.push(source);
  });
  const wasteIn = (pool: { sources: Source[] }): number => sum(pool.sources, ({ waste }) => waste);
  return [...pools.values()].sort((a, b) => wasteIn(b) - wasteIn(a));
}

/** Whether scale-up, which knows every rule and packs in its own order, would add to what the command launches. */
function* wouldGrow(snapshot: Snapshot, { remove, launch }: Consolidation): Steps<boolean> {
  const leaving = whileLeaving(snapshot, new Set(remove));
  const groups = leaving.groups.map((group) => {
    const added = launch.filter((one) => one.group === group.name);
    const upcoming = [
      ...group.upcoming,
      ...added.map(({ zone }, index) => ({ id: `planned-${index}`, zone })),
    ];
    return { ...group, upcoming, size: group.size + added.length };
  });
  return (yield* planScaleUpInSteps({ ...leaving, groups })).grow.length > 0;
}

const commandOf = ({ sources, launches, cost, saving, moved }: Option): Consolidation => ({
  remove: sources.map(({ bin }) => bin.name),
  launch: launches.map(({ groupInfo, zone }) => ({ group: groupInfo.group.name, zone })),
  cost,
  saving,
  moved,
});

/** `options` has the best last. */
function insert(options: Option[], option: Option): void {
  options.splice(options.findLastIndex(({ score }) => score <= option.score) + 1, 0, option);
}

/** Counts a search's work, and pauses it now and then. */
class Meter {
  work = 0;
  #pausedAt = 0;

  *charge(pool: Pool): Generator<void> {
    this.work += pool.work;
    pool.work = 0;
    if (this.work - this.#pausedAt < WORK_AT_ONCE) return;
    this.#pausedAt = this.work;
    yield;
  }
}

function* optionsIn(
  pool: Pool,
  sources: Source[],
  meter: Meter,
  blocked: Map<string, string>,
): Generator<void, Option[]> {
  const options: Option[] = [];
  for (const set of setsOf(sources)) {
    const refusals: string[] = [];
    const option = pool.optionFor(set, refusals);
    if (option) options.push(option);
    else if (set.length === 1 && set[0] && refusals[0]) blocked.set(set[0].bin.name, refusals[0]);
    yield* meter.charge(pool);
    if (meter.work > MAX_WORK / 2) break;
  }
  return options;
}

/** No option's score can rise, so the first that holds is the best. `options` has the best last. */
function* firstThatHolds(
  snapshot: Snapshot,
  options: Option[],
  meter: Meter,
): Generator<void, Option | undefined> {
  const limit = meter.work + MAX_WORK / 2;
  while (meter.work < limit) {
    const option = options.pop();
    if (!option) break;
    const { pool } = option;
    if (pool.rehearse(option)) {
      yield;
      if (!(yield* wouldGrow(snapshot, commandOf(option)))) return option;
      pool.work += WORK_FOR_EACH_POD * snapshot.pods.length;
    }
    if (pool.widen(option)) insert(options, option);
    yield* meter.charge(pool);
  }
  return undefined;
}

/**
 * Finds the command with the best saving for the pods that it moves. It pauses often, so that its caller can
 * do more urgent work. With `among`, only those nodes may go.
 */
export function* searchConsolidation(
  snapshot: Snapshot,
  among?: ReadonlySet<string>,
): Generator<void, ConsolidationPlan> {
  const blocked = new Map<string, string>();
  const nothing = { promising: new Set<string>(), blocked };
  if (!snapshot.groups.some(({ consolidates }) => consolidates)) return nothing;
  if ((yield* planScaleUpInSteps(snapshot)).grow.length > 0) return nothing;
  yield;
  const cluster = yield* Cluster.inSteps(snapshot);
  yield;
  const groupInfos = groupInfosOf(cluster);
  // Waiting pods get their room first, which also keeps the nodes that they will use.
  pack(waitingPods(cluster, groupInfos), new Packer([...cluster.nodes.values()]));
  const sources = (yield* sourcesIn(cluster, groupInfos, blocked)).filter(
    ({ bin }) => among?.has(bin.name) ?? true,
  );
  const owners = new Map(groupInfos.flatMap((one) => one.nodes.map((bin) => [bin, one] as const)));
  const around = { cluster, owners, open: emptiestFirst(cluster.nodes.values()) };

  const meter = new Meter();
  let options: Option[] = [];
  for (const members of yield* poolsOf(cluster, sources, groupInfos.flatMap(offeringsOf))) {
    if (meter.work > MAX_WORK / 2) break;
    const pool = new Pool(around, members.sources, members.offerings);
    options = options.concat(yield* optionsIn(pool, members.sources, meter, blocked));
  }
  options.sort((a, b) => a.score - b.score);
  const promising = new Set(options.flatMap((one) => one.sources.map(({ bin }) => bin.name)));
  // Large commands that all fail must not use up the time that a small one needs.
  const option =
    (yield* firstThatHolds(snapshot, options, meter)) ??
    (yield* firstThatHolds(
      snapshot,
      options.filter((one) => one.sources.length <= 2),
      meter,
    ));
  if (!option) return nothing;
  for (const { bin } of option.sources) blocked.delete(bin.name);
  return { command: commandOf(option), promising, blocked };
}

export function planConsolidation(snapshot: Snapshot, among?: ReadonlySet<string>): ConsolidationPlan {
  return finish(searchConsolidation(snapshot, among));
}

export function describeConsolidation({ remove, launch, cost, saving, moved }: Consolidation): string {
  const groups = [...new Set(launch.map(({ group }) => group))].join(", ");
  const nodes = count(remove.length, "node");
  const what =
    launch.length > 0
      ? `replacing ${nodes} with ${count(launch.length, "machine")} of ${groups}`
      : `removing ${nodes}`;
  return `${what} saves ${dollars(saving)} of ${dollars(cost)} an hour at list prices, and moves ${count(moved, "pod")}`;
}
