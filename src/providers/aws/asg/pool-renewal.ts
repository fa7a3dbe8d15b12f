// AWS never updates the members of a warm pool, and draws on them before it launches anything new.

import { CONDITIONS, failing } from "../../../api/conditions.ts";
import { confirmSafeToStop } from "../../../cluster/stop-check.ts";
import { poolMembersAtOnce } from "../../../disruption/budget.ts";
import { needsCanary } from "../../../disruption/roll.ts";
import { isMember, isPooled, type Machine } from "../../../inventory/inventory.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { SubReconciler } from "../../provider.ts";
import { terminateInstances } from "../client/capacity.ts";
import type { AwsGroup } from "../client/group.ts";
import { powerOf } from "../client/power.ts";
import { poolOf } from "../client/warm-pool.ts";
import type { AwsContext, AwsPlan, AwsState } from "../context.ts";

export const isWarming = ({ state }: Machine): boolean => state === "warming";

/** Terminates some of the members that are due, which AWS then replaces. */
export async function replaceMembers(
  context: AwsContext,
  { group, machines, cloud, status }: AwsState,
  isDue: (member: Machine) => boolean,
): Promise<AwsPlan> {
  const pool = machines.filter(isPooled);
  // A member that is being drawn into service must not be hit, so the group has to be at rest.
  const resting = machines.filter(isMember).length >= cloud.size.desired && !status.ledger?.aws?.former;
  if (!resting || cloud.rollout) return {};
  const isKept = (one: Machine): boolean =>
    isWarming(one) || Boolean(one.outdated && group.spec.disruption?.paused);
  const due = pool.filter((one) => !isKept(one) && isDue(one)).slice(0, poolMembersAtOnce(pool));
  if (due.length === 0) return {};
  const clear = await Promise.all(due.map((machine) => confirmSafeToStop(context, machine)));
  const power = await powerOf(context.aws, due);
  const ids = due
    .filter(
      ({ id, cloudState }, index) =>
        clear[index] && power.get(id) === (cloudState === "Warmed:Running" ? "on" : "stopped"),
    )
    .map(({ id }) => id);
  if (ids.length === 0) return {};
  await terminateInstances(context.aws, ids);
  const message = `Replacing ${ids.join(", ")} in the warm pool: its launch template or its state has changed.`;
  return {
    events: [{ reason: "WarmPoolRenewed", message }],
    requeueAfterMs: context.dryRun ? undefined : SECOND,
  };
}

export const renewsPool = ({ group, cloud }: AwsState): boolean =>
  group.spec.renewal?.outdated === true && !cloud.versionOwner;

/** Members of a version that works are not given up for one that no canary can try yet, as outside a window. */
function awaitsCanary({ group, cloud, status: { ledger, due = [] } }: AwsState): boolean {
  if (!ledger || due.length === 0 || !needsCanary({ group, cloud, ledger })) return false;
  // The list is the newer of the two, but it may be cut short.
  return (
    !due.some(({ state }) => state === "Renewing") &&
    failing(group, CONDITIONS.upToDate)?.reason !== "Renewing"
  );
}

/** Replaces outdated members ahead of a roll, whoever made the pool, so that the canary is really new. */
export function poolRenewalReconciler(context: AwsContext): SubReconciler<AwsGroup> {
  /** By group, since when outdated members have waited for others to warm. */
  const waitingSince = new Map<string, number>();
  return {
    condition: CONDITIONS.warmPool,
    plan(state) {
      const { group, cloud, machines, status, timings, now } = state;
      const pool = machines.filter(isPooled);
      const since = waitingSince.get(cloud.name) ?? now;
      waitingSince.delete(cloud.name);
      if (!renewsPool(state) || group.spec.paused || !poolOf(cloud) || !pool.some(({ outdated }) => outdated))
        return {};
      // AWS would put nothing in their place, or only machines of a template that has failed.
      if (cloud.cannotGrow || cloud.cannotShrink || status.ledger?.renewal?.halted) return {};
      if (awaitsCanary(state)) return {};
      // New members that never finish warming must not hold the roll for ever.
      if (pool.some(isWarming) && now - since < timings.joinMs) {
        waitingSince.set(cloud.name, since);
        return {};
      }
      return { calls: [(current) => replaceMembers(context, current, ({ outdated = false }) => outdated)] };
    },
  };
}
