// Money in a report. The dashboard's page imports this too.

import { groupBy } from "../runtime/collections.ts";
import { count, dollars } from "../runtime/words.ts";
import type { GroupReport, MachineKind, MachineReport } from "./model.ts";

export const HOURS_A_MONTH = 730;

type Cost = Pick<GroupReport, "hourlyCost" | "unrequestedPercent">;

type Load = Pick<MachineReport, "hourlyCost" | "cpuPercent" | "memoryPercent">;

/** CPU and memory each stand for half of a machine's price. */
const requestedShare = ({ cpuPercent = 0, memoryPercent = 0 }: Load): number =>
  (Math.min(cpuPercent, 100) + Math.min(memoryPercent, 100)) / 200;

/** The share of `hourlyCost` that pays for what no pod on these machines requests. */
export function unrequestedPercentOf(hourlyCost: number | undefined, machines: Load[]): number | undefined {
  if (!hourlyCost) return undefined;
  const requested = machines.reduce((sum, one) => sum + (one.hourlyCost ?? 0) * requestedShare(one), 0);
  return Math.round(100 * Math.max(0, 1 - requested / hourlyCost));
}

/** Empty where the price is unknown. */
export function describeCost({ hourlyCost, unrequestedPercent }: Cost): string {
  if (!hourlyCost) return "";
  return `${dollars(hourlyCost)}/h${unrequestedPercent === undefined ? "" : `, ${unrequestedPercent}% unrequested`}`;
}

export const describeBasis = (ownPrices: boolean | undefined): string =>
  ownPrices ? "at list prices, changed by --prices" : "at list prices";

export interface TotalCost {
  hourlyCost: number;
  unrequestedPercent?: number;
  ownPrices: boolean;
  /** How many groups have machines, and no price. */
  unpriced: number;
}

/** Undefined where no group costs anything that is known. */
export function totalCostOf(groups: GroupReport[]): TotalCost | undefined {
  const priced = groups.filter(({ hourlyCost }) => hourlyCost);
  const total = priced.reduce((sum, { hourlyCost = 0 }) => sum + hourlyCost, 0);
  if (total === 0) return undefined;
  const idle = priced.reduce(
    (sum, one) => sum + (one.hourlyCost ?? 0) * (one.unrequestedPercent ?? Number.NaN),
    0,
  );
  return {
    hourlyCost: total,
    unrequestedPercent: Number.isNaN(idle) ? undefined : Math.round(idle / total),
    ownPrices: groups.some(({ ownPrices }) => ownPrices),
    unpriced: groups.filter(({ hourlyCost, machines }) => hourlyCost === undefined && machines.length > 0)
      .length,
  };
}

export function describeTotalCost(groups: GroupReport[]): string {
  const total = totalCostOf(groups);
  if (!total) return "";
  const { hourlyCost, unrequestedPercent, ownPrices, unpriced } = total;
  const monthly = dollars(Math.round(hourlyCost * HOURS_A_MONTH));
  return [
    `${dollars(hourlyCost)} an hour, or ${monthly} a month, ${describeBasis(ownPrices)}.`,
    ...(unrequestedPercent === undefined ? [] : [`${unrequestedPercent}% of that is unrequested.`]),
    ...(unpriced > 0 ? [`This leaves out ${count(unpriced, "group")} with no known price.`] : []),
  ].join(" ");
}

/** `2 × m5.large (general), 1 × c5.large`. A group that is named after its type is not named. */
const describeMachines = (machines: MachineKind[]): string =>
  [
    ...groupBy(machines, ({ group, instanceType = group }) =>
      instanceType.replaceAll(".", "-") === group ? instanceType : `${instanceType} (${group})`,
    ),
  ]
    .map(([kind, same]) => `${same.length} × ${kind}`)
    .join(", ");

/** What a command, or a step of a plan, does. */
export function describeSaving({ remove, launch }: Record<"remove" | "launch", MachineKind[]>): string {
  const [gone, added] = [describeMachines(remove), describeMachines(launch)];
  if (gone && added) return `Replace ${gone} with ${added}`;
  return gone ? `Remove ${gone}` : `Launch ${added}`;
}
