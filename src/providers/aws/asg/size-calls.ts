import type { Event } from "../../../api/node-group.ts";
import { inMachines } from "../../../ledger/units.ts";
import { changeLedger, ledgerOf } from "../../provider.ts";
import { setDesiredCapacity, terminateInGroup } from "../client/capacity.ts";
import { mayHaveActed } from "../client/errors.ts";
import type { AwsContext, AwsPlan, AwsState } from "../context.ts";
import { confirmCall, dropCall, openCall } from "./settle.ts";
import { countedIn, type SizeChange, type Sizing } from "./size-changes.ts";

export const sizingOf = (state: AwsState): Sizing => ({
  ...state,
  ledger: ledgerOf(state),
  size: state.cloud.size,
  rollingOut: state.cloud.rollout !== undefined,
});

/** Records a change of size in the ledger, sends it once, and records the answer. */
export function planSizeChange(
  { aws, clock }: AwsContext,
  state: AwsState,
  change: SizeChange,
  event: Event,
): AwsPlan {
  const { machines, now } = state;
  const { name, size } = state.cloud;
  const { settleMs } = state.timings;
  const { from, to, ids, byId } = change;
  const known = ledgerOf(state);
  const remaining = countedIn(machines).filter(({ id }) => !ids.includes(id));
  const places = size.weights && inMachines({ ...size, desired: to }, remaining).desired;
  const send = async (): Promise<AwsPlan> => {
    try {
      await (byId ? terminateInGroup(aws, ids[0], to < from) : setDesiredCapacity(aws, name, to));
    } catch (error) {
      // Unless its first attempt is refused, the call stays open and later readings settle it.
      if (mayHaveActed(error) || known.aws?.call) throw error;
      return { record: changeLedger((ledger) => dropCall(ledger, false)), error };
    }
    const record = changeLedger((ledger) => confirmCall(ledger, { now: clock.now(), settleMs }));
    return { record, events: [event] };
  };
  return {
    status: { ledger: openCall(known, { ...change, places, at: now }, { now, settleMs }) },
    calls: [send],
  };
}
