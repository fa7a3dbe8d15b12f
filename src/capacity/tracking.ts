// What the cloud does not tell about a machine, and so must be carried from one reading to the next.

import { LABELS } from "../api/marks.ts";
import type { CloudMachine, Join, NodeGroup } from "../api/node-group.ts";
import type { Node } from "../api/objects.ts";
import { zoneOf } from "../api/well-known-labels.ts";
import {
  isMember,
  isNodeReady,
  isParked,
  isPooled,
  type Machine,
  type NodeLookup,
  nodeOf,
  unlisted,
} from "../inventory/inventory.ts";
import { isStarting } from "../planner/template.ts";

/** Keeps a NodeGroup well under etcd's limit of 1.5 MiB for an object. */
const MAX_STORED = 2000;

export interface Tracking {
  machines: CloudMachine[];
  /** The machines that have joined since the last reading. */
  joins: Join[];
}

const belongsTo = (node: Node | undefined, { metadata }: NodeGroup): boolean =>
  node?.metadata.labels?.[LABELS.nodeGroup] === metadata.name;

const isUnclaimed = (node: Node | undefined): boolean =>
  node !== undefined && !node.metadata.labels?.[LABELS.nodeGroup];

function isUsable(node: Node | undefined, { status }: NodeGroup, overdue: boolean): boolean {
  if (!node || !isNodeReady(node) || isParked(node)) return false;
  const zone = zoneOf(node.metadata.labels);
  const template = status?.templates?.find(({ labels }) => zoneOf(labels) === zone);
  // A device or a start-up taint is waited for, but never makes a Ready node a failed one.
  return overdue || !isStarting(node, template);
}

export function track(
  group: NodeGroup,
  read: readonly CloudMachine[],
  nodes: NodeLookup,
  { now, joinMs }: { now: number; joinMs: number },
): Tracking {
  const stored = new Map(group.status?.machines?.map((machine) => [machine.id, machine]));
  const joins: Join[] = [];

  const beginJoining = (machine: CloudMachine, before: CloudMachine | undefined): CloudMachine => {
    const node = nodeOf(machine, nodes);
    // Our label shows that it joined in the past, so a Node that is not Ready is lost, not late.
    const known = before ? isMember(before) : belongsTo(node, group);
    if ((known && node) || (!before && isUsable(node, group, false))) return machine;
    const since = known ? now : (machine.since ?? now);
    return { ...machine, since, joinBy: since + joinMs, fromPool: (before && isPooled(before)) || undefined };
  };

  const trackMember = (machine: CloudMachine, before: CloudMachine | undefined): CloudMachine => {
    if (before?.joinBy === undefined) return beginJoining(machine, before);
    const { since = now, joinBy, fromPool } = before;
    if (!isUsable(nodeOf(machine, nodes), group, now >= joinBy))
      return { ...machine, since, joinBy, fromPool };
    joins.push({ id: machine.id, at: now, ms: now - since, warm: fromPool === true });
    return machine;
  };

  const listed = new Set(read.map(({ id }) => id));
  // A machine can join and vanish before its Node has our label.
  const vanished = [...stored.values()]
    .filter(
      (machine) => !listed.has(machine.id) && isUnclaimed(nodeOf(machine, nodes)) && machine.state !== "gone",
    )
    .map(
      ({ id, providerId, zone }): CloudMachine => ({
        id,
        providerId,
        zone,
        state: "gone",
        cloudState: "gone",
      }),
    );
  const known = [...read, ...vanished];
  const machines = [...known, ...unlisted(group.metadata.name, known, nodes, "gone")].map((machine) => {
    const before = stored.get(machine.id);
    if (isMember(machine)) return trackMember(machine, before);
    return { ...machine, since: before?.cloudState === machine.cloudState ? before.since : now };
  });
  return { machines, joins };
}

/** For the status: every machine that its Node does not describe in full. */
export function toStore(group: NodeGroup, machines: readonly Machine[]): CloudMachine[] | undefined {
  const isPlain = ({ state, joinBy, pinned, node }: Machine): boolean =>
    state === "running" && joinBy === undefined && !pinned && belongsTo(node, group);
  const stored = machines
    .filter((machine) => !isPlain(machine))
    .sort((a, b) => Number(a.phase === "Ready") - Number(b.phase === "Ready") || a.id.localeCompare(b.id))
    .slice(0, MAX_STORED)
    .map(({ phase: _phase, why: _why, failure: _failure, node: _node, removal: _removal, ...rest }) => rest);
  return stored.length > 0 ? stored : undefined;
}
