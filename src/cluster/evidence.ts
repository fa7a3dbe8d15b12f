// A machine is stopped only on positive evidence. That no Node matches it is absence of evidence: its Node may
// lack a providerID, or be in another cluster.

import type { CloudMachine } from "../api/node-group.ts";
import type { Node, Pod } from "../api/objects.ts";
import { hasLiveWorkload, isStranded, isWorkload } from "../api/pods.ts";
import { isMember, isNodeReady, isParked } from "../inventory/inventory.ts";

export interface Evidence {
  /** A machine of the group has, or had, a Node here. */
  proven?: boolean;
  /** A machine that is new in this reading can be expected to join this cluster. */
  watching?: boolean;
  /** The machines carry this cluster's label. */
  owned?: boolean;
  /** Another cluster that the group names. */
  otherCluster?: string;
  /** Those that name no machine. */
  unidentifiedNodes?: readonly Node[];
}

/** With no address on either side, nothing rules the Node out. */
function couldBe({ status }: Node, { addresses = [] }: CloudMachine): boolean {
  const own = status?.addresses?.filter(({ type }) => type === "InternalIP") ?? [];
  return own.length === 0 || addresses.length === 0 || own.some(({ address }) => addresses.includes(address));
}

const hasAddressOf = ({ metadata, status }: Node, { addresses = [] }: CloudMachine): boolean =>
  addresses.includes(metadata.name) ||
  (status?.addresses ?? []).some(({ address }) => addresses.includes(address));

/** For a machine with no Node: adds whatever stands against the conclusion that it does no work. */
export function withNodeEvidence(machine: CloudMachine, evidence: Evidence): CloudMachine {
  const { otherCluster, unidentifiedNodes = [] } = evidence;
  // Two networks can use one address, so a match keeps the machine and never makes the Node its own.
  const match = unidentifiedNodes.find((node) => hasAddressOf(node, machine));
  if (match) {
    const { name } = match.metadata;
    const doubt = `Node ${name} has its address but no providerID`;
    return { ...machine, doubt, possibleNode: { name, ready: isNodeReady(match) } };
  }
  const candidate = unidentifiedNodes.find((node) => couldBe(node, machine));
  if (candidate)
    return { ...machine, doubt: `Node ${candidate.metadata.name}, which has no providerID, could be it` };
  if (otherCluster) return { ...machine, doubt: `its group names the cluster "${otherCluster}"` };
  if (evidence.owned || machine.seenLaunching || machine.nodeDeleted) return machine;
  return { ...machine, doubt: "nodetide did not see it launch, so it may serve another cluster" };
}

export interface FreshRead {
  node: Node | undefined;
  /** The pods on its Node or, where it has none, those on any Node that has been deleted. */
  pods: readonly Pod[];
  now: number;
}

/** The one rule behind every call that can stop a machine. */
export function isSafeToStop(machine: CloudMachine, { node, pods, now }: FreshRead): boolean {
  if (machine.unread) return false;
  if (machine.state === "stopped") return true;
  if (!node)
    return !(isMember(machine) && machine.doubt) && !machine.possibleNode && !hasLiveWorkload(pods, now);
  if (!isNodeReady(node)) return pods.filter(isWorkload).every(isStranded);
  return (node.spec?.unschedulable === true || isParked(node)) && !hasLiveWorkload(pods, now, node);
}
