// One NodeGroup as the planner sees it: its bounds, templates and prices, and why it cannot grow or shrink.

import { CONDITIONS, failing, RETRYING } from "../api/conditions.ts";
import type { Ledger } from "../api/ledger.ts";
import { isArriving, type NodeGroup, type NodeGroupStatus, type NodeTemplate } from "../api/node-group.ts";
import { parsePlacement, placementOf } from "../api/placement.ts";
import { isWorkload } from "../api/pods.ts";
import { cheapestFirst, priceOf } from "../api/prices.ts";
import { INSTANCE_TYPE } from "../api/well-known-labels.ts";
import type { DisruptionBudget } from "../disruption/budget.ts";
import { budgetOf } from "../disruption/decide.ts";
import { drainNotices, isStaying, type Machine } from "../inventory/inventory.ts";
import { beingReplaced } from "../inventory/replaced.ts";
import { activeBackoff, describeBackoff } from "../ledger/launch-backoff.ts";
import { awaitedPlacements, isParking } from "../ledger/ledger.ts";
import { scheduledAt } from "../ledger/schedules.ts";
import type { PlanGroup } from "../planner/types.ts";
import { parseDuration } from "../runtime/time.ts";
import type { ClusterCache } from "./cluster-cache.ts";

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

function estimatedOf({ templates = [], samples = [] }: NodeGroupStatus): Set<string> {
  const isGuess = ({ placement, labels }: NodeTemplate): boolean =>
    !samples.some(({ instanceType }) => !placement || instanceType === labels[INSTANCE_TYPE]);
  return new Set(templates.filter(isGuess).map(placementOf));
}

interface Context {
  cache: ClusterCache;
  now: number;
  /** Some group is backing off. Otherwise past failures count for nothing, and priority decides again. */
  fallingOver: boolean;
}

export function planGroupOf(
  group: NodeGroup,
  ledger: Ledger,
  machines: Machine[],
  context: Context,
): PlanGroup {
  const { spec, status = {} } = group;
  const backoff = activeBackoff(ledger, context.now);
  const broken = outOfOrder(group) ?? (backoff && describeBackoff(backoff)) ?? status.limits?.cannotGrow;
  const staying = machines.filter(isStaying);
  const isBusy = (id: string): boolean =>
    context.cache.podsOn(machines.find((one) => one.id === id)?.node?.metadata.name ?? "").some(isWorkload);
  const { minSize, spareNodes } = scheduledAt(spec, context.now);
  const budget = budgetOf(group, ledger, context.now, { isBusy });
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
    estimated: estimatedOf(status),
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
    lastFailedAt: context.fallingOver ? ledger.backoff?.at : undefined,
    scaleDownAfterMs: parseDuration(spec.autoscaling?.scaleDownAfter ?? "") ?? Number.POSITIVE_INFINITY,
    scaleDownUtilizationPercent: spec.autoscaling?.scaleDownUtilizationPercent ?? 0,
    drainSlots: budget.drains,
    whyNoDrains: budget.closure?.why,
  };
}
