// Checks a reading of an Auto Scaling group against the calls that we have made. AWS has no compare-and-set,
// its reads can lag, and a reply can be lost, so the reading alone never says what happened.

import type { AwsLedger, Ledger, SizeCall } from "../../../api/ledger.ts";
import type { CloudMachine } from "../../../api/node-group.ts";
import type { CloudSize } from "../../../inventory/cloud-group.ts";
import { isMember } from "../../../inventory/inventory.ts";
import { changeRemovals, isUnsent, wantedSize } from "../../../ledger/ledger.ts";
import { inMachines } from "../../../ledger/units.ts";

export interface AwsReading {
  size: CloudSize;
  machines: readonly CloudMachine[];
  /** An instance refresh or an EKS update, which moves the desired capacity as a matter of course. */
  rollingOut: boolean;
}

export interface SettleTime {
  now: number;
  settleMs: number;
}

/** AWS takes up to 90 s to act on a lowered size. */
const PARKING_SETTLE_PERIODS = 9;

export const awsLedgerOf = ({ aws, target }: Ledger): AwsLedger => aws ?? { desired: target };

const withAws = (ledger: Ledger, fields: Partial<AwsLedger>): Ledger => ({
  ...ledger,
  aws: { ...awsLedgerOf(ledger), ...fields },
});

function remember(
  ledger: Ledger,
  past: { values?: number[]; ids?: string[] },
  { now, settleMs }: SettleTime,
): Ledger {
  const { values = [], ids = [] } = ledger.aws?.former ?? {};
  const former = {
    values: [...new Set([...values, ...(past.values ?? [])])],
    ids: [...new Set([...ids, ...(past.ids ?? [])])],
    until: now + settleMs,
  };
  return withAws(ledger, { former });
}

/** Records a call that is about to be sent. */
export function openCall(ledger: Ledger, call: SizeCall, clock: SettleTime): Ledger {
  const retry =
    ledger.removals.some(({ id, state }) => state === "Unconfirmed" && call.ids.includes(id)) || undefined;
  const sent = changeRemovals(ledger, call.ids, {
    state: call.byId ? "Terminating" : "Parking",
    sentAt: call.at,
  });
  // A raise that this one repeats may yet show.
  const earlier = ledger.aws?.call;
  return withAws(earlier ? remember(sent, { values: [earlier.to] }, clock) : sent, {
    call: { ...call, retry },
  });
}

export function confirmCall(ledger: Ledger, clock: SettleTime): Ledger {
  const { call, former } = ledger.aws ?? {};
  if (!call) return ledger;
  const settled = withAws(ledger, { call: undefined, desired: call.to, places: call.places });
  if (call.to === call.from) return settled;
  // A raise may bring a parked machine straight back.
  const cleared =
    call.to > call.from ? withAws(settled, { former: former && { ...former, ids: [] } }) : settled;
  return remember(cleared, { values: [call.from] }, clock);
}

/** The call did not take effect or, if `unconfirmed`, has not been seen to. */
export function dropCall(ledger: Ledger, unconfirmed: boolean): Ledger {
  const { ids = [], byId, retry } = ledger.aws?.call ?? {};
  const state = retry || (unconfirmed && byId) ? "Unconfirmed" : "Drained";
  return withAws(changeRemovals(ledger, ids, { state, sentAt: undefined }), { call: undefined });
}

/** Settles a call whose reply we never saw. It stays open while the reading could still be catching up. */
function settleCall(
  ledger: Ledger,
  desired: number,
  members: ReadonlySet<string>,
  clock: SettleTime,
): Ledger {
  const { call, former } = ledger.aws ?? {};
  if (!call) return ledger;
  // A reading from before an earlier call can show the same number, and proves nothing.
  const shown = desired === call.to && !former?.values.includes(desired);
  const left = call.byId && !call.ids.some((id) => members.has(id));
  if (call.to === call.from ? left : shown || (left && desired === call.to))
    return confirmCall(ledger, clock);
  if (clock.now < call.at + clock.settleMs) return ledger;
  return desired === call.to && call.to !== call.from ? confirmCall(ledger, clock) : dropCall(ledger, true);
}

/** Marks the machines that have left as `Gone`, and those that should have left by now as `Unconfirmed`. */
function followSent(ledger: Ledger, members: ReadonlySet<string>, clock: SettleTime): Ledger {
  let next = ledger;
  for (const { id, state, sentAt = 0 } of ledger.removals) {
    const parking = state === "Parking";
    if ((!parking && state !== "Terminating") || ledger.aws?.call?.ids.includes(id)) continue;
    if (!members.has(id))
      next = changeRemovals(remember(next, { ids: [id] }, clock), [id], { state: "Gone" });
    else if (clock.now > sentAt + clock.settleMs * (parking ? PARKING_SETTLE_PERIODS : 1)) {
      // The size has fallen for it already.
      next = changeRemovals(next, [id], { state: "Unconfirmed", surge: false });
    }
  }
  return next;
}

/** Someone else's change of size stands, unless our bounds forbid it. */
function recordExternalChange(ledger: Ledger, { size, rollingOut }: AwsReading, clock: SettleTime): Ledger {
  const { desired: from, outsideEdit } = awsLedgerOf(ledger);
  const { desired: to, min, max } = size;
  const followsBound = (from < min && to === min) || (from > max && to === max);
  return withAws(remember(ledger, { values: [from] }, clock), {
    desired: to,
    outsideEdit: rollingOut || followsBound ? outsideEdit : { from, to, at: clock.now },
  });
}

/** How many machines the desired capacity stands for, without those that AWS has been asked to remove. */
function placesIn({ removals }: Ledger, { size, machines }: Omit<AwsReading, "rollingOut">): number {
  const sent = new Set(removals.filter((one) => !isUnsent(one)).map(({ id }) => id));
  return inMachines(
    size,
    machines.filter(({ id }) => !sent.has(id)),
  ).desired;
}

/** The target follows that number. An edit changes it, and so does the weight of each machine that AWS picks. */
function followPlaces(ledger: Ledger, reading: AwsReading, clock: SettleTime): Ledger {
  const aws = awsLedgerOf(ledger);
  if (aws.call) return ledger;
  const edited = reading.size.desired !== aws.desired;
  const [from, to] = [aws.places ?? aws.desired, placesIn(ledger, reading)];
  const removed = new Set(ledger.removals.map(({ id }) => id));
  const staying = reading.machines.filter((one) => isMember(one) && !removed.has(one.id)).length;
  // Our bounds may have cut an earlier rise short, and its reversal must not cost a machine that has its place.
  const floor = Math.min(ledger.target, edited ? to - (wantedSize(ledger) - ledger.target) : staying);
  return {
    ...withAws(edited ? recordExternalChange(ledger, reading, clock) : ledger, {
      places: reading.size.weights && to,
    }),
    target: Math.max(0, floor, ledger.target + to - from),
    grewAt: to > from ? clock.now : ledger.grewAt,
  };
}

/** The ledger in the light of this reading. Undefined if the reading is older than what we know. */
export function accountFor(known: Ledger, reading: AwsReading, clock: SettleTime): Ledger | undefined {
  const { desired, weights } = reading.size;
  const members = new Set(reading.machines.filter(isMember).map(({ id }) => id));
  const opened = known.aws ?? { desired, places: weights && placesIn(known, reading) };
  const former = opened.former && clock.now < opened.former.until ? opened.former : undefined;
  const ledger = settleCall({ ...known, aws: { ...opened, former } }, desired, members, clock);

  const aws = awsLedgerOf(ledger);
  const expected = desired === aws.desired;
  if (aws.former?.ids.some((id) => members.has(id))) return undefined;
  if (!expected && (aws.call || aws.former?.values.includes(desired))) return undefined;
  return followSent(followPlaces(ledger, reading, clock), members, clock);
}
