import { SECOND } from "../src/runtime/time.ts";

export interface Figure {
  name: string;
  value: number;
  unit: string;
  method: string;
  /** An upper bound. */
  target?: number;
  /** Baselines by name, measured in the same run and in the same unit. */
  beside?: Record<string, number>;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

export async function secondsFor(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return (performance.now() - started) / SECOND;
}

/** A figure that could not be measured is a miss too. */
export const isMiss = ({ value, target }: Figure): boolean =>
  Number.isNaN(value) || (target !== undefined && value > target);

export function describeFigure(figure: Figure): string {
  const { name, value, unit, method, target, beside = {} } = figure;
  const amount = (number: number): string =>
    Number.isNaN(number)
      ? "no result"
      : `${number >= 100 ? Math.round(number) : Number(number.toPrecision(3))} ${unit}`.trim();
  const verdict = isMiss(figure) ? "MISS" : "met";
  return [
    `  ${(target === undefined && !isMiss(figure) ? "" : verdict).padEnd(6)}${name}: ${amount(value)}`,
    target !== undefined && ` (target ${amount(target)})`,
    ...Object.entries(beside).map(([other, number]) => `\n        beside ${other}: ${amount(number)}`),
    `\n        ${method}`,
  ]
    .filter(Boolean)
    .join("");
}
