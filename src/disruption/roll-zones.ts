// Which node a new machine replaces, where the cloud has picked its zone.
//
// AWS launches in its emptiest zone, and picks any of several. A roll therefore ends with even zones only if its
// last victims are in the fullest, so these keep one outdated node each until the end.

import type { Removal } from "../api/ledger.ts";
import type { Machine } from "../inventory/inventory.ts";
import { stayingUnder } from "../ledger/ledger.ts";
import { groupBy } from "../runtime/collections.ts";
import type { GroupView } from "./method.ts";
import { methodOf } from "./methods.ts";

/** The nodes that could go for this removal's replacement, the best for the zones first. Its `own` is among them. */
export function victimsFor(removal: Removal, own: Machine, start: GroupView): Machine[] {
  const { cloud, ledger, machines } = start;
  const landed = machines.find(({ id }) => id === removal.replacement);
  if (!landed || cloud.choosesZone || removal.earlier || ledger.renewal?.bad?.includes(own.id)) return [own];
  const view = { ...start, staying: stayingUnder(ledger, machines) };
  const zones = groupBy([own, ...view.staying], ({ zone }) => zone);
  const most = Math.max(...[...zones.values()].map(({ length }) => length));
  const rankOf = (zone: string): number => {
    const members = zones.get(zone) ?? [];
    const goesLast = members.length === most && members.filter(({ outdated }) => outdated).length === 1;
    const size = cloud.rebalancesZones && removal.revision && !goesLast ? members.length : 0;
    return 2 * size + Number(zone === landed.zone);
  };
  return [...zones.keys()]
    .filter((zone) => zone === own.zone || zone === landed.zone || rankOf(zone) > rankOf(own.zone))
    .sort((a, b) => rankOf(b) - rankOf(a))
    .flatMap((zone) => (zone === own.zone ? own : (methodOf(removal)?.alternativeIn?.(zone, view) ?? [])))
    .filter(({ outdated }) => Boolean(outdated) === Boolean(own.outdated));
}
