// Prices as a NodeGroup's status keeps them: US dollars an hour. One that is missing is unknown, never free.

import { LABELS } from "./marks.ts";
import type { Node } from "./objects.ts";
import { INSTANCE_TYPE } from "./well-known-labels.ts";

/** What a cloud puts one price on. */
export interface Offering {
  instanceType: string;
  zone: string;
  lifecycle: "on-demand" | "spot";
}

export interface GroupPrices {
  /** By `offeringKey`: those of the group's machines and, unless they are very many, those that it may launch. */
  offerings: Record<string, number>;
  /** A new machine's, by zone. Where the cloud picks the type or the lifecycle, the highest. */
  launch: Record<string, number>;
  /** Stand in for what a machine does not tell. */
  defaults: { instanceType?: string; lifecycle: Offering["lifecycle"] };
  /** A digest of the `--prices` file that they were worked out under. */
  overrides?: string;
}

interface PricedMachine {
  zone: string;
  instanceType?: string;
  lifecycle?: string;
  node?: Node;
}

const LIFECYCLES = new Map<string, Offering["lifecycle"]>([
  ["on-demand", "on-demand"],
  ["spot", "spot"],
  ["preemptible", "spot"],
]);

export const offeringKey = ({ instanceType, zone, lifecycle }: Offering): string =>
  `${instanceType}/${zone}/${lifecycle}`;

/** Undefined for a machine that is bought on other terms, such as a Capacity Block. */
export function offeringOf(machine: PricedMachine, defaults: GroupPrices["defaults"]): Offering | undefined {
  const labels = machine.node?.metadata.labels ?? {};
  const instanceType = machine.instanceType ?? labels[INSTANCE_TYPE] ?? defaults.instanceType;
  const lifecycle = LIFECYCLES.get(machine.lifecycle ?? labels[LABELS.lifecycle] ?? defaults.lifecycle);
  return instanceType && lifecycle ? { instanceType, zone: machine.zone, lifecycle } : undefined;
}

export function priceOf(prices: GroupPrices | undefined, machine: PricedMachine): number | undefined {
  const offering = prices && offeringOf(machine, prices.defaults);
  return offering && prices.offerings[offeringKey(offering)];
}

/** Those with no price come last, in the order that they had. */
export const cheapestFirst = <T>(items: readonly T[], dollarsOf: (item: T) => number | undefined): T[] =>
  items.toSorted((a, b) => (dollarsOf(a) ?? Number.MAX_VALUE) - (dollarsOf(b) ?? Number.MAX_VALUE));

/** To a millionth of a dollar, as Spot prices are. */
export const roundPrice = (dollars: number): number => Number(dollars.toFixed(6));
