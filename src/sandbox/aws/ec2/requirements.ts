// Attribute-based instance type selection, which EC2 and Auto Scaling spell alike.

import { z } from "zod";
import { flag, int, list, optional, text } from "../action.ts";
import { INSTANCE_TYPES, type InstanceType } from "../catalog.ts";
import { anyOf } from "../listing.ts";

const range = z.strictObject(optional({ Min: int(), Max: int() }));
const requiredRange = z.strictObject({ Min: int(), Max: int().optional() });
const fraction = z.coerce.number().min(0);
const inclusion = z.enum(["included", "excluded", "required"]);

export const instanceRequirements = z
  .strictObject({
    VCpuCount: requiredRange,
    MemoryMiB: requiredRange,
    ...optional({
      MemoryGiBPerVCpu: z.strictObject(optional({ Min: fraction, Max: fraction })),
      CpuManufacturers: list(z.enum(["intel", "amd", "amazon-web-services", "apple"])),
      InstanceGenerations: list(z.enum(["current", "previous"])),
      AllowedInstanceTypes: list(text, 400),
      ExcludedInstanceTypes: list(text, 400),
      BareMetal: inclusion,
      BurstablePerformance: inclusion,
      LocalStorage: inclusion,
      RequireHibernateSupport: flag,
      NetworkInterfaceCount: range,
      AcceleratorCount: range,
      AcceleratorTypes: list(text),
      AcceleratorManufacturers: list(text),
      AcceleratorNames: list(text),
      OnDemandMaxPricePercentageOverLowestPrice: int(),
      SpotMaxPricePercentageOverLowestPrice: int(),
    }),
  })
  .refine(
    (wanted) => !wanted.AllowedInstanceTypes?.length || !wanted.ExcludedInstanceTypes?.length,
    "Give either AllowedInstanceTypes or ExcludedInstanceTypes",
  );
export type InstanceRequirements = z.infer<typeof instanceRequirements>;

const within = (value: number, { Min = 0, Max = value }: z.infer<typeof range> = {}): boolean =>
  value >= Min && value <= Max;
const among = (value: string | undefined, wanted: string[] = []): boolean =>
  wanted.length === 0 || anyOf(wanted)(value ?? "");
const admits = (has: boolean, rule: z.infer<typeof inclusion>): boolean =>
  rule === "included" || has === (rule === "required");

function matches(type: InstanceType, wanted: InstanceRequirements): boolean {
  const { name, cpus, memoryMiB, gpus } = type;
  return [
    within(cpus, wanted.VCpuCount),
    within(memoryMiB, wanted.MemoryMiB),
    within(memoryMiB / 1024 / cpus, wanted.MemoryGiBPerVCpu),
    among(type.manufacturer, wanted.CpuManufacturers),
    among("current", wanted.InstanceGenerations),
    among(name, wanted.AllowedInstanceTypes),
    !anyOf(wanted.ExcludedInstanceTypes ?? [])(name),
    admits(false, wanted.BareMetal ?? "excluded"),
    admits(type.burstable, wanted.BurstablePerformance ?? "excluded"),
    admits(type.localStorage, wanted.LocalStorage ?? "included"),
    type.hibernates || !wanted.RequireHibernateSupport,
    within(type.interfaces, wanted.NetworkInterfaceCount),
    within(gpus, wanted.AcceleratorCount),
    among(gpus > 0 ? "gpu" : undefined, wanted.AcceleratorTypes),
    among(gpus > 0 ? "nvidia" : undefined, wanted.AcceleratorManufacturers),
    among(type.gpuName?.toLowerCase(), wanted.AcceleratorNames),
  ].every(Boolean);
}

/** Price protection is left to whoever launches. */
export function typesMatching(wanted: InstanceRequirements, architectures: string[]): InstanceType[] {
  return [...INSTANCE_TYPES.values()].filter(
    (type) => architectures.includes(type.architecture) && matches(type, wanted),
  );
}
