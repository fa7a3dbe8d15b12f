// What cluster-autoscaler's three writes do to a ledger. Each does all that was asked, or throws a Refusal.

import type { Ledger } from "../api/ledger.ts";
import { LABELS } from "../api/marks.ts";
import type { Node } from "../api/objects.ts";
import { machineKey } from "../api/provider-id.ts";
import { isHandedOver } from "../cluster/hand-over.ts";
import { enter } from "../disruption/executor.ts";
import { handedOver } from "../disruption/methods/handed-over.ts";
import { isStaying, type Machine, type NodeLookup, storedInventory } from "../inventory/inventory.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { grow } from "../ledger/ledger.ts";
import type { NodeReference } from "./messages.ts";
import { deletePlaceholders } from "./placeholders.ts";
import { Refusal } from "./refusal.ts";
import { type ServedGroup, unfilled } from "./served-group.ts";

const cannot = ({ name }: ServedGroup, what: string, why: string): Refusal =>
  new Refusal("FAILED_PRECONDITION", `NodeGroup ${name} cannot ${what}: ${why}`);

export function increase(group: ServedGroup, delta: number, now: number): Ledger {
  const { ledger, max, cannotGrow } = group;
  if (delta <= 0) throw new Refusal("INVALID_ARGUMENT", `delta must be positive, and is ${delta}`);
  if (cannotGrow) throw cannot(group, "grow", cannotGrow);
  const backoff = activeBackoff(ledger, now);
  if (backoff) throw cannot(group, "grow", describeBackoff(backoff));
  if (ledger.target + delta > max)
    throw cannot(group, `grow to ${ledger.target + delta}`, `its maximum is ${max}`);
  return grow(ledger, delta, now);
}

/** Gives up machines that never came, and never one that did. */
export function decrease(group: ServedGroup, delta: number): Ledger {
  const { ledger, staying, min, paused, cannotShrink = "" } = group;
  if (delta >= 0) throw new Refusal("INVALID_ARGUMENT", `delta must be negative, and is ${delta}`);
  const target = ledger.target + delta;
  if (-delta <= unfilled(group)) return { ...ledger, target };
  const why = paused ? cannotShrink : `it has ${staying} machines and a minimum of ${min}`;
  throw cannot(group, `lower its target to ${target}`, why);
}

export interface Targets {
  providerIds: readonly string[];
  /** Their Nodes, read past the cache: a Node that lingered there would look like a running machine. */
  nodes: readonly Node[];
}

/**
 * True where the Node shows that this request has been served. The status alone may not: a late listing from
 * the cloud can show a machine as running after its removal has left the ledger.
 */
export function isRepeat({ name, providerID }: NodeReference, node: Node | undefined): boolean {
  if (node) return isHandedOver(node);
  // A machine that has no Node is asked for by its id, so any other name is that of a Node that has gone.
  return name !== "" && name !== providerID;
}

const lookupOf = (nodes: readonly Node[]): NodeLookup => ({
  nodesOfMachine: (key) => nodes.filter(({ spec }) => machineKey(spec?.providerID) === key),
  nodesOfGroup: (name) => nodes.filter(({ metadata }) => metadata.labels?.[LABELS.nodeGroup] === name),
});

/** Leaves out those that have left or are leaving, so a call can be repeated. */
function stillStaying(group: ServedGroup, { providerIds, nodes }: Targets, now: number): Machine[] {
  const inventory = storedInventory(group.object, lookupOf(nodes), now);
  const foreign = nodes.find((node) => !inventory.some(isMachineOf([node.spec?.providerID])));
  if (foreign) throw cannot(group, `remove Node ${foreign.metadata.name}`, "it is not in this group");
  return inventory.filter(isMachineOf(providerIds)).filter(isStaying);
}

function isMachineOf(providerIds: readonly (string | undefined)[]): (machine: Machine) => boolean {
  const keys = new Set(providerIds.map(machineKey));
  return ({ providerId }) => keys.has(machineKey(providerId));
}

export function remove(group: ServedGroup, targets: Targets, now: number): Ledger {
  const { min, cannotShrink } = group;
  let ledger = deletePlaceholders(group, targets.providerIds, now);
  for (const command of handedOver.compute(stillStaying(group, targets, now)).commands) {
    const { id, pinned, doubt } = command.machine;
    if (cannotShrink) throw cannot(group, "shrink", cannotShrink);
    if (pinned) throw cannot(group, `remove ${id}`, "someone has protected it from removal");
    if (doubt) throw cannot(group, `remove ${id}`, `it has no Node, and ${doubt}`);
    if (ledger.target <= min) throw cannot(group, `shrink to ${ledger.target - 1}`, `its minimum is ${min}`);
    ledger = enter(ledger, [command], { reason: handedOver.reason, now });
  }
  return ledger;
}
