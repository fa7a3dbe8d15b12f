// AWS launches in its emptiest zone, and picks any of several. A roll therefore ends with even zones only if its
// last victims are in the fullest, so these keep one outdated node each until the end.

import type { Removal } from "../api/ledger.ts";
import { describeMachine, type Machine } from "../inventory/inventory.ts";
import { changeRemovals, stayingUnder } from "../ledger/ledger.ts";
import { groupBy } from "../runtime/collections.ts";
import { closureOf } from "./budget.ts";
import type { Progress } from "./executor.ts";
import { replacementOf } from "./launch-first.ts";
import type { GroupView } from "./method.ts";
import { methodOf } from "./methods.ts";

/** The node that should go ahead of this removal's own, if its pods have room. */
function betterVictim(removal: Removal, view: GroupView): Machine | undefined {
  const { machines, staying } = view;
  const victim = machines.find(({ id }) => id === removal.id);
  if (!victim) return undefined;
  const zones = groupBy([...staying, victim], ({ zone }) => zone);
  const fullestFirst = [...zones.values()].sort((a, b) => b.length - a.length);
  const goesLast = (zone: Machine[] = []): boolean =>
    zone.length === fullestFirst[0]?.length && zone.filter(({ outdated }) => outdated).length === 1;
  if (!goesLast(zones.get(victim.zone))) return undefined;
  const draining = machines.filter((one) => one.removal?.state === "Draining");
  return fullestFirst
    .flatMap((zone) => (goesLast(zone) ? [] : (methodOf(removal)?.alternativeIn?.(zone[0].zone, view) ?? [])))
    .find((other) => other.outdated && !view.whyNoRoom(other, draining));
}

/** Changes the victims of the replacements that are about to drain. */
export function evenOutRoll(start: GroupView): Progress {
  const { group, cloud, machines, now } = start;
  const progress: Progress = { ledger: start.ledger, events: [] };
  if (!cloud.rebalancesZones || closureOf(group, now)) return progress;
  for (const removal of start.ledger.removals) {
    if (!removal.revision || removal.state !== "Verifying" || removal.earlier) continue;
    const view = { ...start, ledger: progress.ledger, staying: stayingUnder(progress.ledger, machines) };
    const other = replacementOf(removal, view)?.phase === "Ready" && betterVictim(removal, view);
    if (!other) continue;
    const victim = { id: other.id, workloads: view.workloadsOn(other) };
    const message = `Replacing ${describeMachine(other)} ahead of ${removal.id}, so that the zones end even.`;
    progress.ledger = changeRemovals(progress.ledger, [removal.id], victim);
    progress.events.push({ reason: `Machine${removal.reason}`, message });
  }
  return progress;
}
