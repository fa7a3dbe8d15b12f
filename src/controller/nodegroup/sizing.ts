import { LEDGER_VERSION, type Ledger } from "../../api/ledger.ts";
import { isWindingDown, type Join, type NodeGroup } from "../../api/node-group.ts";
import { isWorkload } from "../../api/pods.ts";
import { describeBackoff, launchesHeld } from "../../ledger/launch-backoff.ts";
import type { Brake } from "../../disruption/group-health.ts";
import { type Decision, decide, type Situation } from "../../disruption/decide.ts";
import { wantedSize } from "../../ledger/ledger.ts";
import { sparing, workloadCounter } from "../../ledger/removal-backoff.ts";
import { viewCluster } from "../../cluster/snapshot.ts";
import { nameOf } from "../../disruption/methods/surplus.ts";
import { sizeInMachines, unitsOf } from "../../ledger/units.ts";
import { isMember, isStaying } from "../../inventory/inventory.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import type { Snapshot } from "../../planner/types.ts";
import { type Condition, conditionTrue, conditionFalse } from "./conditions.ts";
import type { Drains } from "../nodes/drains.ts";
import type { Provider } from "../../providers/provider.ts";
import type { Pass } from "./pass.ts";

/** A group is taken over at the size that it has. */
function openLedger({ cloud }: Pass): Ledger {
  const target = sizeInMachines(cloud).desired;
  return { version: LEDGER_VERSION, target, removals: [] };
}

/** A drain is not started while it is backing off, or where it can be seen not to finish. */
function drainCheck({ term: { cache, records }, now }: Pass): Situation["whyNotDrain"] {
  let whySpared: ReturnType<typeof sparing> | undefined;
  let snapshot: Snapshot | undefined;
  return ({ id, node }, alongside) => {
    const pods = cache.podsOn(node?.metadata.name ?? "");
    const budgets = cache.workloads.budgets.list();
    whySpared ??= sparing(records.list(), now);
    const why = whySpared(id, () => pods) ?? whyDrainCannotFinish(pods, budgets, now);
    if (why || !alongside || budgets.length === 0 || !pods.some(isWorkload)) return why;
    snapshot ??= viewCluster(cache, records.list(), now).snapshot;
    const leaving = new Set([...snapshot.leaving, ...alongside.map(nameOf)]);
    return whyDrainCannotFinish(pods, budgets, now, { ...snapshot, groups: [], leaving });
  };
}

/** The next ledger. Undefined where the reading of the cloud is stale. */
export async function decideSize(
  pass: Pass,
  driver: Provider,
  { joins, brake }: { joins: Join[]; brake?: Brake },
): Promise<Decision | undefined> {
  const { group, cloud, term, timings } = pass;
  await term.cache.currentWorkloads();
  const accounting = await driver.account(pass, (!term.dryRun && pass.status.ledger) || openLedger(pass));
  if (!accounting) return undefined;
  if (brake?.kind === "vanished" || cloud.deleting) return { ledger: accounting.ledger, news: [] };
  const workloadsOn = workloadCounter(term.cache);
  const decision = decide(accounting.ledger, {
    group,
    cloud,
    machines: pass.machines,
    whyNotDrain: drainCheck(pass),
    workloadsOn: ({ node }) => node && workloadsOn(node.metadata.name),
    joinMs: timings.joinMs,
    podsOn: ({ node }) => (node ? term.cache.podsOn(node.metadata.name) : []),
    failure: accounting.failure,
    joined: joins.length > 0,
    brake,
    backoffMs: timings.backoffMs,
    now: pass.now,
  });
  // A dry run starts each time from the cloud as it is.
  return term.dryRun
    ? { ...decision, ledger: { ...accounting.ledger, target: decision.ledger.target } }
    : decision;
}

/** Acts on the saved ledger. */
export async function followLedger(pass: Pass, driver: Provider, drains: Drains): Promise<void> {
  const { group, term, cloud, ledger } = pass;
  if (term.dryRun) {
    const size = sizeInMachines(cloud).desired;
    if (wantedSize(ledger) > size) pass.tell("DryRun", `would grow from ${size} to ${wantedSize(ledger)}.`);
    return;
  }
  drains.start(pass);
  if (!group.spec.paused) await driver.resize(pass);
}

const pausedFinding = (group: NodeGroup): Condition =>
  isWindingDown(group)
    ? conditionFalse("Paused", "The deletion waits, and the VMs stay, until spec.paused is unset.")
    : conditionTrue("Paused", "No machine is launched or removed until spec.paused is unset.");

export function sizeFinding(
  { group, cloud, ledger, machines, term }: Pass,
  stuck: string | undefined,
): Condition {
  const { replicas, autoscaling } = group.spec;
  const { min, max } = sizeInMachines(cloud);
  const [least = 0, most = 0] = autoscaling
    ? [autoscaling.minSize, autoscaling.maxSize]
    : [replicas, replicas];
  if (cloud.deleting) return conditionFalse("CloudGroupDeleting", `${cloud.rollout}. Delete this NodeGroup too.`);
  if (least > max || most < min) {
    const asked = autoscaling
      ? `spec.autoscaling asks for ${least} to ${most}`
      : `spec.replicas is ${replicas}`;
    const units = cloud.size?.weights ? ` (${cloud.size.min} to ${cloud.size.max} capacity units)` : "";
    const message = `${asked}, but the cloud group allows ${min} to ${max} machines${units}. Change one of them.`;
    return conditionFalse("OutsideCloudBounds", message);
  }
  if (group.spec.paused) return pausedFinding(group);
  if (stuck) return conditionFalse("CannotShrink", `The group is above its target of ${ledger.target}: ${stuck}.`);
  if (cloud.cannotGrow && machines.filter(isStaying).length < ledger.target) {
    return conditionFalse("CannotGrow", `The group is below its target of ${ledger.target}: ${cloud.cannotGrow}.`);
  }
  if (cloud.rollout) return conditionTrue("RollingOut", `No machine is removed by choice while ${cloud.rollout}.`);
  if (term.dryRun) return conditionTrue("DryRun", "A dry run changes no size.");
  return conditionTrue("Sized", "The cloud group follows the target size.");
}

export function launchFinding(pass: Pass): Condition {
  const { now } = pass;
  const held = launchesHeld(pass.ledger, now);
  if (held && held.until > now) pass.againIn(held.until - now);
  if (!held) return conditionTrue("CanLaunch", "No back-off is in force.");
  const { size, rollout } = pass.cloud;
  const filled = pass.machines.filter((one) => isMember(one) && one.phase === "Ready");
  const cloudTries = size && (rollout || unitsOf(filled) < size.desired);
  const note = cloudTries
    ? ` AWS itself launches whenever it has less than its desired capacity of ${size.desired}.`
    : "";
  return conditionFalse(held.reason, describeBackoff(held) + note);
}
