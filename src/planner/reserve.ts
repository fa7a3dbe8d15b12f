// Until a type has had a node, some clouds cannot tell what its kubelet reserves. That costs a scale-up one launch
// at most, but a consolidation packs tightly, and would have to be rolled back.

import type { GroupInfo } from "./group-info.ts";
import { takeAmount } from "./resources.ts";

const MILLICORES = 100;
const SHARE_OF_MEMORY = 0.1;

/** Takes a usual reserve off the room of such new machines. */
export function allowForReserve(groupInfos: readonly GroupInfo[]): void {
  for (const { group, trials } of groupInfos) {
    for (const [placement, { free, allocatable }] of trials) {
      if (!group.unreserved?.has(placement)) continue;
      takeAmount(free, "cpu", MILLICORES);
      takeAmount(free, "memory", Math.floor(SHARE_OF_MEMORY * (allocatable.get("memory") ?? 0)));
    }
  }
}
