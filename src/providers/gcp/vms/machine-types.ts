// The choice of machine type and zone in a group with `machineTypes`.

import { placementKey } from "../../../api/placement.ts";
import { cheapestFirst, type GroupPrices, priceOf } from "../../../api/prices.ts";
import type { Machine } from "../../../inventory/inventory.ts";
import { parseQuantity } from "../../../planner/quantity.ts";
import { someOf } from "../../../runtime/words.ts";
import type { MachineType } from "../client/resources.ts";
import type { GcpSpec, ResolvedInstanceTemplate } from "./overrides.ts";
import { chooseZones, isBackedOff, type ZoneBackoffs } from "./zones.ts";

export interface GcpPlacement {
  zone: string;
  instanceType: string;
  machineType: MachineType;
}

/** The least that a VM should have, and the type that is preferred. */
export type Wanted = Pick<MachineType, "guestCpus" | "memoryMb"> & { name?: string };

/** For types that no zone offers. A listed one is likely misspelt; Compute Engine has checked a template's. */
export const unofferedTypes = (
  { machineTypes }: GcpSpec,
  names: string[],
): [problem: string, fix: string] => [
  `No zone in spec.gcp.zones offers ${someOf(names)}.`,
  machineTypes ? "Correct spec.gcp.machineTypes." : "Change them, or spec.gcp.instanceTemplate.",
];

/** Smallest type first. */
export const placementsOf = (
  template: ResolvedInstanceTemplate | undefined,
  zones: string[],
): GcpPlacement[] =>
  (template?.listed ?? []).flatMap(({ machineType, lackingZones }) =>
    zones
      .filter((zone) => !lackingZones.includes(zone))
      .map((zone) => ({ zone, instanceType: machineType.name, machineType })),
  );

export const isOpen = (placement: GcpPlacement, records: ZoneBackoffs, now: number): boolean =>
  !isBackedOff(records, placement.zone, now) && !isBackedOff(records, placementKey(placement), now);

/** Those that are not backed off; all of them if that leaves none. */
export function availablePlacements(
  all: GcpPlacement[],
  records: ZoneBackoffs = {},
  now: number,
): GcpPlacement[] {
  const open = all.filter((placement) => isOpen(placement, records, now));
  return open.length > 0 ? open : all;
}

export const typeNamed = (all: GcpPlacement[], name: string | undefined): MachineType | undefined =>
  all.find(({ instanceType }) => instanceType === name)?.machineType;

/** What takes this machine's place. Only its Node tells the size of a type that is no longer listed. */
export function successorOf({ instanceType, node }: Machine, all: GcpPlacement[]): Wanted {
  const { cpu = "0", memory = "0" } = node?.status?.allocatable ?? {};
  return (
    typeNamed(all, instanceType) ?? {
      guestCpus: parseQuantity(cpu) ?? 0,
      memoryMb: (parseQuantity(memory) ?? 0) / 2 ** 20,
    }
  );
}

export const covers = ({ machineType }: GcpPlacement, { guestCpus, memoryMb }: Wanted): boolean =>
  machineType.guestCpus >= guestCpus && machineType.memoryMb >= memoryMb;

interface Wish {
  wanted?: Wanted;
  zone?: string;
  taken: readonly string[];
  /** Without them, a smaller type counts as cheaper. */
  prices?: GroupPrices;
}

/** The wanted type in any zone, or else the cheapest that is no smaller, or else the largest. */
export function choosePlacement(
  open: GcpPlacement[],
  { wanted, zone, taken, prices }: Wish,
): { zone: string; machineType?: string } {
  const { instanceType } =
    open.find((one) => one.instanceType === wanted?.name) ??
    cheapestFirst(open, (one) => priceOf(prices, one)).find((one) => !wanted || covers(one, wanted)) ??
    open.at(-1) ??
    {};
  const zones = open.flatMap((one) => (one.instanceType === instanceType ? one.zone : []));
  const [chosen = ""] = chooseZones(1, { open: zones, taken, planned: zone ? [zone] : [] });
  return { zone: chosen, machineType: instanceType };
}
