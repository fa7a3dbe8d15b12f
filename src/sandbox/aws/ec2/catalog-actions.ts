import { z } from "zod";
import { action, filters, int, list, optional, text } from "../action.ts";
import { INSTANCE_TYPES, type InstanceType, REGION, subnetOf, ZONES, zoneIdOf } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import { filtered, pageOf } from "../listing.ts";
import { imageOf, rootDeviceOf } from "./images.ts";
import { instanceRequirements, typesMatching } from "./requirements.ts";

function describeType(type: InstanceType): object {
  const { name, architecture, cpus, memoryMiB, gpus, gpuName, interfaces } = type;
  return {
    InstanceType: name,
    CurrentGeneration: true,
    SupportedUsageClasses: ["on-demand", "spot"],
    ProcessorInfo: { SupportedArchitectures: [architecture] },
    VCpuInfo: { DefaultVCpus: cpus },
    MemoryInfo: { SizeInMiB: memoryMiB },
    GpuInfo: gpus > 0 ? { Gpus: [{ Name: gpuName, Manufacturer: "NVIDIA", Count: gpus }] } : undefined,
    NetworkInfo: {
      MaximumNetworkInterfaces: interfaces,
      MaximumNetworkCards: 1,
      DefaultNetworkCardIndex: 0,
      NetworkCards: [{ NetworkCardIndex: 0, MaximumNetworkInterfaces: interfaces }],
      Ipv4AddressesPerInterface: type.addressesPerInterface,
    },
    BurstablePerformanceSupported: type.burstable,
    HibernationSupported: type.hibernates,
    InstanceStorageSupported: type.localStorage,
  };
}

function describeImage(ImageId: string): object {
  const image = imageOf(ImageId);
  return {
    ImageId,
    Name: `${image.family}-${image.architecture}`,
    Platform: image.family === "windows" ? "windows" : undefined,
    State: "available",
    Architecture: image.architecture,
    VirtualizationType: "hvm",
    RootDeviceType: "ebs",
    RootDeviceName: rootDeviceOf(image),
    BlockDeviceMappings: Object.entries(image.volumes).map(([DeviceName, VolumeSize]) => ({
      DeviceName,
      Ebs: { VolumeSize, VolumeType: "gp3", Encrypted: image.encrypted, DeleteOnTermination: true },
    })),
  };
}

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
      InstanceRequirements: instanceRequirements,
      ...optional({ MaxResults: int(1, 1000), NextToken: text }),
    },
    (
      { ArchitectureTypes, InstanceRequirements: wanted, MaxResults: size = 1000, NextToken: token },
      { account },
    ) => {
      const all = typesMatching(wanted, ArchitectureTypes);
      const { items, NextToken } = pageOf(account, all, { token, size, keyOf: ({ name }) => name });
      return { InstanceTypes: items.map(({ name }) => ({ InstanceType: name })), NextToken };
    },
  ),

  // Every image id exists.
  DescribeImages: action({ ImageIds: list(text) }, ({ ImageIds }) => ({
    Images: ImageIds.map(describeImage),
  })),

  DescribeAvailabilityZones: action(
    optional({ ZoneNames: list(z.enum(ZONES)), Filters: filters }),
    ({ ZoneNames = [], Filters }) => ({
      AvailabilityZones: filtered<string>(ZoneNames.length > 0 ? ZoneNames : ZONES, Filters, {
        fields: { "zone-name": (zone) => zone, "zone-id": zoneIdOf, state: () => "available" },
      }).map((ZoneName) => ({
        ZoneName,
        ZoneId: zoneIdOf(ZoneName),
        ZoneType: "availability-zone",
        RegionName: REGION,
        State: "available",
      })),
    }),
  ),

  DescribeSubnets: action({}, () => ({
    Subnets: ZONES.map((zone) => ({
      SubnetId: subnetOf(zone),
      AvailabilityZone: zone,
      AvailabilityZoneId: zoneIdOf(zone),
      State: "available",
    })),
  })),
};
