import { isOurChoice, type Removal } from "../api/ledger.ts";
import type { CloudGroup } from "../inventory/cloud-group.ts";
import { isNodeReady, type Machine } from "../inventory/inventory.ts";
import { interruptionOf } from "./removal-steps.ts";
import { whyMachineIsKept } from "./methods/surplus.ts";

function whyNotFailed({ node, doubt, nodeDeleted, possibleNode }: Machine): string | undefined {
  if (node) return isNodeReady(node) ? "its Node is Ready after all" : undefined;
  // A deleted Node's machine is replaced, even where it may not be terminated.
  return nodeDeleted && !possibleNode ? undefined : doubt;
}

/** Why an unsent removal of a running machine has lost its grounds. */
export function whyCancelled(removal: Removal, machine: Machine, cloud: CloudGroup): string | undefined {
  const { reason } = removal;
  const { node, pinned, joinBy, endsAt, unread, nodeDeleted } = machine;
  if (reason === "Interrupted")
    return node && !interruptionOf(machine, cloud) ? "the notice was withdrawn" : undefined;
  if (reason !== "Failed" && machine.doubt) return `it has no Node, and ${machine.doubt}`;
  if (isOurChoice(removal)) return unread ? undefined : whyMachineIsKept(machine);
  if (pinned && endsAt === undefined && !nodeDeleted) return "it is protected from scale-in";
  if (reason === "Unusable" && node && joinBy === undefined) return "its start-up taint has gone after all";
  return reason === "Failed" ? whyNotFailed(machine) : undefined;
}
