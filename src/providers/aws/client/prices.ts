// On-Demand prices from the Price List API, and Spot prices from EC2.

import { paginateDescribeSpotPriceHistory } from "@aws-sdk/client-ec2";
import type { Offering } from "../../../api/prices.ts";
import { batched } from "../../../runtime/batch.ts";
import { chunks } from "../../../runtime/collections.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { HOUR, MINUTE } from "../../../runtime/time.ts";
import type { PriceSource } from "../../price-book.ts";
import type { Aws } from "./clients.ts";
import type { AwsGroup } from "./group.ts";
import { typesOf } from "./instance-types.ts";

const ON_DEMAND_FRESH_MS = 12 * HOUR;
const SPOT_FRESH_MS = 10 * MINUTE;
const BATCH = { waitMs: 10, maxKeys: 100 };
const AT_ONCE = 6;

interface Product {
  terms?: {
    OnDemand?: Record<string, { priceDimensions?: Record<string, { pricePerUnit?: { USD?: string } }> }>;
  };
}

/** The price list names a Local Zone's location, such as `us-west-2-lax-1`, as it does a region. */
const regionCodeOf = (zone: string): string => zone.replace(/-?[a-z]$/, "");

/** Credentials hold in one partition only, so no other partition's price list can stand in. */
function whyUnpriced(zone: string, lifecycle: Offering["lifecycle"]): string | undefined {
  if (zone.startsWith("cn-")) return "AWS China lists its prices in yuan, and nodetide counts US dollars";
  if (zone.startsWith("us-gov-"))
    return lifecycle === "spot" ? undefined : "AWS GovCloud has no Price List API for On-Demand prices";
  const isApart = /^(us-iso\w*|eu-isoe|eusc)-/.test(zone);
  return isApart ? "nodetide reads no prices in AWS's isolated and sovereign partitions" : undefined;
}

async function onDemandPrice(aws: Aws, key: string): Promise<number | undefined> {
  const [operatingSystem, regionCode, instanceType = ""] = key.split(" ");
  const metal = instanceType.includes(".metal");
  const wanted = {
    ...{ instanceType, regionCode, operatingSystem },
    preInstalledSw: "NA",
    licenseModel: "No License required",
    capacitystatus: "Used",
    marketoption: "OnDemand",
    tenancy: metal ? "Dedicated" : "Shared",
    productFamily: metal ? "Compute Instance (bare metal)" : "Compute Instance",
  };
  const Filters = Object.entries(wanted).map(([Field, Value]) => ({
    Type: "TERM_MATCH" as const,
    Field,
    Value,
  }));
  const [client, { paginateGetProducts }] = await Promise.all([aws.pricing(), import("./pricing-sdk.ts")]);
  const products: Product[] = [];
  for await (const { PriceList = [] } of paginateGetProducts(
    { client },
    { ServiceCode: "AmazonEC2", Filters },
  )) {
    products.push(...PriceList.map((json: unknown) => JSON.parse(String(json))));
  }
  const prices = products
    .flatMap(({ terms }) => Object.values(terms?.OnDemand ?? {}))
    .flatMap(({ priceDimensions = {} }) => Object.values(priceDimensions))
    .map(({ pricePerUnit }) => Number(pricePerUnit?.USD) || 0);
  return Math.max(0, ...prices) || undefined;
}

/** A failure ends it, so that a denial costs a few calls and not one for each type. */
async function onDemandPrices(aws: Aws, keys: string[]): Promise<Map<string, number | undefined>> {
  const prices = new Map<string, number | undefined>();
  for (const some of chunks(keys, AT_ONCE)) {
    await Promise.all(some.map(async (key) => prices.set(key, await onDemandPrice(aws, key))));
  }
  return prices;
}

/** By type, and then by zone. */
async function spotPrices(
  aws: Aws,
  product: string,
  types: string[],
): Promise<Map<string, Map<string, number>>> {
  const input = {
    // A start time of now gives the prices in force. A filter, because `InstanceTypes` refuses one that EC2 lacks.
    StartTime: new Date(aws.clock.now()),
    ProductDescriptions: [product, `${product} (Amazon VPC)`],
    Filters: [{ Name: "instance-type", Values: types }],
  };
  const rows = [];
  for await (const page of paginateDescribeSpotPriceHistory({ client: aws.ec2, pageSize: 1000 }, input)) {
    rows.push(...(page.SpotPriceHistory ?? []));
  }
  const prices = new Map(types.map((type) => [type, new Map<string, number>()]));
  for (const row of rows.sort((a, b) => Number(a.Timestamp) - Number(b.Timestamp))) {
    prices.get(row.InstanceType ?? "")?.set(row.AvailabilityZone ?? "", Number(row.SpotPrice));
  }
  return prices;
}

export function awsPrices(aws: Aws): PriceSource<AwsGroup> {
  const onDemand = batched({ ...BATCH, fetch: (keys) => onDemandPrices(aws, keys) });
  const spotOf = (product: string): ((type: string) => Promise<Map<string, number> | undefined>) =>
    batched({ ...BATCH, fetch: (types) => spotPrices(aws, product, types) });
  const spot = { Linux: spotOf("Linux/UNIX"), Windows: spotOf("Windows") };

  async function listPrice(
    { instanceType, zone, lifecycle }: Offering,
    windows: boolean,
  ): Promise<number | undefined> {
    const why = whyUnpriced(zone, lifecycle);
    if (why) throw new TerminalError("Refused", `${why}. Give your prices with --prices.`);
    const system = windows ? "Windows" : "Linux";
    if (lifecycle === "spot") {
      const key = `ec2:DescribeSpotPriceHistory ${system} ${instanceType}`;
      return (await aws.cache.get(key, SPOT_FRESH_MS, () => spot[system](instanceType)))?.get(zone);
    }
    const key = `${system} ${regionCodeOf(zone)} ${instanceType}`;
    return aws.cache.get(`pricing:GetProducts ${key}`, ON_DEMAND_FRESH_MS, () => onDemand(key));
  }

  return {
    async instanceTypes({ launch, eks }) {
      if (!launch?.options.length) return eks?.instanceTypes ?? [];
      if (launch.options.every(({ requirements }) => !requirements))
        return [...new Set(launch.options.flatMap(({ instanceType }) => instanceType ?? []))];
      return (await typesOf(aws, launch))?.flatMap(({ name }) => name ?? []) ?? [];
    },
    lifecycle: ({ launch }) => launch?.lifecycle,
    listPrice: (_, offering, windows) => listPrice(offering, windows),
    isBilled: ({ state, cloudState }) =>
      state !== "gone" && !/:(Stopped|Hibernated)$|Terminated$/.test(cloudState),
  };
}
