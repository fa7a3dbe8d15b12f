// The Price List API's products, and EC2's Spot price history.

import { z } from "zod";
import { HOUR } from "../../runtime/time.ts";
import { action, filters, int, JSON_CODES, list, optional, type Service, text } from "./action.ts";
import { INSTANCE_TYPES, type InstanceType, REGION, ZONES } from "./catalog.ts";
import { AwsError, notModelled } from "./errors.ts";
import { filtered, pageOf } from "./listing.ts";

/** US dollars for each vCPU and hour, on Intel. Burstable types go by memory. */
const PER_CPU: Record<string, number> = { c: 0.0425, m: 0.048, r: 0.063, g: 0.1315 };
const BURSTABLE_PER_GIB = 0.0104;
const MAKER_FACTORS = { intel: 1, amd: 0.9, "amazon-web-services": 0.8 };
const WINDOWS_PER_CPU = 0.046;

function onDemandPrice({ name, cpus, memoryMiB, burstable, manufacturer }: InstanceType): number {
  const intel = burstable ? (memoryMiB / 1024) * BURSTABLE_PER_GIB : cpus * (PER_CPU[name.charAt(0)] ?? 0);
  return intel * MAKER_FACTORS[manufacturer];
}

/** Each type is listed many times over. Only the first is a plain Linux machine. */
const VARIANTS: [attributes: object, price: (linux: number, cpus: number) => number][] = [
  [{}, (linux) => linux],
  [{ operatingSystem: "Windows" }, (linux, cpus) => linux + cpus * WINDOWS_PER_CPU],
  [{ operatingSystem: "Windows", licenseModel: "Bring your own license" }, (linux) => linux],
  [{ preInstalledSw: "SQL Std" }, (linux, cpus) => linux + cpus * 0.12],
  [{ tenancy: "Dedicated" }, (linux) => linux * 1.06],
  [{ tenancy: "Host" }, () => 0],
  [{ capacitystatus: "AllocatedCapacityReservation" }, () => 0],
  [{ regionCode: "eu-central-1" }, (linux) => linux * 1.2],
];

const PRODUCTS = [...INSTANCE_TYPES.values()].flatMap((type) =>
  VARIANTS.map(([variant, priceOf], index) => ({
    sku: `${VARIANTS.length - index}${type.name.replace(".", "").toUpperCase()}`,
    price: priceOf(onDemandPrice(type), type.cpus),
    attributes: {
      instanceType: type.name,
      vcpu: String(type.cpus),
      memory: `${type.memoryMiB / 1024} GiB`,
      regionCode: REGION,
      operatingSystem: "Linux",
      licenseModel: "No License required",
      preInstalledSw: "NA",
      capacitystatus: "Used",
      marketoption: "OnDemand",
      tenancy: "Shared",
      ...variant,
    },
  })),
);
const FAMILY = "Compute Instance";

function productJson({ sku, price, attributes }: (typeof PRODUCTS)[number]): string {
  const term = (code: string, dollars: number): object => ({
    [`${sku}.${code}`]: {
      sku,
      offerTermCode: code,
      priceDimensions: {
        [`${sku}.${code}.6YS6EN2CT7`]: { unit: "Hrs", pricePerUnit: { USD: dollars.toFixed(10) } },
      },
    },
  });
  return JSON.stringify({
    serviceCode: "AmazonEC2",
    product: { productFamily: FAMILY, sku, attributes },
    terms: { Reserved: term("4NA7Y494T4", price * 0.63), OnDemand: term("JRTCKXETXF", price) },
  });
}

export const pricing: Service = {
  codes: {
    ...JSON_CODES,
    invalid: ["InvalidParameterException", 400],
    internal: ["InternalErrorException", 500],
  },
  actions: {
    GetProducts: action(
      {
        ServiceCode: text,
        ...optional({
          Filters: list(z.strictObject({ Type: z.literal("TERM_MATCH"), Field: text, Value: text }), 50),
          FormatVersion: z.literal("aws_v1"),
          MaxResults: int(1, 100),
          NextToken: text,
        }),
      },
      ({ ServiceCode, Filters = [], MaxResults: size = 100, NextToken: token }, { account }) => {
        if (ServiceCode !== "AmazonEC2") throw notModelled(`the prices of "${ServiceCode}"`);
        // A field that no product has matches nothing, and is no error.
        const all = PRODUCTS.filter(({ attributes }) => {
          const fields: Record<string, string> = { ...attributes, productFamily: FAMILY };
          return Filters.every(({ Field, Value }) => fields[Field] === Value);
        });
        const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ sku }) => sku });
        return { FormatVersion: "aws_v1", PriceList: items.map(productJson), NextToken };
      },
    ),
  },
};

/** As a share of On-Demand, in each zone. */
const SPOT_SHARES = [0.36, 0.4, 0.38];

export const spotPriceActions = {
  DescribeSpotPriceHistory: action(
    optional({
      InstanceTypes: list(text),
      ProductDescriptions: list(text),
      AvailabilityZone: z.enum(ZONES),
      StartTime: z.coerce.date(),
      EndTime: z.coerce.date(),
      Filters: filters,
      MaxResults: int(1, 1000),
      NextToken: text,
    }),
    (params, { account }) => {
      const { InstanceTypes: names = [], ProductDescriptions: products = [], AvailabilityZone } = params;
      const unknown = names.find((name) => !INSTANCE_TYPES.has(name));
      if (unknown)
        throw new AwsError("InvalidParameterValue", `Invalid value '${unknown}' for InstanceType.`);
      const named = [...INSTANCE_TYPES.values()].filter(({ name }) => !names.length || names.includes(name));
      const types = filtered(named, params.Filters, { fields: { "instance-type": ({ name }) => name } });
      // The price in force is listed with the time of its change, before the start. An earlier one may come too.
      const changedAt = Math.floor(account.now() / HOUR) * HOUR;
      const rows = types.flatMap((type) =>
        ZONES.flatMap((zone, index) => {
          const now = onDemandPrice(type) * (SPOT_SHARES[index] ?? 0) * account.settings.spotPriceFactor;
          const row = (ProductDescription: string, price: number, at: number) => ({
            InstanceType: type.name,
            AvailabilityZone: zone,
            ProductDescription,
            SpotPrice: price.toFixed(6),
            Timestamp: new Date(at),
          });
          return [
            row("Linux/UNIX", now, changedAt),
            row("Linux/UNIX", now * 1.1, changedAt - 6 * HOUR),
            row("Windows", now + type.cpus * WINDOWS_PER_CPU * 0.5, changedAt),
          ];
        }),
      );
      const all = rows.filter(
        (row) =>
          (!products.length || products.includes(row.ProductDescription)) &&
          (!AvailabilityZone || row.AvailabilityZone === AvailabilityZone),
      );
      const { items, NextToken = "" } = pageOf(account, all, {
        token: params.NextToken,
        size: params.MaxResults ?? 1000,
        keyOf: (row) =>
          `${changedAt - Number(row.Timestamp)} ${row.InstanceType} ${row.AvailabilityZone} ${row.ProductDescription}`,
      });
      return { SpotPriceHistory: items, NextToken };
    },
  ),
};
