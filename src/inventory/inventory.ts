import type { Removal } from "../api/ledger.ts";
import { LABELS, TAINTS } from "../api/marks.ts";
import type { CloudMachine, NodeGroup, Phase } from "../api/node-group.ts";
import { type Node, taintOf } from "../api/objects.ts";
import { machineKey, parseProviderId } from "../api/provider-id.ts";
import { REPLACED_AHEAD } from "../api/replacement.ts";
import { noticesOn, type RecordedNotice, recordOf } from "../api/termination.ts";
import { INSTANCE_TYPE, ZONE } from "../api/well-known-labels.ts";

export interface Machine extends CloudMachine {
  phase: Phase;
  /** For people, where the phase alone does not say enough. */
  why?: string;
  /** `unmatched` has no Node and may be at work all the same. `unusable` keeps a start-up taint. */
  failure?: "neverJoined" | "stopped" | "lost" | "nodeDeleted" | "unmatched" | "unusable";
  /** It is Ready, and someone else has closed it to new pods. */
  cordoned?: boolean;
  node?: Node;
  removal?: Removal;
}

export interface NodeLookup {
  /** By `machineKeyOf`. */
  nodesOfMachine(key: string): Node[];
  /** By their node-group label. */
  nodesOfGroup(name: string): Node[];
  /** By name. */
  nodes?: { get(name: string): Node | undefined };
}

type PhaseResult = Pick<Machine, "phase" | "why" | "failure" | "cordoned">;

export const readyCondition = (node: Node | undefined): { status: string; lastTransitionTime?: string } =>
  node?.status?.conditions?.find(({ type }) => type === "Ready") ?? { status: "Unknown" };

export const isNodeReady = (node: Node | undefined): boolean => readyCondition(node).status === "True";

export const isParked = (node: Node): boolean => taintOf(node, TAINTS.parked) !== undefined;

/** In service or on its way there: on AWS, what counts toward the desired capacity. */
export const isMember = ({ state }: CloudMachine): boolean => state === "starting" || state === "running";

/** In service, or held back from it by a launch hook alone. */
export const isUp = ({ state, inLaunchHook }: CloudMachine): boolean =>
  state === "running" || inLaunchHook === true;

export const nameOf = ({ id, node }: Pick<Machine, "id" | "node">): string => node?.metadata.name ?? id;

/** For a message: its id, and its Node's name where that differs. */
export function describeMachine(machine: Pick<Machine, "id" | "node">): string {
  const name = nameOf(machine);
  return name === machine.id ? name : `${machine.id} (${name})`;
}

export const failedToJoin = ({ failure }: Machine): boolean =>
  failure === "neverJoined" || failure === "unusable";

export const isPooled = ({ state }: CloudMachine): boolean => state === "warming" || state === "warm";

/** A member that no removal names. */
export const isStaying = (machine: Machine): boolean => isMember(machine) && !machine.removal;

export const drainNotices = (node: Node | undefined): RecordedNotice[] =>
  node ? noticesOn(node).filter(({ action }) => action === "drain") : [];

const NOTICE_WORDS: Record<RecordedNotice["reason"], string> = {
  SpotInterruption: "the cloud is taking this Spot machine back",
  Preemption: "the cloud is preempting it",
  Rebalance: "the cloud recommends moving off it",
  Maintenance: "maintenance is scheduled",
  Lifecycle: "Auto Scaling is taking it out of service",
  StateChange: "it is stopping",
  ScaleDown: "the group is scaling down",
};

export const describeNotice = ({ reason }: RecordedNotice): string => NOTICE_WORDS[reason] ?? reason;

function phaseOfJoined(node: Node | undefined): PhaseResult {
  if (!isNodeReady(node)) return { phase: "Failed", failure: "lost", why: "its Node is not Ready" };
  return node?.spec?.unschedulable
    ? { phase: "Ready", cordoned: true, why: "it is cordoned" }
    : { phase: "Ready" };
}

function phaseOfOverdue({ doubt, startupTaint }: CloudMachine, node: Node | undefined): PhaseResult {
  if (startupTaint) {
    return { phase: "Failed", failure: "unusable", why: `its Node keeps the start-up taint ${startupTaint}` };
  }
  if (isNodeReady(node)) return { phase: "Joining" };
  if (!node && doubt) return { phase: "Failed", failure: "unmatched", why: `it has no Node, and ${doubt}` };
  const why = node ? "its Node never became Ready" : "it never joined the cluster";
  return { phase: "Failed", failure: "neverJoined", why };
}

function phaseByHealth(machine: CloudMachine, node: Node | undefined, now: number): PhaseResult {
  const { state, joinBy, nodeDeleted, possibleNode, doubt } = machine;
  if (node && possibleNode) return phaseOfJoined(node);
  if (!node && possibleNode?.ready) return { phase: "Ready", why: doubt };
  if (!node && nodeDeleted) {
    return { phase: "Failed", failure: "nodeDeleted", why: "its Node was deleted while it ran" };
  }
  if (joinBy === undefined) return phaseOfJoined(node);
  if (now >= joinBy) return phaseOfOverdue(machine, node);
  return { phase: state === "starting" && !node ? "Launching" : "Joining" };
}

function phaseOfMember(machine: Omit<Machine, "phase">, now: number): PhaseResult {
  const { node, removal } = machine;
  const health = phaseByHealth(machine, node, now);
  if (removal?.state === "Launching" || removal?.state === "Verifying")
    return { ...health, why: `${removal.why}; it waits for its replacement` };
  if (removal?.reason === "Failed" || removal?.reason === "Unusable") {
    return { phase: "Failed", failure: health.failure, why: removal.why };
  }
  if (removal) return { phase: "Draining", why: removal.why };
  // A Node kept in the warm pool comes back with its old marks.
  const [notice] = machine.joinBy !== undefined && machine.fromPool ? [] : drainNotices(node);
  return notice && !health.failure ? { phase: "Draining", why: describeNotice(notice) } : health;
}

function phaseOf(machine: Omit<Machine, "phase">, now: number): PhaseResult {
  const { node, removal, cloudState } = machine;
  switch (machine.state) {
    case "warm":
      return { phase: "Warm" };
    case "warming":
      if (drainNotices(node).some(({ drained }) => !drained)) return { phase: "Draining" };
      return { phase: "Warming", why: machine.leavingPool ? "leaving the warm pool" : undefined };
    case "leaving":
      return { phase: "Draining", why: removal?.why ?? `the cloud is removing it (${cloudState})` };
    case "stopped":
      return { phase: "Failed", failure: "stopped", why: `it has stopped (${cloudState})` };
    case "aside":
      return { phase: isNodeReady(node) ? "Ready" : "Failed", why: `left alone while it is ${cloudState}` };
    case "gone":
      return { phase: "Gone", why: "the group no longer has this machine" };
    default:
      return phaseOfMember(machine, now);
  }
}

export function nodeOf({ id, providerId }: CloudMachine, nodes: NodeLookup): Node | undefined {
  const named = nodes.nodesOfMachine(machineKey(providerId) ?? "");
  const all = named.length > 0 ? named : nodes.nodesOfMachine(id);
  return all.find(isNodeReady) ?? all[0];
}

/**
 * An address alone does not make a Node the machine's. With the cloud's notice for this very machine on it, it does
 * for as long as that stands: its pods are being evicted, and only a replacement gives them room again.
 */
function interruptedNodeOf({ id, possibleNode }: CloudMachine, { nodes }: NodeLookup): Node | undefined {
  const node = possibleNode && nodes?.get(possibleNode.name);
  const isInterruption = ({ action, reason }: RecordedNotice): boolean =>
    action === "drain" && REPLACED_AHEAD.has(reason);
  const records = node ? [recordOf(node, "agent"), recordOf(node, "controller")] : [];
  return records.some((one) => one?.instanceId === id && one.notices.some(isInterruption)) ? node : undefined;
}

/** The machines that the group's labelled Nodes name, and `listed` does not. */
export function unlisted(
  name: string,
  listed: readonly CloudMachine[],
  nodes: NodeLookup,
  state: "running" | "gone",
): CloudMachine[] {
  const known = new Set(listed.map(({ providerId }) => machineKey(providerId)));
  return nodes.nodesOfGroup(name).flatMap(({ metadata: { labels = {} }, spec }) => {
    const { providerID: providerId = "" } = spec ?? {};
    const parsed = parseProviderId(providerId);
    if (!parsed || known.has(machineKey(providerId))) return [];
    known.add(machineKey(providerId));
    return {
      id: parsed.id,
      providerId,
      zone: parsed.zone ?? labels[ZONE] ?? "",
      state,
      cloudState: state,
      instanceType: labels[INSTANCE_TYPE],
      lifecycle: labels[LABELS.lifecycle],
    };
  });
}

/** Gives each machine its one phase. */
export function takeInventory(
  removals: readonly Removal[],
  machines: readonly CloudMachine[],
  nodes: NodeLookup,
  now: number,
): Machine[] {
  const byId = new Map(removals.map((removal) => [removal.id, removal]));
  return machines.map((machine) => {
    const node = nodeOf(machine, nodes) ?? interruptedNodeOf(machine, nodes);
    const joined = { ...machine, node, removal: byId.get(machine.id) };
    return { ...joined, ...phaseOf(joined, now) };
  });
}

/** The inventory as of the controller's last reading of the cloud. It needs Kubernetes alone. */
export function storedInventory(group: NodeGroup, nodes: NodeLookup, now: number): Machine[] {
  const listed = group.status?.machines ?? [];
  const plain = unlisted(group.metadata.name, listed, nodes, "running");
  return takeInventory(group.status?.ledger?.removals ?? [], [...listed, ...plain], nodes, now);
}
