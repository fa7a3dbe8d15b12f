// Money in a report. The dashboard's page imports this too.

import { count, dollars } from "../runtime/words.ts";
import type { GroupReport, MachineReport } from "./model.ts";

const HOURS_A_MONTH = 730;

type Cost = Pick<GroupReport, "hourlyCost" | "unrequestedPercent">;

/** CPU and memory each stand for half of a machine's price. */
const requestedShare = ({ cpuPercent = 0, memoryPercent = 0 }: MachineReport): number =>
  (Math.min(cpuPercent, 100) + Math.min(memoryPercent, 100)) / 200;

/** The share of `hourlyCost` that pays for what no pod on these machines requests. */
export function unrequestedPercentOf(
  hourlyCost: number | undefined,
  machines: MachineReport[],
): number | undefined {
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

/** Empty where no group costs anything that is known. */
export function describeTotalCost(groups: GroupReport[]): string {
  const priced = groups.filter(({ hourlyCost }) => hourlyCost);
  const total = priced.reduce((sum, { hourlyCost = 0 }) => sum + hourlyCost, 0);
  if (total === 0) return "";
  const idle = priced.reduce(
    (sum, one) => sum + (one.hourlyCost ?? 0) * (one.unrequestedPercent ?? Number.NaN),
    0,
  );
  const unknown = groups.filter(
    ({ hourlyCost, machines }) => hourlyCost === undefined && machines.length > 0,
  );
  const basis = describeBasis(groups.some(({ ownPrices }) => ownPrices));
  return [
    `${dollars(total)} an hour, or ${dollars(Math.round(total * HOURS_A_MONTH))} a month, ${basis}.`,
    ...(Number.isNaN(idle) ? [] : [`${Math.round(idle / total)}% of that is unrequested.`]),
    ...(unknown.length > 0 ? [`This leaves out ${count(unknown.length, "group")} with no known price.`] : []),
  ].join(" ");
}
