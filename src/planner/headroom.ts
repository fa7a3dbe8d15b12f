import { type Bin, isIdle, type PodInfo, workloadsOn } from "./bin.ts";
import { isExpendable } from "./demand.ts";
import type { GroupInfo } from "./group-info.ts";
import { type Amounts, isCostly, listOf, take } from "./resources.ts";

/** Absorbs the rounding in a sum of fractions. */
const EPSILON = 1e-9;

/** What a node offers workloads: all that its DaemonSets and static pods leave. */
export function roomOf(bin: Bin): Amounts {
  const room = new Map(bin.allocatable);
  for (const { shape, requests } of bin.podInfos) if (!shape.movable) take(room, requests, 1);
  return room;
}

/**
 * Free room, counted in nodes: an empty node is 1. Each resource is summed by itself and the scarcest
 * decides, so the figure does not change when the scheduler moves pods within the group.
 */
export class Headroom {
  #nodes: number;
  readonly #used: Amounts;

  constructor(nodes = 0, used: Amounts = new Map()) {
    this.#nodes = nodes;
    this.#used = used;
  }

  static of(bins: readonly Bin[]): Headroom {
    const headroom = new Headroom();
    for (const bin of bins.filter((each) => each.open)) {
      headroom.addNodes(1);
      headroom.use(bin, workloadsOn(bin));
    }
    return headroom;
  }

  copy(): Headroom {
    return new Headroom(this.#nodes, new Map(this.#used));
  }

  addNodes(count: number): void {
    this.#nodes += count;
  }

  use(bin: Bin, podInfos: readonly PodInfo[]): void {
    const room = roomOf(bin);
    for (const { pod, requests } of podInfos) {
      for (const { name, amount } of isExpendable(pod) ? [] : listOf(requests)) {
        if (name !== "pods" && !isCostly(name)) continue;
        const share = amount / Math.max(room.get(name) ?? 0, amount);
        this.#used.set(name, (this.#used.get(name) ?? 0) + share);
      }
    }
  }

  /** How many more nodes it takes to have `spare` free. */
  shortfall(spare: number): number {
    return Math.max(0, Math.ceil(spare + Math.max(0, ...this.#used.values()) - this.#nodes - EPSILON));
  }
}

/** How many more machines the group needs for its `spareNodes`. */
export function spareShortfall(groupInfo: GroupInfo): number {
  const { spareNodes, upcoming } = groupInfo.group;
  if (spareNodes === 0) return 0;
  const headroom = Headroom.of([...groupInfo.nodes, ...groupInfo.machines.map(({ bin }) => bin)]);
  if (groupInfo.trials.size === 0) headroom.addNodes(upcoming.length + groupInfo.added.length);
  return headroom.shortfall(spareNodes);
}

/** The same bins, with each group's spare ones last: a pod that fits elsewhere must not cause another spare. */
export function sparesLast(bins: Iterable<Bin>, groupInfos: readonly GroupInfo[]): Bin[] {
  const all = new Set(bins);
  for (const { group, nodes, machines } of groupInfos.filter((groupInfo) => groupInfo.group.spareNodes > 0)) {
    const idle = [...nodes, ...machines.map(({ bin }) => bin)].filter((bin) => bin.open && isIdle(bin));
    for (const bin of idle.slice(-group.spareNodes)) if (all.delete(bin)) all.add(bin);
  }
  return [...all];
}
