// A machine that was launched to replace another, which is kept after all.

import type { Machine } from "../../inventory/inventory.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import type { DisruptionMethod } from "../method.ts";

export const rolledBack = {
  reason: "RolledBack",
  voluntary: false,
  /** It takes over the place above the target that the cancelled removal had. */
  compute: ({ machine, surge }) => ({
    commands: [{ machine, surge, why: "it was launched to replace a node that now stays" }],
  }),
  veto: (pods, _, now) => whyDrainCannotFinish(pods, [], now),
} satisfies DisruptionMethod<{ machine: Machine; surge: boolean }>;
