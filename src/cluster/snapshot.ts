import type { ConsolidationRecord } from "../api/ledger.ts";
import { LABELS } from "../api/marks.ts";
import type { NodeGroup } from "../api/node-group.ts";
import type { Node } from "../api/objects.ts";
import { findTemplate } from "../api/placement.ts";
import { whyMachineIsKept } from "../disruption/method.ts";
import { isMember, isParked, type Machine, readyCondition, storedInventory } from "../inventory/inventory.ts";
import { removalBackoffs } from "../ledger/removal-backoff.ts";
import { type PlannedPlaces, planPlaces } from "../planner/places.ts";
import { SETTLING_MS } from "../planner/template.ts";
import type { PlanGroup, Snapshot } from "../planner/types.ts";
import type { ClusterCache } from "./cluster-cache.ts";
import { filledNodes } from "./filled.ts";
import { planGroupOf } from "./plan-group.ts";
import { SecondCopies } from "./start-before-evict.ts";
import { labelsToCome } from "./templates-samples.ts";

export interface ClusterView {
  snapshot: Snapshot;
  /** Every NodeGroup's machines, by its name. */
  inventories: Map<string, Machine[]>;
}

function exemptions(
  machines: readonly Machine[],
  whyBackingOff: ReturnType<typeof removalBackoffs>,
  cache: ClusterCache,
): [string, string][] {
  return machines.flatMap((machine): [string, string][] => {
    const name = machine.node?.metadata.name;
    const why = name && (whyMachineIsKept(machine) ?? whyBackingOff(machine.id, () => cache.podsOn(name)));
    return name && why ? [[name, why]] : [];
  });
}

/** Some labels come a while after a node is Ready. Without them it would seem useless, and cause another launch. */
function withLateLabels(
  { status }: NodeGroup,
  { node, zone, instanceType }: Machine,
  now: number,
): Node | undefined {
  const template = findTemplate(status?.templates, { zone, instanceType });
  const readyFor = now - Date.parse(readyCondition(node).lastTransitionTime ?? "");
  if (!node || !template || !(readyFor < SETTLING_MS)) return undefined;
  return {
    ...node,
    metadata: {
      ...node.metadata,
      labels: { ...labelsToCome(node, template, status?.samples), ...node.metadata.labels },
    },
  };
}

function unlabelledIn(inventories: ClusterView["inventories"]): Map<string, string> {
  const groups = new Map<string, string>();
  for (const [group, machines] of inventories) {
    for (const { node } of machines)
      if (node && !node.metadata.labels?.[LABELS.nodeGroup]) groups.set(node.metadata.name, group);
  }
  return groups;
}

/** Call `cache.currentWorkloads()` first. */
export function viewCluster(cache: ClusterCache, nodeGroups: readonly NodeGroup[], now: number): ClusterView {
  const inventories = new Map(nodeGroups.map((one) => [one.metadata.name, storedInventory(one, cache, now)]));
  const fallingOver = nodeGroups.some(({ status }) => now < (status?.ledger?.backoff?.until ?? 0));
  const groups: PlanGroup[] = [];
  const exempt = new Map<string, string>();
  const whyBackingOff = removalBackoffs(nodeGroups, now);
  const copies = new SecondCopies(cache, unlabelledIn(inventories));
  const young = new Map<string, Node>();
  for (const group of nodeGroups) {
    const { ledger } = group.status ?? {};
    const machines = inventories.get(group.metadata.name) ?? [];
    if (!ledger) continue;
    groups.push(planGroupOf(group, ledger, machines, { cache, now, fallingOver }));
    const whyLeft: typeof whyBackingOff = (id, podsOn) =>
      whyBackingOff(id, podsOn) ?? copies.whyDenied(group, podsOn);
    for (const [node, why] of exemptions(machines, whyLeft, cache)) exempt.set(node, why);
    for (const node of machines.flatMap((machine) => withLateLabels(group, machine, now) ?? [])) {
      young.set(node.metadata.name, node);
    }
  }

  const all = [...inventories.values()].flat();
  const namesOf = (machines: Machine[]): Set<string> =>
    new Set(machines.flatMap(({ node }) => node?.metadata.name ?? []));
  // Pods on a machine that the cloud chose to remove get room once they are pending, so a scale-in stands.
  const leaving = namesOf(all.filter((one) => isMember(one) && one.removal && one.phase === "Draining"));
  const off = namesOf(all.filter((one) => !isMember(one) && one.state !== "aside"));
  const joining = namesOf(all.filter(({ phase }) => phase === "Joining"));
  const counts = (node: Node): boolean => {
    const { name } = node.metadata;
    return !off.has(name) && (joining.has(name) || !isParked(node));
  };
  const { workloads } = cache;
  const snapshot: Snapshot = {
    now,
    groups,
    leaving,
    consolidating: namesOf(all.filter(({ removal }) => removal?.consolidation && !removal.deadline)),
    filled: filledNodes(cache, nodeGroups, groups, now),
    exempt,
    sparesBudget: (pod, budget) => copies.sparesBudget(pod, budget),
    nodes: cache.nodes
      .list()
      .filter(counts)
      .map((node) => young.get(node.metadata.name) ?? node),
    pods: workloads.pods.list(),
    daemonSets: workloads.daemonSets.list(),
    budgets: workloads.budgets.list(),
    namespaces: workloads.namespaces.list(),
    volumeClaims: workloads.volumeClaims.list(),
    volumes: workloads.volumes.list(),
    storageClasses: workloads.storageClasses.list(),
    csiNodes: workloads.csiNodes.list(),
  };
  return { snapshot, inventories };
}

/** For the pods that a command has yet to move. Otherwise one that has no room. */
export function placesFor(
  { snapshot, inventories }: ClusterView,
  record: ConsolidationRecord,
): PlannedPlaces | string {
  const priorities = new Map<string | undefined, number>();
  for (const { name, priority } of snapshot.groups) {
    for (const { node, removal } of inventories.get(name) ?? [])
      if (removal?.consolidation?.id === record.id) priorities.set(node?.metadata.name, priority);
  }
  const nodes = record.nodes.filter((node) => priorities.has(node));
  return planPlaces(snapshot, { nodes, priority: Math.max(...priorities.values()) });
}
