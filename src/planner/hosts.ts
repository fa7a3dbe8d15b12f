// Nodes and pods in the form that a search can try a million times. CPU, memory and pod slots are plain numbers,
// and only a pod with further needs is bound to a `Bin`.

import { type Bin, bind, type PodInfo, unbind } from "./bin.ts";
import { fits, hasRoom, type Need, suits } from "./need.ts";
import type { Choice } from "./scheduler.ts";

/** The scheduler favours the emptiest nodes, so only this many are looked at. */
const MAX_HOSTS = 60;

/** A node that may get pods. */
export interface Host extends Choice {
  bin: Bin;
  /** What is free. */
  cpu: number;
  memory: number;
  slots: number;
  cpuScale: number;
  memoryScale: number;
  zone: number;
  /** By the index of their owner. */
  siblings: number[];
  /** By the index of a need, once it is known. */
  suits: (boolean | undefined)[];
  /** A node of no group is never tainted, so no place can be kept on it. One of a lower priority must get no pod. */
  role: "ours" | "foreign" | "lower";
}

export interface Owner {
  index: number;
  /** How many of its pods each zone has. */
  zones: number[];
}

export interface Mover {
  podInfo: PodInfo;
  need: Need;
  needIndex: number;
  owner: Owner;
  cpu: number;
  memory: number;
  bulk: number;
  /** Only its size and the kind of node matter, to it and to other pods. */
  isPlain: boolean;
  /** It does not tolerate the taint that keeps a node's room for other pods. */
  isSteerable: boolean;
  home: Bin | undefined;
  homeZone: number;
  host: Host | undefined;
}

const freeShare = ({ free, allocatable }: Bin, name: string): number =>
  (free.get(name) ?? 0) / (allocatable.get(name) || 1);

export const emptiestFirst = (bins: Iterable<Bin>): Bin[] =>
  [...bins]
    .filter(({ open }) => open)
    .map((bin) => ({ bin, share: Math.min(freeShare(bin, "cpu"), freeShare(bin, "memory")) }))
    .sort((a, b) => b.share - a.share)
    .map(({ bin }) => bin);

/** The first of `open` that have room for some pod. */
export function hostsFor(open: readonly Bin[], needs: readonly Need[]): Bin[] {
  const hosts: Bin[] = [];
  for (const bin of open)
    if (hosts.length < MAX_HOSTS && needs.some((need) => hasRoom(need, bin))) hosts.push(bin);
  return hosts;
}

export function add(counts: number[], index: number, change: number): void {
  counts[index] = (counts[index] ?? 0) + change;
}

/** Everything but the plain numbers. */
export function admits(host: Host, { need, needIndex, isPlain }: Mover): boolean {
  if (!isPlain) return fits(need, host.bin);
  host.suits[needIndex] ??= suits(need, host.bin);
  return host.suits[needIndex];
}

export const takes = (host: Host, mover: Mover): boolean =>
  host.cpu >= mover.cpu && host.memory >= mover.memory && host.slots >= 1 && admits(host, mover);

function occupy(mover: Mover, host: Host, change: number): void {
  host.cpu -= mover.cpu * change;
  host.memory -= mover.memory * change;
  host.slots -= change;
  add(host.siblings, mover.owner.index, change);
  add(mover.owner.zones, host.zone, change);
}

export function seat(mover: Mover, host: Host): void {
  mover.host = host;
  occupy(mover, host, 1);
  if (!mover.isPlain) bind(mover.podInfo, host.bin);
}

export function unseat(mover: Mover): void {
  if (!mover.host) return;
  occupy(mover, mover.host, -1);
  mover.host = undefined;
  if (!mover.isPlain) unbind(mover.podInfo);
}

export function evict(mover: Mover): void {
  if (mover.home) add(mover.owner.zones, mover.homeZone, -1);
  if (!mover.isPlain) unbind(mover.podInfo);
}

/** Undoes `evict`, and `seat` if that followed. */
export function restore(mover: Mover): void {
  unseat(mover);
  if (!mover.home) return;
  add(mover.owner.zones, mover.homeZone, 1);
  if (!mover.isPlain) bind(mover.podInfo, mover.home);
}
