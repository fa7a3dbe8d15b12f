// The search for nodes that cheaper ones, or none, can replace.

import { keyOf } from "../api/objects.ts";
import { isWorkload } from "../api/pods.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
import { count, dollars } from "../runtime/words.ts";
import type { Bin } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { type Candidate, FILLED, isFilled, screen } from "./candidates.ts";
import { Cluster } from "./cluster.ts";
import { type Option, Pool, sum } from "./consolidation-pool.ts";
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
  /** The nodes that this command or a later one might replace, and the share of its price that each wastes. */
  promising: Map<string, number>;
  /** Why a node of a group that consolidates cannot be replaced, whatever that would save. */
  blocked: Map<string, string>;
}

/** Tries of a pod on a node, in one lot and in a whole search. They bound its time, and keep it repeatable. */
const WORK_FOR_A_LOT = 20_000_000;
const MAX_WORK = 3 * WORK_FOR_A_LOT;
const WORK_TO_BEGIN = 500_000;
const NODES_AT_ONCE = 50;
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
    const waste = price - sum(found.movers, (one) => pricing.worthOf(cluster.needOf(one)));
    const isFixed = isFilled(snapshot, bin, found.utilization);
    if (isFixed) blocked.set(bin.name, FILLED);
    return [{ ...found, price, waste, isFixed }];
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
  return [...pools.values()];
}

const commandOf = (pool: Pool, option: Option): Consolidation => ({
  remove: pool.inDrainOrder(option).map(({ bin }) => bin.name),
  launch: option.launches.map(({ groupInfo, zone }) => ({ group: groupInfo.group.name, zone })),
  cost: option.cost,
  saving: option.saving,
  moved: option.moved,
});

function planOf(command: Consolidation, sources: Source[], blocked: Map<string, string>): ConsolidationPlan {
  for (const node of command.remove) blocked.delete(node);
  const promising = sources
    .filter(({ isFixed }) => !isFixed)
    .map(({ bin, waste, price }) => [bin.name, waste / price] as const)
    .filter(([node, share]) => share >= PROMISING || command.remove.includes(node));
  return { command, promising: new Map(promising), blocked };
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
  const nothing = { promising: new Map<string, number>(), blocked };
  if (!snapshot.groups.some(({ consolidates }) => consolidates)) return nothing;
  if ((yield* planScaleUpInSteps(snapshot)).grow.length > 0) return nothing;
  yield;
  const cluster = yield* Cluster.inSteps(snapshot);
  yield;
  const groupInfos = groupInfosOf(cluster);
  // Waiting pods get their room first, which also keeps the nodes that they will use.
  pack(waitingPods(cluster, groupInfos), new Packer([...cluster.nodes.values()]));
  const sources = (yield* sourcesIn(cluster, groupInfos, blocked)).map((source) =>
    among?.has(source.bin.name) === false ? { ...source, isFixed: true } : source,
  );
  const owners = new Map(groupInfos.flatMap((one) => one.nodes.map((bin) => [bin, one] as const)));
  const around = { cluster, owners, open: emptiestFirst(cluster.nodes.values()) };

  const lots = (yield* poolsOf(cluster, sources, groupInfos.flatMap(offeringsOf))).flatMap((pool) =>
    lotsOf(pool.sources).map((lot) => ({ ...pool, sources: lot, waste: sum(lot, ({ waste }) => waste) })),
  );
  let work = 0;
  for (const lot of lots.sort((a, b) => b.waste - a.waste)) {
    const pool = new Pool(around, lot.sources, lot.offerings);
    const search = new Search(pool, WORK_FOR_A_LOT);
    yield* search.run();
    for (const [{ bin }, why] of search.refusals) blocked.set(bin.name, why);
    if (search.best) return planOf(commandOf(pool, search.best), sources, blocked);
    work += pool.work + WORK_TO_BEGIN;
    if (work > MAX_WORK) break;
  }
  return nothing;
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
