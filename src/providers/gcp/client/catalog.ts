// Compute Engine's rates, from the Cloud Billing Catalog API. A machine costs the sum of its parts.

import type { Offering } from "../../../api/prices.ts";
import type { MachineType } from "./resources.ts";
import type { Rest } from "./rest.ts";

const COMPUTE_ENGINE = "6F81-5844-456A";

export interface Sku {
  description: string;
  category?: { usageType?: string };
  serviceRegions?: string[];
  pricingInfo?: {
    pricingExpression?: { tieredRates?: { unitPrice?: { units?: string; nanos?: number } }[] };
  }[];
}

/** US dollars for one core, GiB or GPU and hour, by `rateKey`. */
export type Rates = Map<string, number>;

export interface Gpu {
  /** Such as `nvidia-l4`. */
  type: string;
  count: number;
}

const LIFECYCLES: Record<string, Offering["lifecycle"]> = { OnDemand: "on-demand", Preemptible: "spot" };
const PART = /^(?:Spot )?(?:Preemptible )?(.+ (?:Core|Ram|GPU)) (?:running in|attached to Spot)/;

/** Where a SKU does not begin with `<FAMILY> Instance`. */
const PREDEFINED: Record<string, string> = {
  n1: "n1 predefined instance",
  c2: "compute optimized",
  m1: "memory-optimized instance",
  m3: "m3 memory-optimized instance",
};
const MAKERS: Record<string, string> = { n2d: " amd", c2d: " amd", t2d: " amd", t2a: " arm", c4a: " arm" };
const BILLED_CORES: Record<string, number> = { "e2-micro": 0.25, "e2-small": 0.5, "e2-medium": 1 };

const rateKey = (region: string, lifecycle: string, part: string): string => `${region} ${lifecycle} ${part}`;

export function addRates(rates: Rates, skus: Sku[]): Rates {
  for (const { description, category, serviceRegions = [], pricingInfo } of skus) {
    const lifecycle = LIFECYCLES[category?.usageType ?? ""];
    const part = PART.exec(description)?.[1]?.toLowerCase();
    // An earlier tier may be a free allowance.
    const { units = "0", nanos = 0 } =
      pricingInfo?.[0]?.pricingExpression?.tieredRates?.at(-1)?.unitPrice ?? {};
    const rate = Number(units) + nanos / 1e9;
    if (!lifecycle || !part || !(rate > 0)) continue;
    for (const region of serviceRegions) rates.set(rateKey(region, lifecycle, part), rate);
  }
  return rates;
}

export const readSkus = (
  rest: Rest,
  pageSize: number,
  pageToken?: string,
): Promise<{ skus?: Sku[]; nextPageToken?: string }> =>
  rest.read({
    permission: "cloudbilling.services.skus.list",
    path: [COMPUTE_ENGINE, "skus"],
    query: { currencyCode: "USD", pageSize: String(pageSize), pageToken },
  });

/** The API has no filter, so this reads some tens of megabytes, a page at a time. */
export async function readRates(rest: Rest): Promise<Rates> {
  const rates: Rates = new Map();
  let pageToken: string | undefined;
  do {
    const page = await readSkus(rest, 2000, pageToken);
    addRates(rates, page.skus ?? []);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return rates;
}

function skuPrefixOf(name: string): string {
  const [family = ""] = name.split("-");
  const series = `${family}${MAKERS[family] ?? ""}`;
  if (family === "custom") return "custom instance";
  if (name.includes("-custom-")) return `${series} custom instance`;
  return PREDEFINED[family] ?? `${series} instance`;
}

/** Undefined unless every part has a rate. */
export function machinePrice(
  rates: Rates,
  { region, lifecycle }: { region: string; lifecycle: Offering["lifecycle"] },
  { name, guestCpus, memoryMb }: MachineType,
  gpus: Gpu[],
): number | undefined {
  // Extended memory and bundled disks have rates of their own.
  if (/-(ext|lssd)$/.test(name)) return undefined;
  const prefix = skuPrefixOf(name);
  const parts: [string, number][] = [
    [`${prefix} core`, BILLED_CORES[name] ?? guestCpus],
    [`${prefix} ram`, memoryMb / 1024],
    ...gpus.map(({ type, count }): [string, number] => [`${type.replaceAll("-", " ")} gpu`, count]),
  ];
  const rateOf = (part: string): number => rates.get(rateKey(region, lifecycle, part)) ?? Number.NaN;
  return parts.reduce((sum, [part, amount]) => sum + amount * rateOf(part), 0) || undefined;
}
