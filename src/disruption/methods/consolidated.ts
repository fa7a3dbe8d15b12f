// A node that cheaper machines, or the room on other nodes, will stand in for.

import type { ConsolidationRecord } from "../../api/ledger.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { removalBlocker } from "../../planner/blockers.ts";
import { type DisruptionMethod, whyMachineIsKept } from "../method.ts";

export const consolidated = {
  reason: "Consolidated",
  voluntary: true,

  compute: ({ machines, consolidation, why }) => ({
    commands: machines
      .filter((machine) => consolidation.nodes.includes(nameOf(machine)))
      .map((machine) => ({
        machine,
        why,
        consolidation,
        state: "Verifying" as const,
        surge: true,
        lowersTarget: true,
      })),
  }),

  whyCancel(machine, { group }) {
    if (group.spec.autoscaling?.consolidation !== "Replace")
      return "the group's consolidation is no longer Replace";
    return whyMachineIsKept({ ...machine, unread: false });
  },

  veto: removalBlocker,
} satisfies DisruptionMethod<{
  machines: readonly Machine[];
  consolidation: ConsolidationRecord;
  why: string;
}>;
