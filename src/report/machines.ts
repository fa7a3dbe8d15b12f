import { LABELS } from "../api/marks.ts";
import { type CloudMachine, PHASES } from "../api/node-group.ts";
import type { Node, Pod } from "../api/objects.ts";
import { isFinished, isWorkload } from "../api/pods.ts";
import { priceOf } from "../api/prices.ts";
import { parseProviderId } from "../api/provider-id.ts";
import { noticesOn } from "../api/termination.ts";
import { INSTANCE_TYPE, zoneOf } from "../api/well-known-labels.ts";
import { describeNotice, isNodeReady, type Machine, takeInventory } from "../inventory/inventory.ts";
import { createdAt } from "../planner/demand.ts";
import { remember } from "../planner/memo.ts";
import { compareText } from "../planner/order.ts";
import { amountIn, amountsOf, type Requests, requestsOf } from "../planner/resources.ts";
import { MINUTE, parseDuration } from "../runtime/time.ts";
import type { MachineReport } from "./model.ts";
import { type ClusterState, type Placed, podsOf } from "./state.ts";
import { timestamp } from "./words.ts";

/** How long a new Node in no group may be unready before that is a failure. */
const JOIN_MS = 5 * MINUTE;

/** Only the Node is known of such a machine, so it is taken to be running. */
export function ungroupedMachine(node: Node, now: number): Machine[] {
  const { name, labels = {} } = node.metadata;
  const providerId = node.spec?.providerID ?? "";
  const joinBy = createdAt(node) + JOIN_MS;
  const machine: CloudMachine = {
    id: parseProviderId(providerId)?.id ?? name,
    providerId,
    zone: zoneOf(labels),
    state: "running",
    cloudState: "",
    instanceType: labels[INSTANCE_TYPE],
    lifecycle: labels[LABELS.lifecycle],
    joinBy: now < joinBy && !isNodeReady(node) ? joinBy : undefined,
  };
  return takeInventory([], [machine], { nodesOfMachine: () => [node], nodesOfGroup: () => [] }, now);
}

/** Says so of a Node that names no machine, and has the address of a group's. */
export function withPossibleMachines(ungrouped: Machine[], groups: ClusterState["groups"]): Machine[] {
  const matches = new Map<string | undefined, string>();
  for (const { group, machines } of groups) {
    for (const { id, possibleNode } of machines) {
      const why = `it has no providerID, and may be ${id} of ${group.metadata.name}`;
      if (possibleNode) matches.set(possibleNode.name, why);
    }
  }
  return ungrouped.map((machine) => ({
    ...machine,
    why: machine.why ?? matches.get(machine.node?.metadata.name),
  }));
}

/** Trimmed pods share their `containers` only when all their requests are equal. */
const knownRequests = new WeakMap<object, Requests>();

const requestsOfPod = ({ spec }: Pod): Requests | [] =>
  spec ? remember(knownRequests, spec.containers, () => requestsOf(spec)) : [];

export function loadOf(
  node: Node,
  pods: Pod[],
): Pick<MachineReport, "pods" | "cpuPercent" | "memoryPercent"> {
  const allocatable = amountsOf(node.status?.allocatable);
  const requests = pods.filter((pod) => !isFinished(pod)).flatMap(requestsOfPod);
  const percentOf = (resource: string): number => {
    const total = allocatable.get(resource);
    const requested = requests.reduce((sum, each) => sum + amountIn(each, resource), 0);
    return total ? Math.round((100 * requested) / total) : 0;
  };
  return {
    pods: pods.filter(isWorkload).length,
    cpuPercent: percentOf("cpu"),
    memoryPercent: percentOf("memory"),
  };
}

function whyCordoned({ node, cordoned, removal }: Machine): string | undefined {
  if (!node || !cordoned || removal) return undefined;
  const [notice] = noticesOn(node);
  return notice ? `cordoned: ${describeNotice(notice)}` : "cordoned";
}

function removalTime({ group, machine }: Placed): number | undefined {
  const since = group?.status?.unneeded?.[machine.node?.metadata.name ?? ""];
  const wait = parseDuration(group?.spec.autoscaling?.scaleDownAfter ?? "");
  return machine.phase === "Ready" && typeof since === "number" && wait !== undefined
    ? since + wait
    : undefined;
}

const isOff = ({ state }: Machine): boolean => state === "warm" || state === "stopped" || state === "gone";

export function reportMachine(cluster: ClusterState, placed: Placed): MachineReport {
  const { machine } = placed;
  const { node } = machine;
  const pods = podsOf(cluster, machine);
  // The Node of a machine that comes from the pool may be far older than this start.
  const since = machine.joinBy === undefined ? node?.metadata.creationTimestamp : undefined;
  return {
    id: machine.id,
    phase: machine.phase,
    why: whyCordoned(machine) ?? machine.why,
    cordoned: machine.cordoned,
    outdated: machine.outdated || undefined,
    node: node?.metadata.name,
    zone: machine.zone || undefined,
    instanceType: machine.instanceType,
    lifecycle: machine.lifecycle ?? node?.metadata.labels?.[LABELS.lifecycle],
    cloudState: machine.cloudState || undefined,
    fromPool: machine.fromPool,
    since: timestamp(since ?? machine.since ?? node?.metadata.creationTimestamp),
    removeAt: timestamp(removalTime(placed)),
    hourlyCost: isOff(machine) ? undefined : priceOf(placed.group?.status?.prices, machine),
    ...(node && pods && loadOf(node, pods)),
  };
}

export const compareMachines = (a: MachineReport, b: MachineReport): number =>
  PHASES.indexOf(a.phase) - PHASES.indexOf(b.phase) || compareText(a.id, b.id);
