import type { Node, Pod, Taint } from "../api/objects.ts";
import { removeAt } from "../runtime/collections.ts";
import type { HostPort } from "./node-rules.ts";
import { type Amounts, type Requests, take, takeAmount } from "./resources.ts";
import type { Shape } from "./shape.ts";
import type { SharedVolume, StorageNeeds } from "./storage.ts";

/** A node, real or planned, that pods are packed into. */
export interface Bin {
  name: string;
  labels: Record<string, string>;
  taints: readonly Taint[];
  allocatable: Amounts;
  free: Amounts;
  ports: HostPort[];
  /** How many of its pods use each shared volume. */
  volumes: Map<string, number> | undefined;
  podInfos: PodInfo[];
  /** Whether it takes more pods. A closed node still counts for affinity and spread. */
  open: boolean;
  /** A stand-in to try pods against. It is no part of the cluster. */
  trial: boolean;
  /** Set if it is modelled by its own Node, not by a template. */
  node: Node | undefined;
}

/** A pod within one plan. */
export interface PodInfo {
  pod: Pod;
  shape: Shape;
  storage: StorageNeeds;
  requests: Requests;
  ports: readonly HostPort[];
  bin: Bin | undefined;
  /** The counts that it is part of, wherever it runs. */
  tallies: { add(bin: Bin, change: number): void }[] | undefined;
}

export function newBin(from: Pick<Bin, "name" | "labels" | "taints" | "allocatable"> & Partial<Bin>): Bin {
  const { name, labels, taints, allocatable, open = true, trial = false, node } = from;
  return {
    name,
    labels,
    taints,
    allocatable,
    free: new Map(allocatable),
    ports: [],
    volumes: undefined,
    podInfos: [],
    open,
    trial,
    node,
  };
}

/** A shared volume is attached with the first pod that uses it, and detached with the last. */
function mount(bin: Bin, volumes: readonly SharedVolume[], change: number): void {
  bin.volumes ??= new Map();
  for (const { id, attachment } of volumes) {
    const before = bin.volumes.get(id) ?? 0;
    bin.volumes.set(id, before + change);
    if (before === 0 || before + change === 0)
      takeAmount(bin.free, attachment.name, attachment.amount * change);
  }
}

export function bind(podInfo: PodInfo, bin: Bin): void {
  podInfo.bin = bin;
  bin.podInfos.push(podInfo);
  take(bin.free, podInfo.requests, 1);
  if (podInfo.storage.shared.length > 0) mount(bin, podInfo.storage.shared, 1);
  if (podInfo.ports.length > 0) bin.ports.push(...podInfo.ports);
  if (podInfo.tallies) for (const tally of podInfo.tallies) tally.add(bin, 1);
}

export function unbind(podInfo: PodInfo): void {
  const { bin } = podInfo;
  if (!bin) return;
  podInfo.bin = undefined;
  removeAt(bin.podInfos, bin.podInfos.lastIndexOf(podInfo));
  take(bin.free, podInfo.requests, -1);
  if (podInfo.storage.shared.length > 0) mount(bin, podInfo.storage.shared, -1);
  for (const port of podInfo.ports) bin.ports.splice(bin.ports.indexOf(port), 1);
  if (podInfo.tallies) for (const tally of podInfo.tallies) tally.add(bin, -1);
}

export const workloadsOn = (bin: Bin): PodInfo[] => bin.podInfos.filter(({ shape }) => shape.movable);

/** Whether it refuses even a pod that requests nothing. */
export const isFull = ({ open, free }: Pick<Bin, "open" | "free">): boolean =>
  !open || (free.get("pods") ?? 0) < 1;

export const isIdle = (bin: Bin): boolean => !bin.podInfos.some(({ shape }) => shape.movable);
