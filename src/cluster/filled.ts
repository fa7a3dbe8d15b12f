// No pod moves twice on the way to one steady state. So a node that a consolidation has filled stays, until its
// pods change or the groups offer something else.

import type { NodeGroup } from "../api/node-group.ts";
import { isWorkload } from "../api/pods.ts";
import type { PlanGroup } from "../planner/types.ts";
import { shortHash } from "../runtime/hash.ts";
import { HOUR } from "../runtime/time.ts";
import type { ClusterCache } from "./cluster-cache.ts";

/** Prices are left out of the digest, as they wobble. By then they may really have changed. */
export const FILLED_MS = 24 * HOUR;

const digestOf = (parts: readonly string[]): string => shortHash(parts.toSorted().join(), 12);

/** Gives, for each node, a digest of all that would make it worth another look. */
export function circumstances(
  cache: ClusterCache,
  nodeGroups: readonly NodeGroup[],
  groups: readonly PlanGroup[],
): (node: string) => string {
  const offers = digestOf([
    ...nodeGroups.map(({ metadata }) => `${metadata.name} ${metadata.generation}`),
    ...groups.map(({ name, cannotGrow, minSize, spareNodes, templatePrices }) =>
      String([name, !cannotGrow, minSize, spareNodes, templatePrices?.size]),
    ),
  ]);
  return (node) =>
    digestOf([offers, ...cache.podsOn(node).flatMap((pod) => (isWorkload(pod) ? pod.metadata.uid : []))]);
}

export function filledNodes(
  cache: ClusterCache,
  nodeGroups: readonly NodeGroup[],
  groups: readonly PlanGroup[],
  now: number,
): Set<string> {
  const records = nodeGroups.flatMap(({ status }) => Object.entries(status?.ledger?.filled ?? {}));
  const digestOn = records.length > 0 ? circumstances(cache, nodeGroups, groups) : undefined;
  return new Set(
    records.flatMap(([node, { digest, until }]) => (now < until && digest === digestOn?.(node) ? node : [])),
  );
}
