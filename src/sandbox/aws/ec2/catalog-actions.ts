import { z } from "zod";
import { action, filters, int, list, optional, text } from "../action.ts";
import { INSTANCE_TYPES, type InstanceType, REGION, subnetOf, ZONES } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { filtered, pageOf } from "../listing.ts";

function describeType({ name, architecture, cpus, memoryMiB, gpus, gpuName }: InstanceType): object {
  return {
    InstanceType: name,
    CurrentGeneration: true,
    SupportedUsageClasses: ["on-demand", "spot"],
    ProcessorInfo: { SupportedArchitectures: [architecture] },
    VCpuInfo: { DefaultVCpus: cpus },
    MemoryInfo: { SizeInMiB: memoryMiB },
    GpuInfo: gpus > 0 ? { Gpus: [{ Name: gpuName, Manufacturer: "NVIDIA", Count: gpus }] } : undefined,
  };
}

const range = z.strictObject(optional({ Min: int(), Max: int() }));
const within = (value: number, { Min = 0, Max = value }: z.infer<typeof range> = {}): boolean =>
  value >= Min && value <= Max;

export const catalogActions = {
  DescribeInstanceTypes: action(
    optional({ InstanceTypes: list(text, 100), Filters: filters, MaxResults: int(5, 100), NextToken: text }),
    ({ InstanceTypes: names = [], Filters, MaxResults: size = 100, NextToken: token }, { account }) => {
      const unknown = names.filter((name) => !INSTANCE_TYPES.has(name));
      if (unknown.length > 0) {
        throw new AwsError(
          "InvalidInstanceType",
          `The following supplied instance types do not exist: [${unknown.join(", ")}]`,
        );
      }
      const named = [...INSTANCE_TYPES.values()].filter(
        ({ name }) => names.length === 0 || names.includes(name),
      );
      const all = filtered(named, Filters, { fields: { "instance-type": ({ name }) => name } });
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ name }) => name });
      return { InstanceTypes: items.map(describeType), NextToken };
    },
  ),

  GetInstanceTypesFromInstanceRequirements: action(
    {
      ArchitectureTypes: list(text),
      VirtualizationTypes: list(z.literal("hvm")),
      InstanceRequirements: z.strictObject({
        VCpuCount: range,
        MemoryMiB: range,
        AcceleratorCount: range.optional(),
      }),
      ...optional({ MaxResults: int(1, 1000), NextToken: text }),
    },
    (
      { ArchitectureTypes, InstanceRequirements: wanted, MaxResults: size = 1000, NextToken: token },
      { account },
    ) => {
      const all = [...INSTANCE_TYPES.values()].filter(
        ({ architecture, cpus, memoryMiB, gpus }) =>
          ArchitectureTypes.includes(architecture) &&
          within(cpus, wanted.VCpuCount) &&
          within(memoryMiB, wanted.MemoryMiB) &&
          within(gpus, wanted.AcceleratorCount),
      );
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ name }) => name });
      return { InstanceTypes: items.map(({ name }) => ({ InstanceType: name })), NextToken };
    },
  ),

  // Every image id exists.
  DescribeImages: action({ ImageIds: list(text) }, ({ ImageIds }) => ({
    Images: ImageIds.map((ImageId) => ({
      ImageId,
      State: "available",
      Architecture: "x86_64",
      VirtualizationType: "hvm",
      RootDeviceType: "ebs",
      RootDeviceName: "/dev/xvda",
    })),
  })),

  DescribeAvailabilityZones: action({}, () => ({
    AvailabilityZones: ZONES.map((ZoneName) => ({ ZoneName, RegionName: REGION, State: "available" })),
  })),

  DescribeSubnets: action({}, () => ({
    Subnets: ZONES.map((zone) => ({ SubnetId: subnetOf(zone), AvailabilityZone: zone, State: "available" })),
  })),
};
