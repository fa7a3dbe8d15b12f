// A machine that was launched to replace another, which is kept after all.

import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import type { Command, DisruptionMethod } from "../method.ts";

export const rolledBack = {
  reason: "RolledBack",
  voluntary: false,
  /** It takes over the place above the target that the cancelled removal had, or gives back one that was added for it. */
  compute: (command) => ({
    commands: [{ ...command, why: "it was launched to replace a node that now stays" }],
  }),
  veto: (pods, _, now) => whyDrainCannotFinish(pods, [], now),
} satisfies DisruptionMethod<Pick<Command, "machine" | "surge" | "lowersTarget">>;
