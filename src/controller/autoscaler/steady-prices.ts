// Some command is always on the edge of being worth it, and a Spot price that wobbles would tip it over. So a
// cluster that had nothing to save is searched at the Spot prices of that time, until one of them has moved far.

import type { Snapshot } from "../../planner/types.ts";

/** The lower of two prices must be this much below the higher. */
const FAR = 0.4;

type Prices = ReadonlyMap<string, number> | undefined;

export class SteadyPrices {
  /** By group, and then by zone or node. */
  #known = new Map<string, number>();

  /** Undefined where that is the snapshot as it is. `spot` names the groups whose prices move. */
  asBefore(snapshot: Snapshot, spot: ReadonlySet<string>): Snapshot | undefined {
    const known = new Map<string, number>();
    let differs = false;
    const steady = (group: string, prices: Prices): Prices => {
      const entries = [...(prices ?? [])].map(([key, price]): [string, number] => {
        const before = this.#known.get(`${group} ${key}`) ?? price;
        const kept = Math.min(before, price) > Math.max(before, price) * (1 - FAR) ? before : price;
        known.set(`${group} ${key}`, kept);
        differs ||= kept !== price;
        return [key, kept];
      });
      return new Map(entries);
    };
    const groups = snapshot.groups.map((group) => {
      const { name, templatePrices, nodePrices } = group;
      return spot.has(name)
        ? { ...group, templatePrices: steady(name, templatePrices), nodePrices: steady(name, nodePrices) }
        : group;
    });
    this.#known = known;
    return differs ? { ...snapshot, groups } : undefined;
  }

  /** Something else has made a command worth it, so the next search is at today's prices. */
  forget(): void {
    this.#known.clear();
  }
}
