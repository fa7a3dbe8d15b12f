import { parsePlacement } from "../api/placement.ts";
import { zoneOf } from "../api/well-known-labels.ts";
import { groupBy } from "../runtime/collections.ts";
import { type Bin, isIdle } from "./bin.ts";
import type { GroupInfo } from "./group-info.ts";
import { fits, type Need, suits, whyNot } from "./need.ts";
import type { Run } from "./queue.ts";
import { shortOf } from "./resources.ts";
import { mismatch, unusedSince } from "./template-mismatch.ts";

/** How a group can make room for a pod. */
export interface Offer {
  groupInfo: GroupInfo;
  /** The machines to ask for. The last is the one that the pod fits. */
  zones: string[];
  trial: Bin;
}

/** Why it cannot. Made on demand: most refusals are never shown. */
type Refusal = () => string;

/** The cloud fills the emptiest zone first, so a new machine in a much fuller one means that it could not. */
function wasPassedOver(groupInfo: GroupInfo, run: Run, zone: string): boolean {
  const isAhead = (other: string): boolean =>
    (groupInfo.zones.get(other) ?? 0) >= (groupInfo.zones.get(zone) ?? 0) + 2;
  if (![...groupInfo.zones.keys()].some(isAhead)) return false;
  const launched = groupInfo.machines
    .filter(({ id, bin }) => id !== undefined && isIdle(bin))
    .map(({ bin }) => bin);
  return [...launched, ...unusedSince(groupInfo, run)].some((bin) => isAhead(zoneOf(bin.labels)));
}

const needsZone = (usable: Map<string, Bin>): string => `needs zone ${[...usable.keys()].join(" or ")}`;

/** Follows the cloud's choice of zones until one suits, adding at most one machine for each zone. */
function offerByZone(groupInfo: GroupInfo, run: Run, usable: Map<string, Bin>): Offer[] | Refusal {
  let counts: ReadonlyMap<string, number> = groupInfo.zones;
  const zones: string[] = [];
  while (zones.length < groupInfo.trials.size) {
    const zone = groupInfo.emptiestZone(counts);
    zones.push(zone);
    const trial = usable.get(zone);
    if (!trial) {
      counts = new Map(counts).set(zone, (counts.get(zone) ?? 0) + 1);
      continue;
    }
    if (zones.length > groupInfo.allowance) {
      return () =>
        `${needsZone(usable)}, and the group would reach its maximum of ${groupInfo.group.maxSize} before the cloud launched there`;
    }
    if (usable.size < groupInfo.trials.size && wasPassedOver(groupInfo, run, zone)) {
      return () =>
        `${needsZone(usable)}, but the cloud has been launching the group's machines in other zones`;
    }
    return [{ groupInfo, zones, trial }];
  }
  return () =>
    `${needsZone(usable)}, but the cloud would fill the group's emptier zones first; use a group for that zone alone`;
}

const cpuOf = ({ allocatable }: Bin): number => allocatable.get("cpu") ?? 0;

/** Where zones differ, the one that gets furthest says the most. */
function whyNoZone(need: Need, { group, trials }: GroupInfo): string {
  const largestFirst = [...trials.values()].sort((a, b) => cpuOf(b) - cpuOf(a));
  const suited = largestFirst.find((bin) => suits(need, bin));
  const closest = suited ?? [...trials.values()][0];
  const why = closest && whyNot(need, closest, "a new node");
  if (!why) return "nothing is known of the group's machines yet; give it a minSize of 1";
  const note = suited && shortOf(need.requests, suited.free) && group.templates[0]?.sizeNote;
  return note ? `${why}; ${note}` : why;
}

export function offersFor(groupInfos: readonly GroupInfo[], run: Run): Offer[] {
  const offers: Offer[] = [];
  for (const groupInfo of groupInfos) {
    const own = offersOf(groupInfo, run);
    if (typeof own !== "function") offers.push(...own);
  }
  return offers;
}

export function offerOf(groupInfo: GroupInfo, run: Run): Offer | Refusal | undefined {
  const offers = offersOf(groupInfo, run);
  return typeof offers === "function" ? offers : offers[0];
}

/** One for each machine type that suits. */
function offersOf(groupInfo: GroupInfo, run: Run): Offer[] | Refusal {
  const { group, trials } = groupInfo;
  const { cannotGrow } = group;
  const usable = new Map<string, Bin>();
  for (const [placement, trial] of trials) if (fits(run.need, trial)) usable.set(placement, trial);
  if (trials.size === 0 && cannotGrow) return () => cannotGrow;
  if (usable.size === 0) return () => whyNoZone(run.need, groupInfo);
  if (groupInfo.allowance === 0)
    return () => cannotGrow ?? `the group is at its maximum size of ${group.maxSize}`;
  const proof = mismatch(groupInfo, run);
  if (proof) return () => proof.why;
  if (!group.choosesZone) return offerByZone(groupInfo, run, usable);
  const sizeOf = (placement: string): number => groupInfo.zones.get(parsePlacement(placement).zone) ?? 0;
  return [...groupBy([...usable], ([placement]) => parsePlacement(placement).instanceType).values()].map(
    (same) => {
      const [zone, trial] = same.reduce((a, b) => (sizeOf(b[0]) < sizeOf(a[0]) ? b : a));
      return { groupInfo, zones: [zone], trial };
    },
  );
}
