// The decision on a group's size, and the conditions that follow from it.

import { CONDITIONS, type Condition, conditionFalse, conditionTrue } from "../../api/conditions.ts";
import { LEDGER_VERSION } from "../../api/ledger.ts";
import { isWindingDown, type NodeGroup } from "../../api/node-group.ts";
import { startupMsOf } from "../../cluster/pod-health.ts";
import { type Decision, decide, type Situation } from "../../disruption/decide.ts";
import { expired } from "../../disruption/methods/expired.ts";
import { surplus } from "../../disruption/methods/surplus.ts";
import { isMember, isStaying } from "../../inventory/inventory.ts";
import { activeBackoff, describeBackoff } from "../../ledger/launch-backoff.ts";
import { wantedSize } from "../../ledger/ledger.ts";
import { describeRemovalBackoff, inForce } from "../../ledger/removal-backoff.ts";
import { sizeInMachines, unitsOf } from "../../ledger/units.ts";
import type { LeaderContext } from "../../providers/context.ts";
import {
  ledgerOf,
  type Plan,
  type Provider,
  type ReconcileState,
  type SubReconciler,
} from "../../providers/provider.ts";
import type { Drains } from "../nodes/drains.ts";
import { dryRunRoll } from "./dry-run-roll.ts";
import { clusterFacts } from "./facts.ts";
import { renewalReconcilers } from "./renewal.ts";
import { reportSchedules } from "./schedules.ts";

type Context = Pick<LeaderContext, "cache" | "records" | "dryRun" | "kube" | "clock" | "signal">;
type Facts = Pick<Situation, "joined" | "newcomers" | "massFailure" | "drains">;

export async function decideSize(
  state: ReconcileState,
  context: Context,
  provider: Provider,
  facts: Facts,
): Promise<(Decision & Pick<Plan, "requeueAfterMs">) | "stale"> {
  const { cloud, status, timings } = state;
  const { cache, dryRun } = context;
  await cache.currentWorkloads();
  // A group is taken over at the size that it has, and a dry run starts from there each time.
  const opened = { version: LEDGER_VERSION, target: sizeInMachines(cloud).desired, removals: [] };
  const known = (!dryRun && status.ledger) || { ...opened, renewal: status.releasedRenewal };
  const settled = await provider.settle(state, known);
  if (settled === "stale") return settled;
  const { ledger, failure, requeueAfterMs } = settled;
  if (facts.massFailure?.kind === "vanished" || cloud.deleting)
    return { ledger, events: [], blocked: {}, due: [] };
  const startupMs = await startupMsOf(context, ledger.renewal?.suspect);
  const decision = decide(ledger, {
    ...state,
    ...timings,
    ...facts,
    ...clusterFacts(context, state),
    failure,
    startupMs,
  });
  if (!dryRun) return { ...decision, requeueAfterMs };
  return {
    ...decision,
    ...dryRunRoll(state.group, decision),
    requeueAfterMs,
    ledger: { ...ledger, target: decision.ledger.target },
  };
}

const paused = (group: NodeGroup): Condition =>
  isWindingDown(group)
    ? conditionFalse("Paused", "The deletion waits, and the VMs stay, until spec.paused is unset.")
    : conditionTrue("Paused", "No machine is launched or removed until spec.paused is unset.");

function outsideBounds({ group, cloud }: ReconcileState): Condition | undefined {
  const { replicas = 0, autoscaling } = group.spec;
  const { min, max } = sizeInMachines(cloud);
  const { minSize = replicas, maxSize = replicas } = autoscaling ?? {};
  if (minSize <= max && maxSize >= min) return undefined;
  const asked = autoscaling
    ? `spec.autoscaling asks for ${minSize} to ${maxSize}`
    : `spec.replicas is ${replicas}`;
  const units = cloud.size?.weights ? ` (${cloud.size.min} to ${cloud.size.max} capacity units)` : "";
  const message = `${asked}, but the cloud group allows ${min} to ${max} machines${units}. Change one of them.`;
  return conditionFalse("OutsideCloudBounds", message);
}

function sized(state: ReconcileState, blocked: string | undefined, dryRun: boolean): Condition {
  const { group, cloud, machines } = state;
  const { target } = ledgerOf(state);
  if (cloud.deleting)
    return conditionFalse("CloudGroupDeleting", `${cloud.rollout}. Delete this NodeGroup too.`);
  const outside = outsideBounds(state);
  if (outside) return outside;
  if (group.spec.paused) return paused(group);
  if (blocked)
    return conditionFalse("CannotShrink", `The group is above its target of ${target}: ${blocked}.`);
  if (cloud.cannotGrow && machines.filter(isStaying).length < target) {
    return conditionFalse("CannotGrow", `The group is below its target of ${target}: ${cloud.cannotGrow}.`);
  }
  if (cloud.rollout)
    return conditionTrue("RollingOut", `No machine is removed by choice while ${cloud.rollout}.`);
  if (dryRun) return conditionTrue("DryRun", "A dry run changes no size.");
  return conditionTrue("Sized", "The cloud group follows the target size.");
}

function canLaunch(state: ReconcileState): Plan {
  const { cloud, machines, now } = state;
  const held = activeBackoff(ledgerOf(state), now);
  if (!held) return { condition: conditionTrue("CanLaunch", "No back-off is in force.") };
  const { size, rollout } = cloud;
  const filled = unitsOf(machines.filter((one) => isMember(one) && one.phase === "Ready"));
  const cloudTries = size && (rollout || filled < size.desired);
  const note = cloudTries
    ? ` The cloud itself launches whenever the group has less than its desired capacity of ${size.desired}.`
    : "";
  return {
    condition: conditionFalse(held.reason, describeBackoff(held) + note),
    requeueAfterMs: held.until > now ? held.until - now : undefined,
  };
}

function canRemove(state: ReconcileState, overdue: string | undefined): Condition {
  const { spared, sparedWorkloads } = ledgerOf(state);
  const [first, ...others] = [...inForce(spared, state.now), ...inForce(sparedWorkloads, state.now)];
  if (first) {
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    return conditionFalse(
      "BackingOff",
      `Leaving ${first[0]}${more} alone: ${describeRemovalBackoff(first[1])}.`,
    );
  }
  return overdue
    ? conditionFalse("Overdue", `${overdue}.`)
    : conditionTrue("CanRemove", "No removal is backing off or overdue.");
}

function dryRunPlan(state: ReconcileState): Plan {
  const [from, to] = [sizeInMachines(state.cloud).desired, wantedSize(ledgerOf(state))];
  return { events: to > from ? [{ reason: "DryRun", message: `would grow from ${from} to ${to}.` }] : [] };
}

/** What acts on the saved decision, and reports it. */
export function sizeReconcilers(
  { blocked, due }: Decision,
  { massFailure, drains: recorded = [] }: Facts,
  { context, provider, drains }: { context: Context; provider: Provider; drains: Drains },
): SubReconciler[] {
  const { dryRun } = context;
  const resize = async (state: ReconcileState): Promise<Plan> => {
    if (massFailure?.kind === "vanished") return {};
    const condition = sized(state, blocked[surplus.reason], dryRun);
    if (dryRun) return { ...dryRunPlan(state), condition };
    const startDrains = async (current: ReconcileState): Promise<void> => drains.start(current, recorded);
    return {
      condition,
      calls: state.group.spec.paused ? [startDrains] : [startDrains, (current) => provider.resize(current)],
    };
  };
  return [
    { condition: CONDITIONS.sized, plan: resize },
    ...renewalReconcilers(due),
    reportSchedules,
    { condition: CONDITIONS.launches, plan: canLaunch },
    {
      condition: CONDITIONS.removals,
      plan: (state) => ({ condition: canRemove(state, blocked[expired.reason]) }),
    },
  ];
}
