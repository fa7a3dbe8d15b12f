// The conditions that say whether a group's machines serve the cluster.

import { isArriving } from "../../api/node-group.ts";
import type { Taint } from "../../api/objects.ts";
import type { Brake } from "../../disruption/group-health.ts";
import { describeRemovalBackoff, inForce } from "../../ledger/removal-backoff.ts";
import { nameOf } from "../../disruption/methods/surplus.ts";
import { sizeInMachines } from "../../ledger/units.ts";
import { isMember, type Machine } from "../../inventory/inventory.ts";
import { isStartupTaint } from "../../planner/template.ts";
import { count } from "../../runtime/words.ts";
import { type Condition, conditionTrue, conditionFalse } from "./conditions.ts";
import type { Pass } from "./pass.ts";

export const stability = (brake: Brake | undefined): Condition =>
  brake
    ? conditionFalse("MassFailure", brake.why)
    : conditionTrue("Stable", "No large share of the machines has failed at once.");

/** Kubernetes sets the second kind itself, on a node that is short of disk, memory or network. */
const barsAllPods = (taint: Taint): boolean =>
  taint.effect !== "PreferNoSchedule" &&
  (isStartupTaint(taint) || taint.key.startsWith("node.kubernetes.io/"));

function whyUnusable({ phase, why, cordoned, node }: Machine): string | undefined {
  const taint = node?.spec?.taints?.find(barsAllPods);
  if (phase === "Ready" && !cordoned) return taint && `it has the taint ${taint.key}`;
  return why ?? `it is ${phase.toLowerCase()}`;
}

/** The first two with their reasons, and a count of the rest. */
function describeSome(machines: readonly Machine[], whyOf: (machine: Machine) => string | undefined): string {
  const shown = machines.slice(0, 2).map((machine) => `${nameOf(machine)}: ${whyOf(machine)}`);
  return [...shown, ...(machines.length > 2 ? [`and ${machines.length - 2} more`] : [])].join("; ");
}

export function usability({ machines, cloud, status }: Pass): Condition {
  const wanted = status.ledger?.target ?? sizeInMachines(cloud).desired;
  const present = machines.filter((one) => isMember(one) || one.state === "aside" || one.state === "leaving");
  if (wanted === 0) return conditionTrue("Empty", "The group should have no machine.");
  if (present.some((one) => !whyUnusable(one)))
    return conditionTrue("Usable", "The group has a node that can take pods.");
  const start = `The group should have ${count(wanted, "machine")}, and has no node that can take pods`;
  if (present.length === 0) return conditionFalse("NoUsableNode", `${start}: none has been launched.`);
  const stalled = present.filter((one) => !isArriving(one));
  if (stalled.length === 0) return conditionFalse("Starting", `${start} yet: ${present.length} starting.`);
  const fix = stalled.some(({ cordoned }) => cordoned)
    ? " Use kubectl uncordon when you are done with a node."
    : "";
  return conditionFalse("NoUsableNode", `${start}. ${describeSome(stalled, whyUnusable)}.${fix}`);
}

export function matching({ machines }: Pass): Condition {
  const unmatched = machines.filter(({ failure, possibleNode }) => failure === "unmatched" || possibleNode);
  if (unmatched.length === 0) return conditionTrue("Matched", "No machine is in doubt.");
  const start = `${count(unmatched.length, "machine")} cannot be matched to a Node, and will be neither drained nor removed`;
  const causes = describeSome(unmatched, ({ doubt }) => doubt);
  return unmatched.some(({ doubt }) => doubt?.includes("providerID"))
    ? conditionFalse(
        "NoProviderID",
        `${start}. ${causes}. Set the kubelet's --provider-id, or run the nodetide agent there.`,
      )
    : conditionFalse("NoNode", `${start}. ${causes}. Terminate one yourself if it does no work.`);
}

export function removability({ ledger, now }: Pass, overdue: string | undefined): Condition {
  const [first, ...others] = [...inForce(ledger.spared, now), ...inForce(ledger.sparedWorkloads, now)];
  if (first) {
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return conditionFalse("BackingOff", `Leaving ${first[0]}${more} alone: ${describeRemovalBackoff(first[1])}.`);
  }
  return overdue
    ? conditionFalse("Overdue", `${overdue}.`)
    : conditionTrue("CanRemove", "No removal is backing off or overdue.");
}
