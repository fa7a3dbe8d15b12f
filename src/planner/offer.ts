import { zoneOf } from "../api/well-known-labels.ts";
import { type Bin, isIdle } from "./bin.ts";
import type { Fleet } from "./fleet.ts";
import { fits, type Need, suits, whyNot } from "./need.ts";
import type { Run } from "./queue.ts";
import { shortOf } from "./resources.ts";
import { mismatch, unusedSince } from "./template-mismatch.ts";

/** How a group can make room for a pod. */
export interface Offer {
  fleet: Fleet;
  /** The machines to ask for. The last is the one that the pod fits. */
  zones: string[];
  trial: Bin;
}

/** Why it cannot. Made on demand: most refusals are never shown. */
type Refusal = () => string;

/** The cloud fills the emptiest zone first, so a new machine in a much fuller one means that it could not. */
function wasPassedOver(fleet: Fleet, run: Run, zone: string): boolean {
  const isAhead = (other: string): boolean =>
    (fleet.zones.get(other) ?? 0) >= (fleet.zones.get(zone) ?? 0) + 2;
  if (![...fleet.zones.keys()].some(isAhead)) return false;
  const launched = fleet.machines
    .filter(({ id, bin }) => id !== undefined && isIdle(bin))
    .map(({ bin }) => bin);
  return [...launched, ...unusedSince(fleet, run)].some((bin) => isAhead(zoneOf(bin.labels)));
}

/** Follows the cloud's choice of zones until one suits, adding at most one machine for each zone. */
function offerByZone(fleet: Fleet, run: Run, usable: Map<string, Bin>): Offer | Refusal {
  const wanted = (): string => `needs zone ${[...usable.keys()].join(" or ")}`;
  const counts = new Map(fleet.zones);
  const zones: string[] = [];
  while (zones.length < fleet.trials.size) {
    const zone = fleet.emptiestZone(counts);
    zones.push(zone);
    counts.set(zone, (counts.get(zone) ?? 0) + 1);
    const trial = usable.get(zone);
    if (!trial) continue;
    if (zones.length > fleet.allowance) {
      return () =>
        `${wanted()}, and the group would reach its maximum of ${fleet.group.maxSize} before the cloud launched there`;
    }
    if (usable.size < fleet.trials.size && wasPassedOver(fleet, run, zone)) {
      return () => `${wanted()}, but the cloud has been launching the group's machines in other zones`;
    }
    return { fleet, zones, trial };
  }
  return () =>
    `${wanted()}, but the cloud would fill the group's emptier zones first; use a group for that zone alone`;
}

/** Where zones differ, the one that gets furthest says the most. */
function whyNoZone(need: Need, { group, trials }: Fleet): string {
  const suited = [...trials.values()].find((bin) => suits(need, bin));
  const closest = suited ?? [...trials.values()][0];
  const why = closest && whyNot(need, closest, "a new node");
  if (!why) return "nothing is known of the group's machines yet; give it a minSize of 1";
  const note = suited && shortOf(need.requests, suited.free) && group.templates[0]?.sizeNote;
  return note ? `${why}; ${note}` : why;
}

export const offersFor = (fleets: readonly Fleet[], run: Run): Offer[] =>
  fleets.map((fleet) => offerOf(fleet, run)).filter((each) => typeof each !== "function");

export function offerOf(fleet: Fleet, run: Run): Offer | Refusal {
  const { group, trials } = fleet;
  const { cannotGrow } = group;
  const usable = new Map([...trials].filter(([, trial]) => fits(run.need, trial)));
  if (trials.size === 0 && cannotGrow) return () => cannotGrow;
  if (usable.size === 0) return () => whyNoZone(run.need, fleet);
  if (fleet.allowance === 0)
    return () => cannotGrow ?? `the group is at its maximum size of ${group.maxSize}`;
  const proof = mismatch(fleet, run);
  if (proof) return () => proof.why;
  if (!group.choosesZone) return offerByZone(fleet, run, usable);
  const [zone, trial] = [...usable].reduce((a, b) =>
    (fleet.zones.get(b[0]) ?? 0) < (fleet.zones.get(a[0]) ?? 0) ? b : a,
  );
  return { fleet, zones: [zone], trial };
}
