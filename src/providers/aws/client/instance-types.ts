// The kinds of machine that a group may launch.

import type { InstanceRequirements } from "@aws-sdk/client-auto-scaling";
import {
  type _InstanceType,
  type ArchitectureType,
  type InstanceRequirementsRequest,
  type InstanceTypeInfo,
  paginateDescribeInstanceTypes,
  paginateGetInstanceTypesFromInstanceRequirements,
} from "@aws-sdk/client-ec2";
import { chunks } from "../../../runtime/collections.ts";
import { HOUR } from "../../../runtime/time.ts";
import type { Aws } from "./clients.ts";
import { imageOf } from "./image.ts";
import type { LaunchSettings } from "./launch-settings.ts";

export interface Hardware {
  /** Undefined where only a group's requirements are known. */
  name?: string;
  architecture: "amd64" | "arm64";
  cpus: number;
  memoryMiB: number;
  /** NVIDIA's. */
  gpus: number;
  /** The default network card's interfaces, and the addresses of each. */
  network?: { interfaces: number; addresses: number };
}

const LEAST_MEMORY_MIB = 512;

function hardwareOf(info: InstanceTypeInfo): Hardware {
  const {
    NetworkCards,
    DefaultNetworkCardIndex = 0,
    Ipv4AddressesPerInterface: addresses,
  } = info.NetworkInfo ?? {};
  const card = NetworkCards?.find(({ NetworkCardIndex }) => NetworkCardIndex === DefaultNetworkCardIndex);
  const interfaces = (card ?? info.NetworkInfo)?.MaximumNetworkInterfaces;
  const gpus = (info.GpuInfo?.Gpus ?? []).filter(({ Manufacturer }) => Manufacturer === "NVIDIA");
  return {
    name: info.InstanceType,
    architecture: info.ProcessorInfo?.SupportedArchitectures?.includes("arm64") ? "arm64" : "amd64",
    cpus: info.VCpuInfo?.DefaultVCpus ?? 0,
    memoryMiB: info.MemoryInfo?.SizeInMiB ?? 0,
    gpus: gpus.reduce((sum, { Count = 0 }) => sum + Count, 0),
    network: interfaces && addresses ? { interfaces, addresses } : undefined,
  };
}

/** In the order asked. */
export function describeTypes(aws: Aws, names: readonly string[]): Promise<Hardware[]> {
  return aws.cache.get(`ec2:DescribeInstanceTypes ${names.join()}`, 24 * HOUR, async () => {
    const found = new Map<string | undefined, Hardware>();
    for (const some of chunks([...new Set(names)], 100)) {
      const input = { InstanceTypes: some as _InstanceType[] };
      for await (const { InstanceTypes = [] } of paginateDescribeInstanceTypes({ client: aws.ec2 }, input)) {
        for (const info of InstanceTypes) found.set(info.InstanceType, hardwareOf(info));
      }
    }
    return names.flatMap((name) => found.get(name) ?? []);
  });
}

/** The image decides. Where it cannot be read, the makers that the group asks for tell. */
async function architectureFor(
  aws: Aws,
  launch: LaunchSettings,
  { CpuManufacturers: makers = [] }: InstanceRequirements,
): Promise<ArchitectureType> {
  const likely = makers.join() === "amazon-web-services" ? "arm64" : "x86_64";
  return (await imageOf(aws, launch))?.Architecture ?? likely;
}

async function namesMeeting(
  aws: Aws,
  launch: LaunchSettings,
  requirements: InstanceRequirements,
): Promise<string[] | undefined> {
  const input = {
    ArchitectureTypes: [await architectureFor(aws, launch, requirements)],
    VirtualizationTypes: ["hvm" as const],
    InstanceRequirements: requirements as InstanceRequirementsRequest,
  };
  const key = `ec2:GetInstanceTypesFromInstanceRequirements ${JSON.stringify(input)}`;
  return aws.cache.optional(key, HOUR, async () => {
    const names: string[] = [];
    for await (const page of paginateGetInstanceTypesFromInstanceRequirements({ client: aws.ec2 }, input)) {
      names.push(...(page.InstanceTypes ?? []).flatMap(({ InstanceType }) => InstanceType ?? []));
    }
    return names.length > 0 ? names.sort() : undefined;
  });
}

/** Undefined where the group gives requirements, and EC2 does not say which types meet them. */
export async function typesOf(aws: Aws, launch: LaunchSettings): Promise<Hardware[] | undefined> {
  const names: string[] = [];
  for (const { instanceType = "", requirements } of launch.options) {
    const some = requirements ? await namesMeeting(aws, launch, requirements) : [instanceType];
    if (!some) return undefined;
    names.push(...some);
  }
  return describeTypes(aws, names);
}

/** The least that a machine which meets the requirements has. */
export async function minimumsOf(
  aws: Aws,
  launch: LaunchSettings,
  requirements: InstanceRequirements,
): Promise<Hardware> {
  const { VCpuCount, MemoryMiB, MemoryGiBPerVCpu, AcceleratorCount, AcceleratorManufacturers } = requirements;
  const cpus = VCpuCount?.Min || 1;
  return {
    architecture: (await architectureFor(aws, launch, requirements)) === "arm64" ? "arm64" : "amd64",
    cpus,
    memoryMiB: Math.max(MemoryMiB?.Min ?? 0, cpus * 1024 * (MemoryGiBPerVCpu?.Min ?? 0), LEAST_MEMORY_MIB),
    gpus: AcceleratorManufacturers?.join() === "nvidia" ? (AcceleratorCount?.Min ?? 1) : 0,
  };
}
