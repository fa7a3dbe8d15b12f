// The planner's view of the cluster. It is made from Kubernetes alone, so any replica and the CLI see the same.

import { CONDITIONS, failing, RETRYING } from "../api/conditions.ts";
import type { ConsolidationRecord, Ledger } from "../api/ledger.ts";
import { LABELS } from "../api/marks.ts";
import { isArriving, type NodeGroup, type NodeGroupStatus, type NodeTemplate } from "../api/node-group.ts";
import type { Node } from "../api/objects.ts";
import { findTemplate, parsePlacement, placementOf } from "../api/placement.ts";
import { isWorkload } from "../api/pods.ts";
import { cheapestFirst, priceOf } from "../api/prices.ts";
import { INSTANCE_TYPE } from "../api/well-known-labels.ts";
import type { DisruptionBudget } from "../disruption/budget.ts";
import { budgetOf } from "../disruption/decide.ts";
import { whyMachineIsKept } from "../disruption/method.ts";
import {
  drainNotices,
  isMember,
  isParked,
  isStaying,
  type Machine,
  readyCondition,
  storedInventory,
} from "../inventory/inventory.ts";
import { beingReplaced } from "../inventory/replaced.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { awaitedPlacements, isParking } from "../ledger/ledger.ts";
import { removalBackoffs } from "../ledger/removal-backoff.ts";
import { scheduledAt } from "../ledger/schedules.ts";
import { type PlannedPlaces, planPlaces } from "../planner/places.ts";
import { SETTLING_MS } from "../planner/template.ts";
import type { PlanGroup, Snapshot } from "../planner/types.ts";
import { parseDuration } from "../runtime/time.ts";
import type { ClusterCache } from "./cluster-cache.ts";
import { filledNodes } from "./filled.ts";
import { SecondCopies } from "./start-before-evict.ts";
import { labelsToCome } from "./templates-samples.ts";

export interface ClusterView {
  snapshot: Snapshot;
  /** Every NodeGroup's machines, by its name. */
  inventories: Map<string, Machine[]>;
}

const BLOCKING = /^(PermissionDenied|NoCredentials|NewerLedger|UnknownCapacityUnits)$/;

/** Why no change to the group's size would take effect. */
function outOfOrder(group: NodeGroup): string | undefined {
  if (group.metadata.deletionTimestamp) return "the group is being deleted";
  if (group.spec.paused) return "it is paused";
  const found = failing(group, CONDITIONS.found);
  if (found && found.reason !== RETRYING) return found.message;
  const sized = failing(group, CONDITIONS.sized);
  return sized && BLOCKING.test(sized.reason) ? sized.message : undefined;
}

const isBeingReclaimed = ({ node }: Machine): boolean =>
  drainNotices(node).some(({ reason }) => reason === "SpotInterruption" || reason === "Preemption");

/** Of a staying machine: its removal was cancelled, and its marks are about to go. */
const isReopening = ({ phase, node }: Machine): boolean =>
  phase === "Draining" && drainNotices(node).every(({ reason }) => reason === "ScaleDown");

function upcomingOf(ledger: Ledger, machines: readonly Machine[], launching: boolean): PlanGroup["upcoming"] {
  // A machine that the cloud is taking back will be replaced, by us or by the cloud.
  const staying = machines.filter((machine) => isStaying(machine) && !isBeingReclaimed(machine));
  const booting = staying
    .filter((machine) => isArriving(machine) || isReopening(machine))
    .map(({ id, zone, instanceType, node }) => ({ id, zone, instanceType, nodeName: node?.metadata.name }));
  const replaced = beingReplaced(machines);
  const placements = awaitedPlacements(ledger, machines);
  const asked = Array.from({ length: launching ? ledger.target - staying.length : 0 }, (_, index) => ({
    id: `requested-${index + 1}`,
    zone: placements[index],
    instanceType: replaced[index]?.instanceType,
  }));
  return [...booting, ...asked];
}

function whyNotPlanned({ spec }: NodeGroup): string | undefined {
  if (!spec.autoscaling) return "the group has a fixed size";
  return spec.autoscaling.engine === "Builtin" ? undefined : "cluster-autoscaler sizes it";
}

function whyNoGrowth(group: NodeGroup, machines: Machine[], broken: string | undefined): string | undefined {
  const wanted = Math.max(group.status?.ledger?.target ?? 0, group.spec.replicas ?? 0);
  // Pods wait for the machines that such a group lacks, whoever sets its size.
  if (broken && machines.filter(isStaying).length < wanted) return broken;
  return whyNotPlanned(group) ?? broken ?? (isParking(machines) ? "it is parking a machine" : undefined);
}

function whyNotNow(
  { target, removals, launched }: Ledger,
  staying: Machine[],
  budget: DisruptionBudget,
): string | undefined {
  // A replacement is empty at first, and would look unneeded.
  if (removals.some(({ launchFirst }) => launchFirst)) return "the group is replacing a node";
  if (launched) return "the group has launched machines to replace dearer nodes";
  return (
    budget.closureFor({ busy: false })?.why ??
    (staying.length === target ? undefined : "it has not yet reached its target size")
  );
}

function templatePricesOf({ prices, templates = [] }: NodeGroupStatus): Map<string, number> {
  if (!templates[0]?.placement) return new Map(Object.entries(prices?.launch ?? {}));
  return new Map(
    templates.flatMap(({ placement = "" }) => {
      const price = priceOf(prices, parsePlacement(placement));
      return price ? [[placement, price]] : [];
    }),
  );
}

function unreservedOf({ templates = [], samples = [] }: NodeGroupStatus): Set<string> {
  const isGuess = ({ placement, labels, allocatable }: NodeTemplate): boolean =>
    /^\d+$/.test(allocatable.cpu ?? "") &&
    !samples.some(({ instanceType }) => !placement || instanceType === labels[INSTANCE_TYPE]);
  return new Set(templates.filter(isGuess).map(placementOf));
}

function planGroupOf(group: NodeGroup, ledger: Ledger, machines: Machine[], view: Context): PlanGroup {
  const { spec, status = {} } = group;
  const held = activeBackoff(ledger, view.now);
  const broken = outOfOrder(group) ?? (held && describeBackoff(held)) ?? status.limits?.cannotGrow;
  const staying = machines.filter(isStaying);
  const isBusy = (id: string): boolean =>
    view.cache.podsOn(machines.find((one) => one.id === id)?.node?.metadata.name ?? "").some(isWorkload);
  const { minSize, spareNodes } = scheduledAt(spec, view.now);
  const budget = budgetOf(group, ledger, view.now, { isBusy });
  const templatePrices = templatePricesOf(status);
  return {
    name: group.metadata.name,
    size: ledger.target,
    minSize: status.minSize ?? ledger.target,
    maxSize: status.maxSize ?? ledger.target,
    priority: spec.autoscaling?.priority ?? 0,
    warm: Math.max(
      0,
      machines.filter(({ phase }) => phase === "Warm").length - (ledger.target - staying.length),
    ),
    spareNodes: spareNodes.value,
    raisedBy: {
      minSize: minSize.value === status.minSize ? minSize.raisedBy : undefined,
      spareNodes: spareNodes.raisedBy,
    },
    // Of a zone's types, the first is launched where no pod decides: for the minimum, or as a spare.
    templates: cheapestFirst(status.templates ?? [], ({ placement = "" }) => templatePrices.get(placement)),
    templatePrices,
    unreserved: unreservedOf(status),
    nodePrices: new Map(
      machines.flatMap((machine) => {
        const price = priceOf(status.prices, machine);
        return price && machine.node ? [[machine.node.metadata.name, price]] : [];
      }),
    ),
    consolidates: spec.autoscaling?.consolidation === "Replace" && !whyNotPlanned(group),
    hasSpot: machines.some(({ lifecycle }) => lifecycle === "spot"),
    choosesZone: status.limits?.choosesZone === true,
    rebalancesZones: status.limits?.rebalancesZones,
    nodes: staying.flatMap((one) => (one.phase === "Ready" && one.node ? one.node.metadata.name : [])),
    upcoming: upcomingOf(ledger, machines, !broken),
    cannotGrow: whyNoGrowth(group, machines, broken),
    cannotShrink:
      whyNotPlanned(group) ??
      outOfOrder(group) ??
      failing(group, CONDITIONS.stable)?.message ??
      status.limits?.cannotShrink ??
      whyNotNow(ledger, staying, budget),
    lastFailedAt: view.fallingOver ? ledger.backoff?.at : undefined,
    scaleDownAfterMs: parseDuration(spec.autoscaling?.scaleDownAfter ?? "") ?? Number.POSITIVE_INFINITY,
    scaleDownUtilizationPercent: spec.autoscaling?.scaleDownUtilizationPercent ?? 0,
    drainSlots: budget.drains,
    whyNoDrains: budget.closure?.why,
  };
}

interface Context {
  cache: ClusterCache;
  now: number;
  /** Some group is backing off. Otherwise past failures count for nothing, and priority decides again. */
  fallingOver: boolean;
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
