import type { Removal } from "../api/ledger.ts";
import { podsByWorkload } from "../ledger/removal-backoff.ts";
import type { ClusterCache } from "./cluster-cache.ts";

/** Gives a node's workloads, each with the number of its pods on all nodes. It counts once, when first asked. */
export function workloadCounter(cache: ClusterCache): (node: string) => Removal["workloads"] {
  let counts: Map<string, number> | undefined;
  return (node) => {
    const keys = [...podsByWorkload(cache.podsOn(node)).keys()];
    if (keys.length === 0) return undefined;
    counts ??= podsByWorkload(cache.workloads.pods.list());
    return Object.fromEntries(keys.map((key) => [key, counts?.get(key) ?? 0]));
  };
}
