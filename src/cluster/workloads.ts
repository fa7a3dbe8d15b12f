import type { Removal } from "../api/ledger.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { podsByWorkload } from "../ledger/removal-backoff.ts";
import type { ClusterCache } from "./cluster-cache.ts";

/** Gives a machine's workloads, each with the number of its pods on all nodes. It counts once, when first asked. */
export function workloadCounter(cache: ClusterCache): (machine: Machine) => Removal["workloads"] {
  let counts: Map<string, number> | undefined;
  return (machine) => {
    const keys = [...podsByWorkload(cache.podsOn(nameOf(machine))).keys()];
    if (keys.length === 0) return undefined;
    counts ??= podsByWorkload(cache.workloads.pods.list());
    return Object.fromEntries(keys.map((key) => [key, counts?.get(key) ?? 0]));
  };
}
