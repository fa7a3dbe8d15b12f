import { sum } from "../runtime/collections.ts";
import { type Forecast, forecast } from "./forecast.ts";
import type { Snapshot } from "./types.ts";

/** The outcomes of several forecasts. */
interface Outcomes {
  /** The one that the most others come close to. */
  likeliest: Forecast;
  /** What each ends at, by the hour, less what the likeliest does. */
  differences: number[];
}

const MAX_RUNS = 15;
/** Each search for a consolidation takes up to seconds. */
const MAX_SEARCHING_RUNS = 3;
/** Pods times steps, in all runs. A large cluster needs few runs, as its chances even out. */
const MAX_WORK = 20_000;
const CLOSE = 0.05;

export const hourlyCostOf = ({ groups }: Snapshot): number =>
  sum(groups, ({ nodes, nodePrices }) => sum(nodes, (name) => nodePrices?.get(name) ?? 0));

/** Where a moved pod lands decides later steps, so one forecast may be an unlikely one. */
export function forecastOutcomes(start: Snapshot): Outcomes {
  const first = forecast(start);
  const most = start.groups.some(({ consolidates }) => consolidates) ? MAX_SEARCHING_RUNS : MAX_RUNS;
  const runs = first.leftToChance ? Math.min(most, MAX_WORK / (first.steps.length * start.pods.length)) : 1;
  const others = Array.from({ length: runs - 1 }, (_, index) =>
    forecast(start, { seed: 7919 * (index + 1) }),
  );
  const all = [first, ...others].map((run) => ({ run, cost: hourlyCostOf(run.snapshot) }));
  const distanceOf = (cost: number): number =>
    sum(all, (other) => {
      const share = Math.abs(other.cost - cost) / (other.cost || 1);
      return Number(share > CLOSE) + share;
    });
  const best = all.reduce((a, b) => (distanceOf(b.cost) < distanceOf(a.cost) ? b : a));
  return { likeliest: best.run, differences: all.map(({ cost }) => cost - best.cost) };
}
