import { LEDGER_VERSION, type Ledger } from "../../api/ledger.ts";
import { isWindingDown, type Join, type NodeGroup } from "../../api/node-group.ts";
import { describeBackoff, launchesHeld } from "../../capacity/backoff.ts";
import type { Brake } from "../../capacity/brake.ts";
import { type Decision, decide } from "../../capacity/decide.ts";
import { wantedSize } from "../../capacity/ledger.ts";
import { isMember, isStaying } from "../../inventory/inventory.ts";
import { type Finding, fine, problem } from "./conditions.ts";
import type { Drains } from "./drains.ts";
import type { GroupDriver } from "./driver.ts";
import type { Pass } from "./pass.ts";

/** A group is taken over at the size that it has. */
function openLedger({ cloud }: Pass): Ledger {
  const target = cloud.size?.desired ?? cloud.machines.filter(isMember).length;
  return { version: LEDGER_VERSION, target, removals: [] };
}

/** The next ledger. Undefined where the reading of the cloud is stale. */
export async function decideSize(
  pass: Pass,
  driver: GroupDriver,
  { joins, brake }: { joins: Join[]; brake?: Brake },
): Promise<Decision | undefined> {
  const { group, cloud, term, timings } = pass;
  await term.cache.currentWorkloads();
  const accounting = await driver.account(pass, (!term.dryRun && pass.status.ledger) || openLedger(pass));
  if (!accounting) return undefined;
  if (brake?.kind === "vanished") return { ledger: accounting.ledger, news: [] };
  const decision = decide(accounting.ledger, {
    group,
    cloud,
    machines: pass.machines,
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
export async function followLedger(pass: Pass, driver: GroupDriver, drains: Drains): Promise<void> {
  const { group, term, cloud, ledger } = pass;
  if (term.dryRun) {
    const size = cloud.size?.desired ?? cloud.machines.filter(isMember).length;
    if (wantedSize(ledger) > size) pass.tell("DryRun", `would grow from ${size} to ${wantedSize(ledger)}.`);
    return;
  }
  drains.start(pass);
  if (!group.spec.paused) await driver.resize(pass);
}

const pausedFinding = (group: NodeGroup): Finding =>
  isWindingDown(group)
    ? problem("Paused", "The deletion waits, and the VMs stay, until spec.paused is unset.")
    : fine("Paused", "No machine is launched or removed until spec.paused is unset.");

export function sizeFinding(
  { group, cloud, ledger, machines, term }: Pass,
  stuck: string | undefined,
): Finding {
  const { replicas, autoscaling } = group.spec;
  const { min = 0, max = Number.POSITIVE_INFINITY } = cloud.size ?? {};
  const [least = 0, most = 0] = autoscaling
    ? [autoscaling.minSize, autoscaling.maxSize]
    : [replicas, replicas];
  if (least > max || most < min) {
    const asked = autoscaling
      ? `spec.autoscaling asks for ${least} to ${most}`
      : `spec.replicas is ${replicas}`;
    const message = `${asked}, but the cloud group allows ${min} to ${max} machines. Change one of them.`;
    return problem("OutsideCloudBounds", message);
  }
  if (group.spec.paused) return pausedFinding(group);
  if (stuck) return problem("CannotShrink", `The group is above its target of ${ledger.target}: ${stuck}.`);
  if (cloud.cannotGrow && machines.filter(isStaying).length < ledger.target) {
    return problem("CannotGrow", `The group is below its target of ${ledger.target}: ${cloud.cannotGrow}.`);
  }
  if (term.dryRun) return fine("DryRun", "A dry run changes no size.");
  return fine("Sized", "The cloud group follows the target size.");
}

export function launchFinding(pass: Pass): Finding {
  const { now } = pass;
  const held = launchesHeld(pass.ledger, now);
  if (held && held.until > now) pass.againIn(held.until - now);
  return held ? problem(held.reason, describeBackoff(held)) : fine("CanLaunch", "No back-off is in force.");
}
