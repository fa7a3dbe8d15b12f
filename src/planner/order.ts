import type { Pod } from "../api/objects.ts";

export const compareText = (a = "", b = ""): number => (a < b ? -1 : Number(a > b));

/** Oldest first, as the scheduler takes them. */
export const comparePods = ({ metadata: a }: Pod, { metadata: b }: Pod): number =>
  compareText(a.creationTimestamp, b.creationTimestamp) ||
  compareText(a.name, b.name) ||
  compareText(a.namespace, b.namespace);

export const earliest = (times: readonly (number | undefined)[]): number | undefined =>
  times.reduce((a, b) => (a === undefined || (b !== undefined && b < a) ? b : a), undefined);
