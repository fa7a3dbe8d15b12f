import {
  countedIn,
  isParking,
  parkable,
  raise,
  terminate,
  withoutEmptyPlaces,
} from "./moves.ts";
import { hasUnequalWeights, unitsOf } from "../../../ledger/units.ts";
import { type AwsGroup, type GroupReader, isSuspended } from "../client/group.ts";
import { inService, setProtection } from "../client/protection.ts";
import { poolOf } from "../client/warm-pool.ts";
import type { Machine } from "../../../inventory/inventory.ts";
import { SECOND } from "../../../runtime/time.ts";
import { parksMachines } from "./protection.ts";
import { type AwsPass, makeMove, stateOf } from "./size-calls.ts";

const isLaunching = ({ machines }: AwsGroup): boolean => machines.some(({ state }) => state === "starting");

/**
 * Lowers the size so that AWS can take `victims` and no other machine: all others are protected, none is
 * pending, and a new reading confirms both. False if that cannot be shown yet.
 */
async function lowerSafely(
  pass: AwsPass,
  reader: GroupReader,
  to: number,
  victims: string[],
): Promise<boolean> {
  const { term, cloud, ledger } = pass;
  const remaining = countedIn(pass.machines).filter(({ id }) => !victims.includes(id));
  if (isLaunching(cloud) || unitsOf(remaining) > to) return false;
  const others = inService(cloud.asg).filter((id) => !victims.includes(id));
  if (others.length !== remaining.length) return false;
  if (victims.length > 0 && others.length !== to) return false;
  await setProtection(term.aws, cloud.name, others, true);
  await setProtection(term.aws, cloud.name, victims, false);

  const fresh = await reader.read(pass.group);
  const from = fresh.size.desired;
  const exposed = inService(fresh.asg, false).sort().join();
  const unchanged = from === ledger.aws?.desired && inService(fresh.asg, true).length === others.length;
  if (!unchanged || exposed !== victims.toSorted().join() || isLaunching(fresh) || fresh.cannotShrink)
    return false;
  await makeMove(pass, { from, to, ids: victims, byId: false });
  return true;
}

async function park(pass: AwsPass, reader: GroupReader, machines: Machine[]): Promise<void> {
  const ids = machines.map(({ id }) => id);
  const to = (pass.ledger.aws?.desired ?? 0) - ids.length;
  if (!(await lowerSafely(pass, reader, to, ids))) return pass.againIn(SECOND);
  pass.tell("Parking", `Returning ${ids.join(", ")} to the warm pool. The desired capacity is now ${to}.`);
}

async function removeDrained(pass: AwsPass, reader: GroupReader): Promise<void> {
  const { cloud } = pass;
  const drained = await pass.clearToGo();
  const { minSize = 0, maxPreparedCapacity: prepared = cloud.size.max } = poolOf(cloud) ?? {};
  const canPark = (): Machine[] =>
    parksMachines(pass) ? parkable(stateOf(pass), drained, { minSize, prepared }) : [];
  // A parking holds up every other call, so those that are terminated go first.
  const keeping = canPark();
  const going = drained.filter((one) => !keeping.includes(one) && terminate(stateOf(pass), one));
  for (const machine of going) {
    const move = terminate(stateOf(pass), machine);
    if (!move) continue;
    await makeMove(pass, move);
    pass.tell("Terminated", `Terminated ${machine.id}. The desired capacity is now ${move.to}.`);
  }
  if (going.length > 0) pass.againIn(0);
  else if (keeping.length > 0 && pass.status.held?.protection) await park(pass, reader, keeping);
}

/** A machine may launch into an empty place just as we give the place up, and AWS would then pick a victim. */
async function closeEmptyPlaces(pass: AwsPass, reader: GroupReader): Promise<void> {
  const to = withoutEmptyPlaces(stateOf(pass));
  const { since } = pass.status.held?.protection ?? {};
  if (to === undefined || since === undefined || pass.cloud.cannotShrink) return;
  // By then each machine is either in our reading or was protected from its launch, and after a failed
  // launch AWS has had time to try its other zones.
  const wait = Math.max(since, pass.ledger.backoff?.at ?? 0) + pass.timings.settleMs - pass.readAt;
  if (wait > 0) return pass.againIn(wait);
  if (await lowerSafely(pass, reader, to, [])) pass.tell("Resized", `Lowered the desired capacity to ${to}.`);
}

export async function resize(pass: AwsPass, reader: GroupReader): Promise<void> {
  const { cloud, status } = pass;
  if (cloud.deleting) return;
  const up = raise(stateOf(pass));
  // A large machine may overshoot the size, and AWS would then trim a small one that is not protected.
  if (up && hasUnequalWeights(cloud.size) && !status.held?.protection && !cloud.rollout)
    return pass.againIn(SECOND / 2);
  if (up) {
    await makeMove(pass, up);
    pass.tell("Resized", `Raised the desired capacity from ${up.from} to ${up.to}.`);
    return;
  }
  if (pass.ledger.aws?.call || isParking(pass.machines) || isSuspended(pass.cloud.asg, "Terminate")) return;
  await closeEmptyPlaces(pass, reader);
  if (pass.ledger.aws?.desired === pass.cloud.size.desired) await removeDrained(pass, reader);
}
