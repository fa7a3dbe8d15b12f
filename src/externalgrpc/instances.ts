// Which machines cluster-autoscaler gets to see. It deletes an instance that has no Node, so it must never
// see the warm pool.

import { LABELS } from "../api/marks.ts";
import type { CloudMachine, NodeGroup } from "../api/node-group.ts";
import { machineKey, parseProviderId } from "../api/provider-id.ts";
import {
  isMember,
  isParked,
  type Machine,
  type NodeLookup,
  storedInventory,
} from "../inventory/inventory.ts";
import type { Instance, InstanceState } from "./messages.ts";
import { placeholdersOf } from "./placeholders.ts";
import type { ServedGroup } from "./served-group.ts";

function isShown(machine: CloudMachine): boolean {
  return isMember(machine) || machine.state === "leaving" || machine.state === "stopped";
}

function stateOf(machine: Machine): InstanceState {
  if (machine.removal || !isMember(machine)) return "instanceDeleting";
  return machine.joinBy === undefined ? "instanceRunning" : "instanceCreating";
}

export function instancesOf(group: ServedGroup, nodes: NodeLookup, now: number): Instance[] {
  const machines = storedInventory(group.object, nodes, now)
    .filter(isShown)
    .map((machine) => ({
      // It is matched to its Node by this text, and AWS ids have several spellings.
      id: machine.node?.spec?.providerID ?? machine.providerId,
      status: { instanceState: stateOf(machine) },
    }));
  return [...machines, ...placeholdersOf(group, now)];
}

/** The name of the group that shows this machine, found without taking any inventory: it is asked for every Node. */
export function ownerOf(
  providerId: string,
  groups: readonly NodeGroup[],
  nodes: NodeLookup,
): string | undefined {
  const key = machineKey(providerId);
  if (!key) return undefined;
  const [node] = nodes.nodesOfMachine(key);
  // Until it is open to pods, a Node that is back from the pool must count as a machine still to come.
  if (node && isParked(node)) return undefined;
  const id = parseProviderId(providerId)?.id;
  for (const { metadata, status } of groups) {
    const listed = status?.machines?.find((one) => one.id === id && machineKey(one.providerId) === key);
    if (listed) return isShown(listed) ? metadata.name : undefined;
  }
  return node?.metadata.labels?.[LABELS.nodeGroup];
}
