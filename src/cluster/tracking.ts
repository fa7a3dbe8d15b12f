// What the cloud does not tell about a machine, and so must be carried from one reading to the next.

import { LABELS } from "../api/marks.ts";
import type { CloudMachine, Join, NodeGroup } from "../api/node-group.ts";
import type { Node } from "../api/objects.ts";
import { findTemplate } from "../api/placement.ts";
import { machineKey } from "../api/provider-id.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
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
import { isStarting, isStartupTaint } from "../planner/template.ts";
import { type Evidence, withNodeEvidence } from "./evidence.ts";

/** Keeps a NodeGroup well under etcd's limit of 1.5 MiB for an object. */
const MAX_STORED = 2000;

export interface Tracking {
  machines: CloudMachine[];
  /** The machines that have joined since the last reading. */
  joins: Join[];
  /** Those that have entered service, or begun to, since then. */
  newcomers: string[];
}

export interface TrackingOptions extends Evidence {
  now: number;
  joinMs: number;
  unreadZones?: readonly string[];
}

const belongsTo = (node: Node | undefined, { metadata }: NodeGroup): boolean =>
  node?.metadata.labels?.[LABELS.nodeGroup] === metadata.name;

/** Its label and its providerID say which machine of the group it is. */
const describesItself = (node: Node | undefined, group: NodeGroup): boolean =>
  belongsTo(node, group) && machineKey(node?.spec?.providerID) !== undefined;

function isUsable(node: Node | undefined, { status }: NodeGroup, overdue: boolean): boolean {
  if (!node || !isNodeReady(node) || isParked(node)) return false;
  const { labels } = node.metadata;
  const template = findTemplate(status?.templates, {
    zone: zoneOf(labels),
    instanceType: labels?.[INSTANCE_TYPE],
  });
  // A device is waited for, but without it the node can still run other pods.
  return !isStarting(node, overdue ? undefined : template);
}

class Tracker {
  readonly joins: Join[] = [];
  readonly newcomers: string[] = [];
  readonly stored: ReadonlyMap<string, CloudMachine>;
  readonly #hadNode: ReadonlySet<string>;
  readonly #group: NodeGroup;
  readonly #nodes: NodeLookup;
  readonly #options: TrackingOptions;

  constructor(group: NodeGroup, nodes: NodeLookup, options: TrackingOptions) {
    this.stored = new Map(group.status?.machines?.map((machine) => [machine.id, machine]));
    this.#hadNode = new Set(group.status?.joinedIds?.split(" "));
    this.#group = group;
    this.#nodes = nodes;
    this.#options = options;
  }

  follow(machine: CloudMachine): CloudMachine {
    const { now } = this.#options;
    const before = this.stored.get(machine.id);
    const node = nodeOf(machine, this.#nodes);
    if (!isMember(machine)) return this.#followOutOfService(machine, before, node);
    if (!this.#hadNode.has(machine.id) && !(before && isMember(before))) this.newcomers.push(machine.id);
    const followed =
      !node && this.#hadNode.has(machine.id)
        ? { ...machine, nodeDeleted: true, since: before?.nodeDeleted ? before.since : now }
        : this.#followJoin(machine, before, node);
    return node ? followed : withNodeEvidence(followed, this.#options);
  }

  #followOutOfService(
    machine: CloudMachine,
    before: CloudMachine | undefined,
    node: Node | undefined,
  ): CloudMachine {
    const since = before?.cloudState === machine.cloudState ? before.since : this.#options.now;
    if (node) return { ...machine, since };
    // It returns to a warm pool, and its kubelet may still run pods.
    const nodeDeleted = machine.state === "warming" && (before?.nodeDeleted || this.#hadNode.has(machine.id));
    const dated = { ...machine, since, nodeDeleted: nodeDeleted || undefined };
    return machine.addresses ? withNodeEvidence(dated, this.#options) : dated;
  }

  #followJoin(machine: CloudMachine, before: CloudMachine | undefined, node: Node | undefined): CloudMachine {
    if (before?.joinBy === undefined) return this.#beginJoin(machine, before, node);
    const { now } = this.#options;
    const { since = now, joinBy, fromPool, seenLaunching } = before;
    const overdue = now >= joinBy;
    if (isUsable(node, this.#group, overdue)) {
      this.joins.push({ id: machine.id, at: now, ms: now - since, warm: fromPool === true });
      return machine;
    }
    const startupTaint =
      overdue && isNodeReady(node) ? node?.spec?.taints?.find(isStartupTaint)?.key : undefined;
    return { ...machine, since, joinBy, fromPool, seenLaunching, startupTaint };
  }

  #beginJoin(machine: CloudMachine, before: CloudMachine | undefined, node: Node | undefined): CloudMachine {
    const { now, joinMs, watching, proven } = this.#options;
    // Our label shows that it joined in the past, so a Node that is not Ready is lost, not late.
    const known = before ? isMember(before) : belongsTo(node, this.#group);
    if ((known && node) || (!before && isUsable(node, this.#group, false))) return machine;
    const seenLaunching = (!known && (watching || (proven && machine.state === "starting"))) || undefined;
    const since = seenLaunching ? now : Math.min(machine.since ?? now, now);
    const fromPool = (before && isPooled(before)) || undefined;
    return { ...machine, since, joinBy: since + joinMs, fromPool, seenLaunching };
  }
}

const asGone = ({ id, providerId, zone }: CloudMachine): CloudMachine => ({
  id,
  providerId,
  zone,
  state: "gone",
  cloudState: "gone",
});

export function track(
  group: NodeGroup,
  read: readonly CloudMachine[],
  nodes: NodeLookup,
  options: TrackingOptions,
): Tracking {
  const tracker = new Tracker(group, nodes, options);
  const listed = new Set(read.map(({ id }) => id));
  const missing = [...tracker.stored.values()].filter(({ id }) => !listed.has(id));
  const others = [...missing, ...unlisted(group.metadata.name, [...read, ...missing], nodes, "running")];
  const isUnread = ({ zone }: CloudMachine): boolean => options.unreadZones?.includes(zone) ?? false;
  const hasLeftNode = (machine: CloudMachine): boolean => {
    const node = nodeOf(machine, nodes);
    // A machine can join and vanish before its Node has our label.
    const unclaimed = node !== undefined && !node.metadata.labels?.[LABELS.nodeGroup];
    return belongsTo(node, group) || (unclaimed && machine.state !== "gone");
  };
  const gone = others.filter((machine) => !isUnread(machine) && hasLeftNode(machine)).map(asGone);
  const machines = [
    ...[...read, ...gone].map((machine) => tracker.follow(machine)),
    ...others.filter(isUnread).map((machine) => ({ ...machine, unread: true })),
  ];
  return { machines, joins: tracker.joins, newcomers: tracker.newcomers };
}

/** For the status: every machine that its Node does not describe in full. */
export function toStore(group: NodeGroup, machines: readonly Machine[]): CloudMachine[] | undefined {
  const isPlain = ({ state, joinBy, pinned, needed, unread, outdated, node }: Machine): boolean =>
    state === "running" &&
    joinBy === undefined &&
    !pinned &&
    !needed &&
    !(outdated && group.spec.renewal) &&
    !unread &&
    describesItself(node, group);
  const stored = machines
    .filter((machine) => !isPlain(machine))
    .sort((a, b) => Number(a.phase === "Ready") - Number(b.phase === "Ready") || a.id.localeCompare(b.id))
    .slice(0, MAX_STORED)
    .map(({ phase, why, failure, cordoned, node, removal, addresses, ...rest }) => rest);
  return stored.length > 0 ? stored : undefined;
}

/** `unseen` had joined before a reading that missed some zone. They are remembered unless it shows otherwise. */
export function joinedIdsOf(machines: readonly Machine[], unseen = ""): string | undefined {
  const joined = machines.filter((one) => isMember(one) && one.joinBy === undefined).map(({ id }) => id);
  const listed = new Set(machines.map(({ id }) => id));
  return (
    [...joined, ...unseen.split(" ").filter((id) => id && !listed.has(id))].sort().join(" ") || undefined
  );
}
