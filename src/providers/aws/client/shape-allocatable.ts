// What a kubelet with EKS's defaults leaves for pods.

import { DEFAULT_DISK_GIB, MAX_PODS, USABLE_DISK, USABLE_MEMORY } from "../../../inventory/machine-shape.ts";
import type { Hardware } from "./instance-types.ts";

export interface KubeletFacts {
  diskGiB: number | undefined;
  /** As the user data sets it. */
  maxPods: number | undefined;
  /** EKS caps the pods of the node groups that it manages. */
  managed: boolean;
}

const EVICTION_MIB = 100;
const RESERVED_DISK_MIB = 1024;
/** Of each of the first four cores, and then of every other. */
const RESERVED_MILLICORES = [60, 10, 5, 5];
const RESERVED_PER_LATER_CORE = 2.5;

function reservedMillicores(cpus: number): number {
  const first = RESERVED_MILLICORES.slice(0, cpus).reduce((sum, each) => sum + each, 0);
  return first + Math.ceil(Math.max(0, cpus - RESERVED_MILLICORES.length) * RESERVED_PER_LATER_CORE);
}

/** Each interface keeps one address, and two pods use the host's network. */
const addressablePods = ({ network }: Hardware): number | undefined =>
  network && network.interfaces * (network.addresses - 1) + 2;

/** Enough for any of `types`. */
export function eksAllocatable(types: readonly Hardware[], facts: KubeletFacts): Record<string, string> {
  const least = (amountOf: (type: Hardware) => number): number =>
    Math.max(0, Math.floor(Math.min(...types.map(amountOf))));
  const podsOf = (type: Hardware): number => {
    const cap = facts.managed ? (type.cpus < 30 ? MAX_PODS : 250) : Number.POSITIVE_INFINITY;
    return facts.maxPods ?? Math.min(addressablePods(type) ?? MAX_PODS, cap);
  };
  // With the type unknown, its interfaces are guessed from its cores.
  const reservedMiB = (type: Hardware): number =>
    255 + 11 * (addressablePods(type) ?? Math.min(Math.floor(type.cpus * 14.5), MAX_PODS));
  const diskMiB = (facts.diskGiB ?? DEFAULT_DISK_GIB) * 1024;
  return {
    cpu: `${least(({ cpus }) => cpus * 1000 - reservedMillicores(cpus))}m`,
    memory: `${least((type) => type.memoryMiB * USABLE_MEMORY - reservedMiB(type) - EVICTION_MIB)}Mi`,
    "ephemeral-storage": `${least(() => diskMiB * USABLE_DISK - RESERVED_DISK_MIB)}Mi`,
    pods: String(least(podsOf)),
  };
}
