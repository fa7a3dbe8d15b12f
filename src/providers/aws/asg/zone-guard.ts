// A replacement launches in the emptiest zone, which need not be the old machine's. AZRebalance would then even
// the zones out by terminating a node of its own choice, so we protect them all until the zones are even again.

import { isMember } from "../../../inventory/inventory.ts";
import type { AwsState } from "../context.ts";

function hasUnevenZones({ cloud, machines }: AwsState): boolean {
  const members = machines.filter(isMember);
  const sizes = cloud.zones.map((zone) => members.filter((one) => one.zone === zone).length);
  return Math.max(...sizes) - Math.min(...sizes) > 1;
}

export function guardsZones(state: AwsState): boolean {
  const { cloud } = state;
  const { ledger, due } = state.status;
  if (!ledger || !cloud.rebalancesZones || cloud.zones.length < 2) return false;
  if (ledger.removals.some(({ launchFirst }) => launchFirst)) return true;
  const goesOn = due?.some((one) => one.state === "Renewing") ?? false;
  return ledger.aws?.guardsZones === true && (goesOn || hasUnevenZones(state));
}
