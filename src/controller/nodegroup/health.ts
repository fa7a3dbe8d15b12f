// The conditions that say whether a group's machines serve the cluster.

import { CONDITIONS, type Condition, conditionFalse, conditionTrue } from "../../api/conditions.ts";
import { isArriving, isManaged, type NodeGroup } from "../../api/node-group.ts";
import type { Taint } from "../../api/objects.ts";
import type { MassFailure } from "../../disruption/group-health.ts";
import { isMember, type Machine, nameOf } from "../../inventory/inventory.ts";
import { sizeInMachines } from "../../ledger/units.ts";
import { isStartupTaint } from "../../planner/template.ts";
import type { ReconcileState, SubReconciler } from "../../providers/provider.ts";
import { count } from "../../runtime/words.ts";

const stability = (massFailure: MassFailure | undefined): Condition =>
  massFailure
    ? conditionFalse("MassFailure", massFailure.why)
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

function usable({ machines, cloud, status }: ReconcileState): Condition {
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

function matching({ machines }: ReconcileState): Condition {
  const unmatched = machines.filter(
    ({ failure, possibleNode, node }) => failure === "unmatched" || (possibleNode && !node),
  );
  if (unmatched.length === 0) return conditionTrue("Matched", "No machine is in doubt.");
  const start = `${count(unmatched.length, "machine")} cannot be matched to a Node, and will be removed only for an interruption`;
  const causes = describeSome(unmatched, ({ doubt }) => doubt);
  return unmatched.some(({ doubt }) => doubt?.includes("providerID"))
    ? conditionFalse(
        "NoProviderID",
        `${start}. ${causes}. Set the kubelet's --provider-id, or run the nodetide agent there.`,
      )
    : conditionFalse("NoNode", `${start}. ${causes}. Terminate one yourself if it does no work.`);
}

export function healthOf(group: NodeGroup, massFailure: MassFailure | undefined): SubReconciler[] {
  if (!isManaged(group)) return [];
  return [
    { condition: CONDITIONS.stable, plan: () => ({ condition: stability(massFailure) }) },
    { condition: CONDITIONS.matched, plan: (state) => ({ condition: matching(state) }) },
  ];
}

/** It comes last, so that `Ready` names a cause before it names this effect. */
export const usability: SubReconciler = {
  condition: CONDITIONS.usable,
  plan: (state) => ({ condition: isManaged(state.group) ? usable(state) : undefined }),
};
