// A node that the planner has found the cluster can do without.

import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { removalBlocker } from "../../planner/blockers.ts";
import type { DownPlan } from "../../planner/types.ts";
import { type DisruptionMethod, whyMachineIsKept } from "../method.ts";

export const unneeded = {
  reason: "Unneeded",
  voluntary: true,

  /** The plan has kept to the group's budget. */
  compute: ({ machines, plan }) => ({
    commands: machines.flatMap((machine) => {
      const { kind, why = "" } = plan.nodes.get(nameOf(machine)) ?? {};
      return kind === "remove" ? { machine, why, surge: true, lowersTarget: true, reusable: true } : [];
    }),
  }),

  whyCancel: (machine) => whyMachineIsKept({ ...machine, unread: false }),

  veto: removalBlocker,
} satisfies DisruptionMethod<{ machines: readonly Machine[]; plan: DownPlan }>;
