import type { Bin } from "./bin.ts";
import type { GroupInfo } from "./group-info.ts";

/** A machine that a group can launch now, at a known price. */
export interface Offering {
  groupInfo: GroupInfo;
  zone: string;
  trial: Bin;
  price: number;
}

/** A few machines to launch together. */
interface Mix {
  offerings: Offering[];
  price: number;
  /** What they offer workloads in all, for each resource that was asked about. */
  room: number[];
}

const MAX_MACHINES = 3;
const MAX_MIXES = 1500;

/** Every mix up to as many machines as can be listed quickly, the cheapest first. The first is no machine at all. */
function mixesOf(offerings: readonly Offering[], resources: readonly string[]): Mix[] {
  const singles = offerings.map((offering) => ({
    offering,
    room: resources.map((name) => offering.trial.free.get(name) ?? 0),
  }));
  let level = [{ from: 0, mix: { offerings: [], price: 0, room: resources.map(() => 0) } as Mix }];
  const mixes = level.map(({ mix }) => mix);
  for (let machines = 1; machines <= MAX_MACHINES; machines++) {
    const count = level.reduce((sum, { from }) => sum + singles.length - from, 0);
    if (machines > 1 && mixes.length + count > MAX_MIXES) break;
    level = level.flatMap(({ from, mix }) =>
      singles.slice(from).map(({ offering, room }, index) => ({
        from: from + index,
        mix: {
          offerings: [...mix.offerings, offering],
          price: mix.price + offering.price,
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
export function placed(offerings: readonly Offering[]): Offering[] {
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

/** The ways to buy some room. Amounts are in the order of `resources`. */
export class Catalog {
  /** How many mixes have been looked at. */
  work = 0;
  readonly #mixes: Mix[];
  readonly #singles: Map<Offering, Mix>;
  /** How many machines the listed mixes stand in for, with one to spare for the remainder. */
  readonly #listed: number;

  constructor(offerings: readonly Offering[], resources: readonly string[]) {
    this.#mixes = mixesOf(offerings, resources);
    this.#singles = new Map(
      this.#mixes.flatMap((mix) =>
        mix.offerings.length === 1 ? mix.offerings.map((one) => [one, mix]) : [],
      ),
    );
    this.#listed = Math.max(1, ...this.#mixes.map((mix) => mix.offerings.length - 1));
  }

  /** `kept` and more machines, with this much room in all and for no more than `most`, the cheapest first. */
  *covering(room: readonly number[], kept: readonly Offering[], most: number): Generator<Offering[]> {
    const wanted = [...room];
    const machines: Offering[] = [];
    let left = most;
    const take = (offering: Offering): void => {
      machines.push(offering);
      left -= offering.price;
      for (const [at, amount] of this.#singles.get(offering)?.room.entries() ?? [])
        wanted[at] = (wanted[at] ?? 0) - amount;
    };
    kept.forEach(take);
    for (let next = this.#bulk(wanted, machines); next && left > 0; next = this.#bulk(wanted, machines))
      take(next);
    for (const mix of this.#mixes) {
      if (mix.price > left) return;
      this.work++;
      if (shareOf(wanted, mix) >= 1) yield [...machines, ...mix.offerings];
    }
  }

  /** The machine that gives the most of `wanted` for its price, if the listed mixes would not hold enough of them. */
  #bulk(wanted: readonly number[], machines: readonly Offering[]): Offering | undefined {
    let best: { offering: Offering; share: number } | undefined;
    for (const [offering, mix] of this.#singles) {
      const share = shareOf(wanted, mix);
      if (share === 0 || (best && share / offering.price <= best.share / best.offering.price)) continue;
      const { groupInfo } = offering;
      if (machines.filter((one) => one.groupInfo === groupInfo).length < groupInfo.allowance)
        best = { offering, share };
    }
    this.work += this.#singles.size;
    return best && best.share * this.#listed < 1 ? best.offering : undefined;
  }
}

/** How much of `wanted` the mix has, in its scarcest resource. */
function shareOf(wanted: readonly number[], { room }: Mix): number {
  let share = Number.POSITIVE_INFINITY;
  for (let at = 0; at < wanted.length; at++) {
    const amount = wanted[at] ?? 0;
    if (amount > 0) share = Math.min(share, Math.max(0, room[at] ?? 0) / amount);
  }
  return share;
}
