import type { Bin } from "./bin.ts";
import type { GroupInfo } from "./group-info.ts";
import { sizeOf } from "./pricing.ts";

/** A machine that a group can launch now, at a known price. */
export interface Offering {
  groupInfo: GroupInfo;
  zone: string;
  trial: Bin;
  price: number;
}

/** A few machines to launch together. */
export interface Mix {
  offerings: Offering[];
  price: number;
  size: number;
  /** What they offer workloads in all, for each resource that was asked about. */
  room: number[];
}

const MAX_MACHINES = 5;
const MAX_MIXES = 7000;

/** Every mix up to as many machines as can be listed quickly, the cheapest first. The first is no machine at all. */
export function mixesOf(offerings: readonly Offering[], resources: readonly string[]): Mix[] {
  const singles = offerings.map((offering) => ({
    offering,
    size: sizeOf(offering.trial),
    room: resources.map((name) => offering.trial.free.get(name) ?? 0),
  }));
  let level = [{ from: 0, mix: { offerings: [], price: 0, size: 0, room: resources.map(() => 0) } as Mix }];
  const mixes = level.map(({ mix }) => mix);
  for (let machines = 1; machines <= MAX_MACHINES; machines++) {
    const count = level.reduce((sum, { from }) => sum + singles.length - from, 0);
    if (machines > 1 && mixes.length + count > MAX_MIXES) break;
    level = level.flatMap(({ from, mix }) =>
      singles.slice(from).map(({ offering, size, room }, index) => ({
        from: from + index,
        mix: {
          offerings: [...mix.offerings, offering],
          price: mix.price + offering.price,
          size: mix.size + size,
          room: room.map((amount, at) => amount + (mix.room[at] ?? 0)),
        },
      })),
    );
    for (const { mix } of level) mixes.push(mix);
  }
  // The sums of equal prices differ in their last digits.
  const rounded = ({ price }: Mix): number => Math.round(price * 1e7);
  return mixes.sort((a, b) => rounded(a) - rounded(b) || a.offerings.length - b.offerings.length);
}

/** Where each machine would land: AWS takes a group's emptiest zone. */
export function placed({ offerings }: Mix): Offering[] {
  const counts = new Map<GroupInfo, Map<string, number>>();
  return offerings.map((offering) => {
    const { groupInfo } = offering;
    if (groupInfo.group.choosesZone) return offering;
    const zones = counts.get(groupInfo) ?? new Map(groupInfo.zones);
    const zone = groupInfo.emptiestZone(zones);
    counts.set(groupInfo, zones.set(zone, (zones.get(zone) ?? 0) + 1));
    const price = groupInfo.group.templatePrices?.get(zone) ?? Number.POSITIVE_INFINITY;
    return { groupInfo, zone, price, trial: groupInfo.trials.get(zone) ?? offering.trial };
  });
}
