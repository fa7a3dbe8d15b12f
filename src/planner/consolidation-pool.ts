// What it would save to replace some of a lot's nodes, and whether their pods would find room.

import { sum } from "../runtime/collections.ts";
import type { Bin, PodInfo } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { inTurn, type Source, whyNotAllowed } from "./consolidation-sets.ts";
import type { GroupInfo } from "./group-info.ts";
import { type Host, hostsFor, type Mover } from "./hosts.ts";
import { remember } from "./memo.ts";
import { Catalog, type Offering, placed } from "./mixes.ts";
import { sizeOf } from "./pricing.ts";
import { Rehearsal, roleIn, type Script } from "./rehearsal.ts";
import { amountIn, isCostly, listOf } from "./resources.ts";
import type { Steps } from "./steps.ts";

/** Of the cost of the nodes that go. */
const LEAST_SAVING = 0.05;
/** Spot prices move, so leaving a Spot machine for as much hardware or more must save this much. */
const LEAST_SPOT_SAVING = 0.4;
/** Where nothing scores better, a saving of this share of the lot's whole cost is worth any number of moves. */
const LARGE_SAVING = 0.1;
/** What moving a pod counts against a saving, as a share of what the average pod is worth. */
const MOVE_COST = 0.14;
/** With fewer pods than this, even moving them all disturbs little, so the charge fades. */
const FEW_PODS = 30;
/** Within this much of the least that the pods could cost, each further cent takes many moves, so it counts less. */
const NEAR = 0.1;
const NEAR_WEIGHT = 0.4;
/** The places that are found must be found again before the drains, so a command needs a second of these tries. */
const TRIES = 6;
/** How far the pods that fill a node's room may differ in shape from all that move. */
const SKEW = 2;
/** How many mixes that the groups do not allow are passed over. */
const MAX_REFUSALS = 12;
/** Fewer than before each drain, where steering is still there to fall back on. */
const UNSTEERED_ORDERS = 6;
/** In tries of a pod on a node. */
const WORK_FOR_AN_OPTION = 300;

/** Nodes to remove, and machines to launch first. */
export interface Option {
  sources: readonly Source[];
  /** As they were chosen, and as they would land. */
  mix: readonly Offering[];
  launches: Offering[];
  cost: number;
  saving: number;
  moved: number;
  /** What the saving counts for, less the charge for the moves. */
  score: number;
}

/** How to size the new machines. Only a rehearsal shows how much room the scheduler needs. */
export interface Sizing {
  /** The share of the other nodes' room to count on. */
  reuse: number;
  /** What to add to the demand, as a share of it. Asked once for each resource. */
  slack(): number;
  kept?: readonly Offering[];
  leastScore: number;
}

export interface Surroundings {
  cluster: Cluster;
  owners: ReadonlyMap<Bin, GroupInfo>;
  /** The open nodes, the emptiest first. */
  open: readonly Bin[];
  /** Other commands run beside it, so the scheduler must find room for the pods by itself. */
  unsteered?: boolean;
}

interface Load {
  /** For each of the pool's resources. */
  demand: number[];
  usable: number[];
  movers: Mover[];
  serial: number;
}

/** Nodes of one priority whose pods accept the same new machines. */
export class Pool {
  /** Those that may go. */
  readonly sources: readonly Source[];
  /** What the average pod costs on the machine that suits it best. */
  readonly podWorth: number;
  readonly #around: Surroundings;
  readonly #catalog: Catalog;
  readonly #rehearsal: Rehearsal;
  readonly #hosts: Host[];
  /** The room of the hosts that the pods might use, for each resource. */
  readonly #usable: number[];
  readonly #loads = new Map<Source, Load>();
  readonly #machines = new Map<Bin, Host[]>();
  readonly #verdicts = new Map<string, boolean>();
  readonly #cost: number;
  readonly #moveCost: number;
  /** How much of a saving counts in full. */
  readonly #excess: number;
  #work = 0;

  /** The `lot` may have nodes that stay for now. They still count for how good its cost is. */
  constructor(around: Surroundings, lot: readonly Source[], offerings: readonly Offering[]) {
    const { cluster, owners, open } = around;
    const movers = lot.flatMap((source) => source.movers);
    const needs = [...new Set(movers.map((mover) => cluster.needOf(mover)))];
    const names = new Set(needs.flatMap(({ requests }) => listOf(requests).map(({ name }) => name)));
    const resources = [...names].filter((name) => name === "pods" || isCostly(name)).sort();
    const bins = hostsFor(open, needs);
    const { priority = 0 } = lot[0]?.groupInfo.group ?? {};
    this.sources = lot.filter(({ isFixed }) => !isFixed);
    this.podWorth = sum(lot, ({ price, waste }) => price - waste) / Math.max(1, movers.length);
    this.#moveCost = MOVE_COST * this.podWorth * Math.min(1, movers.length / FEW_PODS) ** 2;
    this.#around = around;
    this.#catalog = new Catalog(offerings, resources);
    this.#rehearsal = new Rehearsal(cluster, movers, [...bins, ...lot.map(({ bin }) => bin)], (bin) =>
      roleIn(owners.get(bin)?.group, priority),
    );
    this.#hosts = this.#rehearsal.hostsOf(bins);

    const demandOf = (podInfos: readonly PodInfo[]): number[] =>
      resources.map((name) => sum(podInfos, ({ requests }) => amountIn(requests, name)));
    const total = demandOf(movers);
    const usable = new Map(bins.map((bin) => [bin, usableOn(bin, resources, total)]));
    this.#usable = resources.map((_, at) => sum([...usable.values()], (room) => room[at] ?? 0));
    for (const [serial, source] of lot.entries()) {
      this.#loads.set(source, {
        demand: demandOf(source.movers),
        usable: usable.get(source.bin) ?? [],
        movers: this.#rehearsal.moversOf(source.movers),
        serial,
      });
    }
    this.#cost = sum(lot, ({ price }) => price);
    const [ideal] = this.#catalog.covering(this.#wantedBy(lot, { reuse: 1, slack: () => 0 }), [], this.#cost);
    const least = ideal ? sum(ideal, ({ price }) => price) : sum(lot, ({ price, waste }) => price - waste);
    this.#excess = Math.max(0, this.#cost - least * (1 + NEAR));
  }

  /** The nodes whose room it counts on. */
  get hosts(): Bin[] {
    return this.#hosts.map(({ bin }) => bin);
  }

  /** In tries of a pod on a node. */
  get work(): number {
    return this.#work + this.#rehearsal.work + this.#catalog.work;
  }

  /** The cheapest first. `refusals` gets the reason for each mix that is not allowed. */
  *optionsFor(sources: readonly Source[], sizing: Sizing, refusals: string[] = []): Generator<Option> {
    const { kept = [], leastScore } = sizing;
    const cost = sum(sources, ({ price }) => price);
    const moved = sum(sources, ({ pods }) => pods.length);
    const charge = moved * this.#moveCost;
    const leastSaving = this.#weigh(leastScore + charge, 1 / NEAR_WEIGHT);
    this.#work += WORK_FOR_AN_OPTION;
    for (const mix of this.#catalog.covering(this.#wantedBy(sources, sizing), kept, cost - leastSaving)) {
      this.#work += WORK_FOR_AN_OPTION;
      const launches = placed(mix);
      const why = whyNotAllowed(sources, launches);
      if (why && refusals.push(why) > MAX_REFUSALS) return;
      const saving = cost - sum(launches, ({ price }) => price);
      const score = this.#weigh(saving, NEAR_WEIGHT) - charge;
      if (!why && saving >= leastSaving) yield { sources, mix, launches, cost, saving, moved, score };
    }
  }

  /** The score below which no option for these nodes is worth it. */
  leastScoreOf(sources: readonly Source[]): number {
    const charge = sum(sources, ({ pods }) => pods.length) * this.#moveCost;
    return Math.min(0, this.#weigh(this.#largeSaving(sources), NEAR_WEIGHT) - charge);
  }

  /** Whether it may be a command. */
  isWorthIt({ sources, launches, cost, saving, score }: Option): boolean {
    const keepsHardware =
      sum(launches, ({ trial }) => sizeOf(trial)) >
      sum(sources, ({ bin }) => sizeOf(bin)) * (1 - LEAST_SAVING);
    const leavesSpot = keepsHardware && sources.some(({ groupInfo }) => groupInfo.group.hasSpot);
    const isEnough = saving > 0 && saving >= cost * (leavesSpot ? LEAST_SPOT_SAVING : LEAST_SAVING);
    return isEnough && (score > 0 || saving >= this.#largeSaving(sources));
  }

  /** Large pods go while there is still room to choose from. */
  inDrainOrder({ sources, launches }: Option): Source[] {
    const ranked = sources.map((source) => {
      const { movers, serial } = this.#loadOf(source);
      return { source, serial, largest: Math.max(0, ...movers.map(({ bulk }) => bulk)) };
    });
    ranked.sort((a, b) => b.largest - a.largest || a.serial - b.serial);
    return inTurn(
      ranked.map(({ source }) => source),
      launches,
    );
  }

  /** Whether every pod would find room. To be `sure` takes longer. */
  *holds(option: Option, sure = false): Steps<boolean> {
    const nodes = option.sources.map((source) => this.#loadOf(source).serial).sort();
    const machines = option.launches.map(({ groupInfo, zone }) => `${groupInfo.group.name} ${zone}`).sort();
    const key = `${sure} ${nodes} ${machines}`;
    const verdict = this.#verdicts.get(key) ?? (yield* this.#rehearse(this.#scriptOf(option), sure));
    this.#verdicts.set(key, verdict);
    return verdict;
  }

  *#rehearse(script: Script, sure: boolean): Steps<boolean> {
    const rehearsal = this.#rehearsal;
    this.#work += 5 * WORK_FOR_AN_OPTION;
    if (this.#around.unsteered)
      return sure || !(yield* rehearsal.atRisk(script, undefined, UNSTEERED_ORDERS));
    for (let seed = sure ? 2 : 1; seed <= (sure ? TRIES : 1); seed++)
      if ((yield* rehearsal.place(script, seed)) instanceof Map) return true;
    // The scheduler also uses nodes of no group, and satisfies pods that need each other in its own way.
    const isBeyondUs =
      script.hosts.some(({ role }) => role === "foreign") ||
      script.drains.some((drain) => drain.some(({ isPlain, isSteerable }) => !isPlain || !isSteerable));
    return isBeyondUs && !(yield* rehearsal.atRisk(script));
  }

  #largeSaving(sources: readonly Source[]): number {
    return this.#cost * (sources.length === 1 ? LEAST_SAVING : LARGE_SAVING);
  }

  #weigh(amount: number, beyondExcess: number): number {
    return Math.min(amount, this.#excess) + beyondExcess * Math.max(0, amount - this.#excess);
  }

  /** The room that new machines must have. */
  #wantedBy(sources: readonly Source[], { reuse, slack }: Pick<Sizing, "reuse" | "slack">): number[] {
    const loads = sources.map((source) => this.#loadOf(source));
    return this.#usable.map(
      (usable, at) =>
        sum(loads, ({ demand }) => demand[at] ?? 0) * (1 + slack()) -
        reuse * (usable - sum(loads, (load) => load.usable[at] ?? 0)),
    );
  }

  #loadOf(source: Source): Load {
    return this.#loads.get(source) as Load;
  }

  #scriptOf(option: Option): Script {
    const { sources, launches } = option;
    const going = new Set(sources.map(({ bin }) => bin));
    const fresh = launches.map((launch, at) =>
      this.#machine(launch, launches.slice(0, at).filter(({ trial }) => trial === launch.trial).length),
    );
    const hosts = [...fresh, ...this.#hosts.filter(({ bin }) => !going.has(bin))];
    const touched = [...going, ...hosts.map(({ bin }) => bin)].flatMap(
      (bin) => this.#around.owners.get(bin) ?? [],
    );
    const sparing = [...new Set(touched)]
      .filter(({ group }) => group.spareNodes > 0)
      .map((groupInfo) => ({
        spareNodes: groupInfo.group.spareNodes,
        bins: [
          ...groupInfo.nodes.filter((bin) => !going.has(bin)),
          ...fresh.flatMap(({ bin }, at) => (launches[at]?.groupInfo === groupInfo ? bin : [])),
        ],
      }));
    return { drains: this.inDrainOrder(option).map((source) => this.#loadOf(source).movers), hosts, sparing };
  }

  #machine({ trial }: Offering, serial: number): Host {
    const known = remember(this.#machines, trial, () => []);
    known[serial] ??= this.#rehearsal.newMachine(trial);
    return known[serial];
  }
}

/** Free memory is of little use on a node with no CPU left. */
function usableOn({ free }: Bin, resources: readonly string[], demand: readonly number[]): number[] {
  const room = resources.map((name) => Math.max(0, free.get(name) ?? 0));
  const share =
    SKEW * Math.min(...room.map((amount, at) => (demand[at] && amount ? amount / demand[at] : 1)));
  return room.map((amount, at) => Math.min(amount, share * (demand[at] ?? 0)));
}
