import { type Bin, bind, type PodInfo, unbind, workloadsOn } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { type Source, whyNotAllowed } from "./consolidation-sets.ts";
import type { GroupInfo } from "./group-info.ts";
import { Headroom } from "./headroom.ts";
import { remember } from "./memo.ts";
import { type Mix, mixesOf, type Offering, placed } from "./mixes.ts";
import { hasRoom, type Need } from "./need.ts";
import { sizeOf } from "./pricing.ts";
import { amountIn, isCostly } from "./resources.ts";
import { Scheduler } from "./scheduler.ts";

/** Of the cost of the nodes that go. */
const LEAST_SAVING = 0.05;
/** Spot prices move, so leaving a Spot machine for as much hardware or more must save this much. */
const LEAST_SPOT_SAVING = 0.4;
/** What moving a pod counts against a saving, as a share of what the average pod costs. */
const MOVE_COST = 0.08;
/** The pods must find room in this many orders of eviction. */
const REHEARSALS = 12;
/** How far the pods that fill a node's room may differ in shape from all that move. */
const SKEW = 2;
/** The least share of the demand that is added after a failed rehearsal. */
const WIDEN = 0.01;
/** The scheduler favours the emptiest nodes, so only this many are looked at. */
const MAX_HOSTS = 50;

/** Nodes to remove, and the cheapest mix that has not yet been ruled out for them. */
export interface Option {
  pool: Pool;
  /** In the order of their drains. */
  sources: Source[];
  cost: number;
  moved: number;
  /** What their pods request, for each of the pool's resources. */
  demand: number[];
  /** The least that the new machines must offer. */
  wanted: number[];
  /** The place of its mix among the pool's. */
  index: number;
  launches: Offering[];
  saving: number;
  score: number;
}

export const sum = <T>(items: readonly T[], amount: (item: T) => number): number =>
  items.reduce((total, item) => total + amount(item), 0);

const freeShare = ({ free, allocatable }: Bin): number =>
  sum(["cpu", "memory"], (name) => (free.get(name) ?? 0) / (allocatable.get(name) || 1));

const largestOn = ({ movers }: Source): number =>
  Math.max(0, ...movers.map(({ requests }) => amountIn(requests, "cpu")));

const launched = ({ trial }: Offering): Bin => ({
  ...trial,
  free: new Map(trial.free),
  ports: [...trial.ports],
  podInfos: [...trial.podInfos],
  volumes: undefined,
});

export interface Surroundings {
  cluster: Cluster;
  owners: ReadonlyMap<Bin, GroupInfo>;
  /** The open nodes, the emptiest first. */
  open: readonly Bin[];
}

export const emptiestFirst = (bins: Iterable<Bin>): Bin[] =>
  [...bins]
    .filter(({ open }) => open)
    .map((bin) => ({ bin, share: freeShare(bin) }))
    .sort((a, b) => b.share - a.share)
    .map(({ bin }) => bin);

/** Nodes of one priority whose pods accept the same new machines. */
export class Pool {
  /** How many times a pod has been tried on a node. */
  work = 0;
  readonly #around: Surroundings;
  readonly #priority: number;
  readonly #resources: string[];
  readonly #mixes: Mix[];
  readonly #hosts: Bin[];
  readonly #moveCost: number;
  readonly #needs = new Map<PodInfo, Need>();

  constructor(around: Surroundings, sources: readonly Source[], offerings: readonly Offering[]) {
    const movers = sources.flatMap((source) => source.movers);
    const needs = [...new Set(movers.map((mover) => around.cluster.needOf(mover)))];
    const names = new Set(needs.flatMap(({ requests }) => requests.map(({ name }) => name)));
    this.#around = around;
    this.#priority = sources[0]?.groupInfo.group.priority ?? 0;
    this.#resources = [...names].filter((name) => name === "pods" || isCostly(name));
    this.#mixes = mixesOf(offerings, this.#resources);
    this.#moveCost = (MOVE_COST * sum(sources, ({ price }) => price)) / Math.max(1, movers.length);
    this.#hosts = [];
    for (const bin of around.open) {
      if (this.#hosts.length < MAX_HOSTS && needs.some((need) => hasRoom(need, bin))) this.#hosts.push(bin);
    }
    this.work += this.#mixes.length;
  }

  /** `refusals` gets the reason for each cheaper mix that is not allowed. */
  optionFor(set: readonly Source[], refusals: string[]): Option | undefined {
    const movers = set.flatMap((source) => source.movers);
    const hosts = this.#hosts.filter((host) => !set.some(({ bin }) => bin === host));
    const demand = this.#resources.map((name) => sum(movers, ({ requests }) => amountIn(requests, name)));
    const wanted = [...demand];
    for (const { free } of hosts) {
      const room = this.#resources.map((name) => Math.max(0, free.get(name) ?? 0));
      // Free memory is of little use on a node with no CPU left.
      const share =
        SKEW * Math.min(...room.map((amount, at) => (demand[at] && amount ? amount / demand[at] : 1)));
      for (const [at, amount] of room.entries())
        wanted[at] = (wanted[at] ?? 0) - Math.min(amount, share * (demand[at] ?? 0));
    }
    this.work += movers.length + hosts.length;
    const option: Option = {
      pool: this,
      // Large pods go while there is still room to choose from.
      sources: set.toSorted((a, b) => largestOn(b) - largestOn(a)),
      cost: sum(set, ({ price }) => price),
      moved: sum(set, ({ pods }) => pods.length),
      demand,
      wanted,
      index: -1,
      launches: [],
      saving: 0,
      score: 0,
    };
    return this.#advance(option, refusals) ? option : undefined;
  }

  /** Moves on to the next mix with more of what was scarcest. False if none saves enough. */
  widen(option: Option): boolean {
    const { room = [] } = this.#mixes[option.index] ?? {};
    const strain = option.demand.map(
      (amount, at) => amount / ((room[at] ?? 0) + amount - (option.wanted[at] ?? 0)),
    );
    const at = strain.indexOf(Math.max(...strain));
    const least = (room[at] ?? 0) + WIDEN * (option.demand[at] ?? 0);
    return this.#advance(option, [], (mix) => (mix.room[at] ?? 0) > least);
  }

  #advance(option: Option, refusals: string[], isLarger = (_: Mix): boolean => true): boolean {
    const { sources, cost, wanted, moved } = option;
    const size = sum(sources, ({ bin }) => sizeOf(bin));
    const leavesSpot = sources.some(({ groupInfo }) => groupInfo.group.hasSpot);
    const saves = (price: number, mix: Mix): boolean =>
      price <=
      cost * (1 - (leavesSpot && mix.size > size * (1 - LEAST_SAVING) ? LEAST_SPOT_SAVING : LEAST_SAVING));
    // Reshuffling several nodes has to be worth its moves too.
    const dearest = cost - Math.max(cost * LEAST_SAVING, sources.length > 1 ? moved * this.#moveCost : 0);
    for (let mix = this.#mixes[++option.index]; mix; mix = this.#mixes[++option.index]) {
      if (mix.price > dearest) break;
      if (!covers(mix, wanted) || !isLarger(mix) || !saves(mix.price, mix)) continue;
      const launches = placed(mix);
      const price = sum(launches, (one) => one.price);
      const why = whyNotAllowed(sources, launches);
      this.work += 20;
      if (why) refusals.push(why);
      if (why || !saves(price, mix)) continue;
      Object.assign(option, { launches, saving: cost - price, score: cost - price - moved * this.#moveCost });
      return true;
    }
    return false;
  }

  /** Whether the scheduler would find room for every pod, whatever the order of each node's evictions. */
  rehearse({ sources, launches }: Option): boolean {
    const homes = sources.flatMap(({ bin }) => workloadsOn(bin).map((podInfo) => ({ podInfo, bin })));
    const wasOpen = sources.map(({ bin }) => bin.open);
    for (const { bin } of sources) bin.open = false;
    let holds = true;
    for (let seed = 1; holds && seed <= REHEARSALS; seed++) {
      for (const { podInfo } of homes) unbind(podInfo);
      holds = this.#drain(sources, launches, new Scheduler(seed));
    }
    for (const { podInfo, bin } of homes) {
      unbind(podInfo);
      bind(podInfo, bin);
    }
    for (const [index, { bin }] of sources.entries()) bin.open = wasOpen[index] ?? false;
    return holds;
  }

  #drain(sources: readonly Source[], launches: readonly Offering[], scheduler: Scheduler): boolean {
    const { cluster, owners } = this.#around;
    const fresh = launches.map(launched);
    const bins = [...fresh, ...this.#hosts];
    for (const mover of sources.flatMap(({ movers }) => scheduler.inEvictionOrder(movers))) {
      this.work += bins.length;
      const bin = scheduler.place(
        mover,
        remember(this.#needs, mover, () => cluster.needOf(mover)),
        bins,
      );
      if (!bin || (owners.get(bin)?.group.priority ?? this.#priority) < this.#priority) return false;
    }
    const touched = [
      ...sources.map(({ groupInfo }) => groupInfo),
      ...bins.flatMap((bin) => owners.get(bin) ?? []),
    ];
    return [...new Set(touched)].every((groupInfo) => {
      const { spareNodes } = groupInfo.group;
      if (spareNodes === 0) return true;
      const own = fresh.filter((_, index) => launches[index]?.groupInfo === groupInfo);
      return Headroom.of([...groupInfo.nodes, ...own]).shortfall(spareNodes) === 0;
    });
  }
}

function covers({ room }: Mix, wanted: readonly number[]): boolean {
  for (let at = 0; at < wanted.length; at++) if ((room[at] ?? 0) < (wanted[at] ?? 0)) return false;
  return true;
}
