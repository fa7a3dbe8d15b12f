import type { Event } from "../../../api/node-group.ts";
import { confirmDrained } from "../../../cluster/stop-check.ts";
import { isParking } from "../../../ledger/ledger.ts";
import { hasUnequalWeights, unitsOf } from "../../../ledger/units.ts";
import { SECOND } from "../../../runtime/time.ts";
import { ledgerOf } from "../../provider.ts";
import { type AwsGroup, type GroupReader, isSuspended } from "../client/group.ts";
import { inService, setProtection } from "../client/protection.ts";
import { poolOf } from "../client/warm-pool.ts";
import type { AwsCall, AwsContext, AwsPlan, AwsState } from "../context.ts";
import { parksMachines } from "./protection.ts";
import { planSizeChange, sizingOf } from "./size-calls.ts";
import { countedIn, parkable, raise, terminate, withoutUnfilledCapacity } from "./size-changes.ts";

type Context = AwsContext & { reader: GroupReader };

const isLaunching = ({ machines }: AwsGroup): boolean => machines.some(({ state }) => state === "starting");

/**
 * Lowers the size so that AWS can take `victims` and no other machine: all others are protected, none is
 * pending, and a new reading confirms both. Undefined if that cannot be shown yet.
 */
async function lowerSafely(
  context: Context,
  state: AwsState,
  { to, victims, event }: { to: number; victims: string[]; event: Event },
): Promise<AwsPlan | undefined> {
  const { aws, reader } = context;
  const { cloud, machines, group } = state;
  const remaining = countedIn(machines).filter(({ id }) => !victims.includes(id));
  if (isLaunching(cloud) || unitsOf(remaining) > to) return undefined;
  const others = inService(cloud.asg).filter((id) => !victims.includes(id));
  if (others.length !== remaining.length) return undefined;
  if (victims.length > 0 && others.length !== to) return undefined;
  await setProtection(aws, cloud.name, others, true);
  await setProtection(aws, cloud.name, victims, false);

  const fresh = await reader.read(group);
  const from = fresh.size.desired;
  const exposed = inService(fresh.asg, false).sort().join();
  const unchanged =
    from === ledgerOf(state).aws?.desired && inService(fresh.asg, true).length === others.length;
  if (!unchanged || exposed !== victims.toSorted().join() || isLaunching(fresh) || fresh.cannotShrink)
    return undefined;
  return {
    calls: [
      async (current) => planSizeChange(context, current, { from, to, ids: victims, byId: false }, event),
    ],
  };
}

async function park(context: Context, state: AwsState, victims: string[]): Promise<AwsPlan> {
  const to = (ledgerOf(state).aws?.desired ?? 0) - victims.length;
  const message = `Returning ${victims.join(", ")} to the warm pool. The desired capacity is now ${to}.`;
  const event = { reason: "Parking", message };
  return (await lowerSafely(context, state, { to, victims, event })) ?? { requeueAfterMs: SECOND };
}

async function removeDrained(context: Context, state: AwsState): Promise<AwsPlan> {
  const { cloud, machines, status } = state;
  const drained = await confirmDrained(context, machines);
  const sizing = sizingOf(state);
  const { minSize = 0, maxPreparedCapacity: prepared = cloud.size.max } = poolOf(cloud) ?? {};
  const keeping = parksMachines(state) ? parkable(sizing, drained, { minSize, prepared }) : [];
  const terminations = drained
    .filter((machine) => !keeping.includes(machine) && terminate(sizing, machine))
    .map(
      (machine): AwsCall =>
        async (current) => {
          const change = terminate(sizingOf(current), machine);
          const message = `Terminated ${machine.id}. The desired capacity is now ${change?.to}.`;
          return change && planSizeChange(context, current, change, { reason: "Terminated", message });
        },
    );
  // Parking blocks every other call, so terminations go first.
  if (terminations.length > 0) return { calls: [...terminations, async () => ({ requeueAfterMs: 0 })] };
  if (keeping.length === 0 || !status.held?.protection) return {};
  return park(
    context,
    state,
    keeping.map(({ id }) => id),
  );
}

/** A machine may launch just as we give up the unfilled capacity, and AWS would then pick a victim. */
async function dropUnfilledCapacity(context: Context, state: AwsState): Promise<AwsPlan | undefined> {
  const { status, cloud, timings, readAt } = state;
  const to = withoutUnfilledCapacity(sizingOf(state));
  const { since } = status.held?.protection ?? {};
  if (to === undefined || since === undefined || cloud.cannotShrink) return undefined;
  // By then each machine is either in our reading or was protected from its launch, and after a failed
  // launch AWS has had time to try its other zones.
  const wait = Math.max(since, ledgerOf(state).backoff?.at ?? 0) + timings.settleMs - readAt;
  if (wait > 0) return { requeueAfterMs: wait };
  const event = { reason: "Resized", message: `Lowered the desired capacity to ${to}.` };
  return lowerSafely(context, state, { to, victims: [], event });
}

export function resize(context: Context, state: AwsState): AwsPlan {
  const { cloud, status, machines } = state;
  if (cloud.deleting) return {};
  const up = raise(sizingOf(state));
  // A large machine may overshoot the size, and AWS would then trim a small one that is not protected.
  if (up && hasUnequalWeights(cloud.size) && !status.held?.protection && !cloud.rollout)
    return { requeueAfterMs: SECOND / 2 };
  if (up) {
    const message = `Raised the desired capacity from ${up.from} to ${up.to}.`;
    return planSizeChange(context, state, up, { reason: "Resized", message });
  }
  if (ledgerOf(state).aws?.call || isParking(machines) || isSuspended(cloud.asg, "Terminate")) return {};
  return {
    calls: [
      (current) => dropUnfilledCapacity(context, current),
      async (current) =>
        ledgerOf(current).aws?.desired === cloud.size.desired ? removeDrained(context, current) : {},
    ],
  };
}
