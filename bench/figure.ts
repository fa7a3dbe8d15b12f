export interface Figure {
  name: string;
  value: number;
  unit: string;
  method: string;
  /** An upper bound. */
  target?: number;
  /** Measured in the same run, in the same unit. */
  baseline?: { name: string; value: number };
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** A figure that could not be measured is a miss too. */
export const isMiss = ({ value, target }: Figure): boolean =>
  Number.isNaN(value) || (target !== undefined && value > target);

export function describeFigure(figure: Figure): string {
  const { name, value, unit, method, target, baseline } = figure;
  const amount = (number: number): string =>
    `${number >= 100 ? Math.round(number) : Number(number.toPrecision(3))} ${unit}`.trim();
  const verdict = isMiss(figure) ? "MISS" : "met";
  return [
    `  ${(target === undefined && !isMiss(figure) ? "" : verdict).padEnd(6)}${name}: ${amount(value)}`,
    target !== undefined && ` (target ${amount(target)})`,
    baseline && `\n        beside ${baseline.name}: ${amount(baseline.value)}`,
    `\n        ${method}`,
  ]
    .filter(Boolean)
    .join("");
}
