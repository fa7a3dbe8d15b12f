// The search for nodes that cheaper ones, or none, can replace.

import { keyOf } from "../api/objects.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
import { sum } from "../runtime/collections.ts";
import { count, dollars } from "../runtime/words.ts";
import type { Bin } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { type Candidate, FILLED, isFilled, screen } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { Claims, isLarge, partsOf } from "./consolidation-parts.ts";
import { type Option, Pool, type Surroundings } from "./consolidation-pool.ts";
import { Search } from "./consolidation-search.ts";
import { lotsOf, type Source } from "./consolidation-sets.ts";
import { type GroupInfo, groupInfosOf } from "./group-info.ts";
import { emptiestFirst } from "./hosts.ts";
import { remember } from "./memo.ts";
import type { Offering } from "./mixes.ts";
import { suits } from "./need.ts";
import { Packer } from "./packer.ts";
import { Pricing } from "./pricing.ts";
import { pack } from "./queue.ts";
import { allowForReserve } from "./reserve.ts";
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
  /** In a large cluster, those that can run at the same time. */
  alongside?: Consolidation[];
  /** The nodes that this command or a later one might replace, and the share of its price that each wastes. */
  promising: Map<string, number>;
  /** Why a node of a group that consolidates cannot be replaced, whatever that would save. */
  blocked: Map<string, string>;
}

/** Tries of a pod on a node. They bound a search's time, and keep it repeatable. */
interface Effort {
  forALot: number;
  inAll: number;
}

const FULL_EFFORT: Effort = { forALot: 20_000_000, inAll: 60_000_000 };
/** A large cluster is searched in parts, and then perhaps as a whole. */
const EFFORT_FOR_A_PART: Effort = { forALot: 1_500_000, inAll: 1_500_000 };
const EFFORT_AFTER_PARTS: Effort = { forALot: 5_000_000, inAll: 12_000_000 };
const WORK_TO_BEGIN = 500_000;
const NODES_AT_ONCE = 10;
/** A node that wastes this share of its price may be part of a later command. */
const PROMISING = 0.05;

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

function budgetsOf(snapshot: Snapshot): Budgets {
  const left = new Budgets(snapshot.budgets, snapshot.sparesBudget);
  left.spendOnDrains(snapshot);
  return left;
}

function* sourcesIn(
  cluster: Cluster,
  groupInfos: GroupInfo[],
  blocked: Map<string, string>,
): Steps<Source[]> {
  const { snapshot } = cluster;
  const budgets = budgetsOf(snapshot);
  const screening = { snapshot, budgets, unneededSince: new Map(), anyUtilization: true };
  const pricing = new Pricing(groupInfos);
  const sourceOf = (bin: Bin, groupInfo: GroupInfo): Source[] => {
    const found = screen(bin, groupInfo, screening);
    const why = "why" in found ? found.why : whyNotNow(found, budgets);
    if (why) blocked.set(bin.name, why);
    if (why || "why" in found) return [];
    const price = groupInfo.group.nodePrices?.get(bin.name) ?? 0;
    const waste = price - sum(found.movers, (one) => pricing.worthOf(cluster.needOf(one)));
    const isFixed = isFilled(snapshot, bin, found.utilization);
    if (isFixed) blocked.set(bin.name, FILLED);
    return [{ ...found, price, waste, isFixed }];
  };
  const sources: Source[] = [];
  for (const groupInfo of groupInfos.filter(({ group }) => group.consolidates)) {
    yield* inSteps(groupInfo.nodes, NODES_AT_ONCE, (bin) => sources.push(...sourceOf(bin, groupInfo)));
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
  return [...pools.values()];
}

interface Found {
  pool: Pool;
  option: Option;
}

const commandOf = ({ pool, option }: Found): Consolidation => ({
  remove: pool.inDrainOrder(option).map(({ bin }) => bin.name),
  launch: option.launches.map(({ groupInfo, zone }) => ({ group: groupInfo.group.name, zone })),
  cost: option.cost,
  saving: option.saving,
  moved: option.moved,
});

interface Scope {
  around: Surroundings;
  sources: Source[];
  offerings: Offering[];
  blocked: Map<string, string>;
}

/** The best option of the most wasteful lot that has one. */
function* firstIn(
  { around, sources, offerings, blocked }: Scope,
  { forALot, inAll }: Effort,
): Steps<Found | undefined> {
  const pools = yield* poolsOf(around.cluster, sources, offerings);
  yield;
  const lots = pools.flatMap((pool) =>
    lotsOf(pool.sources).map((lot) => ({ ...pool, sources: lot, waste: sum(lot, ({ waste }) => waste) })),
  );
  let work = 0;
  for (const lot of lots.sort((a, b) => b.waste - a.waste)) {
    yield;
    const pool = new Pool(around, lot.sources, lot.offerings);
    yield;
    const search = new Search(pool, Math.min(forALot, inAll - work));
    yield* search.run();
    for (const [{ bin }, why] of search.refusals) blocked.set(bin.name, why);
    if (search.best) return { pool, option: search.best };
    work += pool.work + WORK_TO_BEGIN;
    if (work >= inAll) break;
  }
  return undefined;
}

/** Commands that can run together, the largest saving first. */
function* sideBySide({ around, sources, offerings }: Scope): Steps<Found[]> {
  const parts = partsOf(sources, around.cluster.nodes.size);
  if (parts.length < 2) return [];
  const claims = new Claims(budgetsOf(around.cluster.snapshot));
  const all: Found[] = [];
  for (const part of parts) {
    const free: Source[] = [];
    yield* inSteps(part, NODES_AT_ONCE, (source) => claims.mayRemove(source) && free.push(source));
    const scope = {
      around: { ...around, open: around.open.filter((bin) => claims.mayUse(bin)), unsteered: true },
      sources: free,
      offerings: offerings.filter(({ groupInfo }) => claims.mayResize(groupInfo)),
      // What stops a node here may be another command.
      blocked: new Map(),
    };
    const found = yield* firstIn(scope, EFFORT_FOR_A_PART);
    if (!found) continue;
    claims.add(found.option, found.pool.hosts);
    all.push(found);
  }
  return all.sort((a, b) => b.option.saving - a.option.saving);
}

function planOf(commands: Consolidation[], { sources, blocked }: Scope): ConsolidationPlan {
  const removed = new Set(commands.flatMap(({ remove }) => remove));
  for (const node of removed) blocked.delete(node);
  const promising = sources
    .filter(({ isFixed }) => !isFixed)
    .map(({ bin, waste, price }) => [bin.name, waste / price] as const)
    .filter(([node, share]) => share >= PROMISING || removed.has(node));
  return { command: commands[0], alongside: commands.slice(1), promising: new Map(promising), blocked };
}

export const commandsOf = ({ command, alongside = [] }: ConsolidationPlan): Consolidation[] =>
  command ? [command, ...alongside] : [];

/**
 * Finds the command with the best saving for the pods that it moves. It pauses often, so that its caller can
 * do more urgent work. With `among`, only those nodes may go.
 */
export function* searchConsolidation(
  snapshot: Snapshot,
  among?: ReadonlySet<string>,
): Steps<ConsolidationPlan> {
  const blocked = new Map<string, string>();
  const nothing = { promising: new Map<string, number>(), blocked };
  if (!snapshot.groups.some(({ consolidates }) => consolidates)) return nothing;
  if ((yield* planScaleUpInSteps(snapshot)).grow.length > 0) return nothing;
  yield;
  const cluster = yield* Cluster.inSteps(snapshot);
  yield;
  const groupInfos = groupInfosOf(cluster);
  allowForReserve(groupInfos);
  yield;
  // Waiting pods get their room first, which also keeps the nodes that they will use.
  pack(waitingPods(cluster, groupInfos), new Packer([...cluster.nodes.values()]));
  const sources = (yield* sourcesIn(cluster, groupInfos, blocked)).map((source) =>
    among?.has(source.bin.name) === false ? { ...source, isFixed: true } : source,
  );
  const owners = new Map(groupInfos.flatMap((one) => one.nodes.map((bin) => [bin, one] as const)));
  const around = { cluster, owners, open: emptiestFirst(cluster.nodes.values()) };

  const scope = { around, sources, offerings: groupInfos.flatMap(offeringsOf), blocked };
  const effort = isLarge(cluster.nodes.size) ? EFFORT_AFTER_PARTS : FULL_EFFORT;
  const several = yield* sideBySide(scope);
  // A command that runs alone is steered, and so can pack more tightly.
  const alone = several.length < 2 ? yield* firstIn(scope, effort) : undefined;
  const found = alone ? [alone] : several;
  return found.length > 0 ? planOf(found.map(commandOf), scope) : nothing;
}

export function planConsolidation(snapshot: Snapshot): ConsolidationPlan {
  return finish(searchConsolidation(snapshot));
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
