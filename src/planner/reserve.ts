// Until a type has had a node, its room is an estimate. One that is too high costs a scale-up one launch at most,
// but a consolidation packs tightly, and would have to be rolled back.

import type { GroupInfo } from "./group-info.ts";
import { takeAmount } from "./resources.ts";

/** What a kubelet usually reserves. */
const RESERVE = { millicores: 100, shareOfMemory: 0.1 };
/** Images differ in what they reserve, and kernels in what they keep. */
const MARGIN = { millicores: 0, shareOfMemory: 0.03 };

/** Takes a margin off the room of such new machines, or a whole reserve where the estimate has none. */
export function allowForReserve(groupInfos: readonly GroupInfo[]): void {
  for (const { group, trials } of groupInfos) {
    for (const [placement, { free, allocatable }] of trials) {
      if (!group.estimated?.has(placement)) continue;
      const isWholeMachine = (allocatable.get("cpu") ?? 0) % 1000 === 0;
      const { millicores, shareOfMemory } = isWholeMachine ? RESERVE : MARGIN;
      takeAmount(free, "cpu", millicores);
      takeAmount(free, "memory", Math.floor(shareOfMemory * (allocatable.get("memory") ?? 0)));
    }
  }
}
