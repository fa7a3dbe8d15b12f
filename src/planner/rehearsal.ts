// Whether the pods of some drains would find room: by the scheduler's own choice, or steered to planned places.

import { RESERVED_TAINT } from "../api/marks.ts";
import { HOSTNAME, zoneOf } from "../api/well-known-labels.ts";
import type { Bin, PodInfo } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { Headroom } from "./headroom.ts";
import { add, evict, type Host, type Mover, type Owner, restore, seat, takes } from "./hosts.ts";
import { remember } from "./memo.ts";
import type { Need } from "./need.ts";
import { tolerates } from "./node-rules.ts";
import { compareText } from "./order.ts";
import { bulkOf } from "./queue.ts";
import { Repack } from "./repack.ts";
import { bestChoice, inEvictionOrder, ownerOf, Random } from "./scheduler.ts";
import type { Steps } from "./steps.ts";

/** The pods must find room in this many orders of eviction. */
const ORDERS = 24;
const WORK_WORTH_A_PAUSE = 10_000;

export interface Script {
  /** The pods of each drain in turn. */
  drains: readonly (readonly Mover[])[];
  hosts: readonly Host[];
  /** The groups that must still have spare nodes afterwards, with the nodes that they then have. */
  sparing: readonly { spareNodes: number; bins: readonly Bin[] }[];
}

export type Places = Map<Mover, Host>;

const isPlain = ({ requests, ports, sharedVolumes, lastingRules, shiftingRules }: Need): boolean =>
  ports.length + sharedVolumes.length + lastingRules.length + shiftingRules.length === 0 &&
  requests.others.length === 0;

/** So that nothing depends on the order of the snapshot. */
const compareMovers = ({ need: a, podInfo: one }: Mover, { need: b, podInfo: other }: Mover): number =>
  compareText(a.key, b.key) ||
  compareText(a.filter, b.filter) ||
  compareText(ownerOf(one) ?? "", ownerOf(other) ?? "");

export class Rehearsal {
  /** How many times a pod has been tried on a node. */
  work = 0;
  readonly #movers = new Map<PodInfo, Mover>();
  readonly #owners = new Map<string | undefined, Owner>();
  readonly #needs = new Map<Need, number>();
  readonly #zones = new Map<string, number>();
  readonly #hosts = new Map<Bin, Host>();
  #machines = 0;

  /** `podInfos` may move. Their siblings are counted on `bins`, which must include their own nodes. */
  constructor(
    cluster: Cluster,
    podInfos: readonly PodInfo[],
    bins: Iterable<Bin>,
    roleOf: (bin: Bin) => Host["role"],
  ) {
    // Each need may add to the counts that the other pods are part of.
    const needs = podInfos.map((podInfo) => [podInfo, cluster.needOf(podInfo)] as const);
    for (const [podInfo, need] of needs) this.#movers.set(podInfo, this.#moverOf(podInfo, need));
    for (const bin of new Set(bins)) {
      const host = this.#hostOf(bin, roleOf(bin));
      this.#hosts.set(bin, host);
      for (const owner of bin.podInfos.flatMap((one) => this.#owners.get(ownerOf(one)) ?? [])) {
        add(host.siblings, owner.index, 1);
        add(owner.zones, host.zone, 1);
      }
    }
  }

  moversOf(podInfos: readonly PodInfo[]): Mover[] {
    return podInfos.flatMap((podInfo) => this.#movers.get(podInfo) ?? []).sort(compareMovers);
  }

  hostsOf(bins: readonly Bin[]): Host[] {
    return bins.flatMap((bin) => this.#hosts.get(bin) ?? []);
  }

  newMachine(trial: Bin): Host {
    const name = `${trial.name} ${this.#machines++}`;
    const bin = {
      ...trial,
      name,
      labels: { ...trial.labels, [HOSTNAME]: name },
      free: new Map(trial.free),
      ports: [...trial.ports],
      podInfos: [...trial.podInfos],
      volumes: undefined,
      trial: false,
    };
    return this.#hostOf(bin, "ours");
  }

  /** A pod that may find no room. Each goes to its place if it can, and otherwise where the scheduler likes. */
  *atRisk(script: Script, places?: Places, orders = ORDERS): Steps<Mover | undefined> {
    for (let seed = 1; seed <= orders; seed++) {
      const before = this.work;
      const failed = this.#play(script, new Random(seed), places);
      if (this.work - before > WORK_WORTH_A_PAUSE) yield;
      if (failed) return failed;
    }
    return undefined;
  }

  /** One try at a place for every pod. Otherwise the pod that has none. */
  *place(script: Script, seed: number): Steps<Places | Mover> {
    const movers = script.drains.flat();
    const ours = script.hosts.filter(({ role }) => role === "ours");
    const repack = new Repack(movers, ours, new Random(seed));
    movers.forEach(evict);
    const places = repack.run();
    movers.forEach(restore);
    this.work += repack.work;
    if (repack.work > WORK_WORTH_A_PAUSE) yield;
    // Where only sizes count, the order of the evictions does not.
    const isSure = script.sparing.length === 0 && movers.every((mover) => mover.isPlain && mover.isSteerable);
    return places instanceof Map && !isSure ? ((yield* this.atRisk(script, places)) ?? places) : places;
  }

  #play({ drains, hosts, sparing }: Script, random: Random, places: Places | undefined): Mover | undefined {
    const evicted: Mover[] = [];
    const isStranded = (mover: Mover): boolean => {
      const planned = mover.isSteerable ? places?.get(mover) : undefined;
      const host = planned && takes(planned, mover) ? planned : this.#choose(mover, hosts, random);
      if (host) seat(mover, host);
      return !host || host.role === "lower";
    };
    let failed: Mover | undefined;
    for (const drain of drains) {
      evicted.push(...drain);
      drain.forEach(evict);
      this.work += 10 * drain.length;
      failed = inEvictionOrder(drain, ({ bulk }) => bulk, random).find(isStranded);
      if (failed) break;
    }
    if (!failed && !sparing.every((group) => this.#keepsSpare(group, evicted))) failed = evicted[0];
    evicted.forEach(restore);
    return failed;
  }

  #keepsSpare({ spareNodes, bins }: Script["sparing"][number], movers: readonly Mover[]): boolean {
    const headroom = Headroom.of(bins);
    for (const bin of bins) {
      const unbound = movers.filter(({ host, isPlain }) => isPlain && host?.bin === bin);
      headroom.use(
        bin,
        unbound.map(({ podInfo }) => podInfo),
      );
      this.work += 20 * bin.podInfos.length + movers.length;
    }
    return headroom.shortfall(spareNodes) === 0;
  }

  #choose(mover: Mover, hosts: readonly Host[], random: Random): Host | undefined {
    const { cpu, memory, owner } = mover;
    const choices: Host[] = [];
    let [zones, seen] = [0, 0];
    this.work += hosts.length * (mover.isPlain ? 2 : 10);
    for (const host of hosts) {
      if (!takes(host, mover)) continue;
      host.left = Math.min((host.cpu - cpu) / host.cpuScale, (host.memory - memory) / host.memoryScale);
      host.onNode = host.siblings[owner.index] ?? 0;
      host.inZone = owner.zones[host.zone] ?? 0;
      if (!(seen & (1 << host.zone))) zones++;
      seen |= 1 << host.zone;
      choices.push(host);
    }
    return bestChoice(choices, zones, random);
  }

  #zoneOf(bin: Bin | undefined): number {
    return remember(this.#zones, zoneOf(bin?.labels ?? {}), () => this.#zones.size);
  }

  #moverOf(podInfo: PodInfo, need: Need): Mover {
    const key = ownerOf(podInfo) ?? podInfo.pod.metadata.uid;
    return {
      podInfo,
      need,
      needIndex: remember(this.#needs, need, () => this.#needs.size),
      owner: remember(this.#owners, key, () => ({ index: this.#owners.size, zones: [0, 0, 0, 0] })),
      cpu: need.cpu,
      memory: need.memory,
      bulk: bulkOf(need),
      isPlain: isPlain(need) && !podInfo.tallies,
      isSteerable: !need.tolerations.some((one) => tolerates(one, RESERVED_TAINT)),
      home: podInfo.bin,
      homeZone: this.#zoneOf(podInfo.bin),
      host: undefined,
    };
  }

  #hostOf(bin: Bin, role: Host["role"]): Host {
    const { free, allocatable } = bin;
    return {
      bin,
      role,
      cpu: Math.max(0, free.get("cpu") ?? 0),
      memory: Math.max(0, free.get("memory") ?? 0),
      slots: free.get("pods") ?? 0,
      cpuScale: allocatable.get("cpu") || 1,
      memoryScale: allocatable.get("memory") || 1,
      zone: this.#zoneOf(bin),
      siblings: Array.from(this.#owners, () => 0),
      suits: Array.from(this.#needs, () => undefined),
      left: 0,
      onNode: 0,
      inZone: 0,
    };
  }
}

/** For pods that leave groups of this priority. */
export const roleIn = (owner: { priority: number } | undefined, priority: number): Host["role"] => {
  if (!owner) return "foreign";
  return owner.priority < priority ? "lower" : "ours";
};
