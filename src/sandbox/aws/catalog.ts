export const ACCOUNT_ID = "123456789012";
export const REGION = "us-east-1";
export const ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"] as const;

/** An account's zone names are dealt out over the ids in no particular order. */
const ZONE_IDS: Record<string, string> = {
  "us-east-1a": "use1-az6",
  "us-east-1b": "use1-az1",
  "us-east-1c": "use1-az2",
};

export function zoneIdOf(zone: string): string {
  return ZONE_IDS[zone] ?? "";
}

export function arnOf(service: string, resource: string): string {
  return `arn:aws:${service}:${REGION}:${ACCOUNT_ID}:${resource}`;
}

export function subnetOf(zone: string): string {
  return `subnet-0000000000000000${zone.at(-1)}`;
}

/** Any subnet id is accepted. One that ends in a, b or c lies in that zone; others are dealt out in turn. */
export function zonesOfSubnets(subnets: string[]): string[] {
  const zones = subnets.map(
    (subnet, index) =>
      ZONES.find((zone) => zone.at(-1) === subnet.at(-1)) ?? ZONES[index % ZONES.length] ?? "",
  );
  return [...new Set(zones)];
}

export interface InstanceType {
  name: string;
  architecture: "x86_64" | "arm64";
  cpus: number;
  memoryMiB: number;
  gpus: number;
  gpuName?: string;
  manufacturer: "intel" | "amd" | "amazon-web-services";
  burstable: boolean;
  localStorage: boolean;
  hibernates: boolean;
  interfaces: number;
  addressesPerInterface: number;
  /** In no currency: it only ranks the types, about as AWS's prices do. */
  price: number;
}

const CPUS = {
  large: 2,
  xlarge: 4,
  "2xlarge": 8,
  "4xlarge": 16,
  "8xlarge": 32,
  "12xlarge": 48,
  "16xlarge": 64,
};
const GIB_PER_CPU = { c: 2, m: 4, r: 8 };
const GENERATIONS = ["5", "5a", "6i", "6a", "6g", "7i", "7g"];
const BURSTABLE_GIB = { micro: 1, small: 2, medium: 4, large: 8, xlarge: 16, "2xlarge": 32 };

/** Network interfaces and the addresses of each: by type, or else by size. */
const NETWORKS: [names: RegExp, interfaces: number, addresses: number][] = [
  [/\.micro$/, 2, 2],
  [/^t3a\.small$/, 2, 4],
  [/\.small$/, 3, 4],
  [/\.medium$/, 3, 6],
  [/^t.*\.large$/, 3, 12],
  [/\.large$|^g4dn\.[24]?xlarge$/, 3, 10],
  [/\.2?xlarge$|^g4dn\.(8|16)xlarge$/, 4, 15],
  [/^g5\.12xlarge$|^[^g].*\.16xlarge$/, 15, 50],
];
const MAKERS = { a: "amd", g: "amazon-web-services" } as const;
const PRICE_FACTORS = { intel: 10, amd: 9, "amazon-web-services": 8 };
const MAX_HIBERNATED_GIB = 150;

function typeOf(name: string, cpus: number, gib: number, gpus = 0): InstanceType {
  const maker = /^[a-z]\d([ag])\./.exec(name)?.[1] as keyof typeof MAKERS | undefined;
  const manufacturer = maker ? MAKERS[maker] : "intel";
  const burstable = name.startsWith("t");
  const [, interfaces = 8, addressesPerInterface = 30] = NETWORKS.find(([names]) => names.test(name)) ?? [];
  return {
    name,
    architecture: maker === "g" ? "arm64" : "x86_64",
    cpus,
    memoryMiB: gib * 1024,
    gpus,
    manufacturer,
    burstable,
    localStorage: gpus > 0,
    hibernates: gpus === 0 && gib < MAX_HIBERNATED_GIB,
    interfaces,
    addressesPerInterface,
    price: (cpus * (burstable ? 4 : 10) + gib + gpus * 100) * PRICE_FACTORS[manufacturer],
  };
}

const general = Object.entries(GIB_PER_CPU).flatMap(([series, gib]) =>
  GENERATIONS.flatMap((generation) =>
    Object.entries(CPUS).map(([size, cpus]) => typeOf(`${series}${generation}.${size}`, cpus, cpus * gib)),
  ),
);
const burstable = ["t3", "t3a", "t4g"].flatMap((family) =>
  Object.entries(BURSTABLE_GIB).map(([size, gib]) => typeOf(`${family}.${size}`, Math.max(2, gib / 4), gib)),
);
const accelerated = Object.entries({ g4dn: "T4", g5: "A10G" }).flatMap(([family, gpuName]) =>
  Object.entries(CPUS)
    .filter(([size]) => size !== "large")
    .map(([size, cpus]) => ({
      ...typeOf(`${family}.${size}`, cpus, cpus * 4, size === "12xlarge" ? 4 : 1),
      gpuName,
    })),
);

export const INSTANCE_TYPES: ReadonlyMap<string, InstanceType> = new Map(
  [...general, ...burstable, ...accelerated]
    .filter(({ name }) => !/^c5\.(8|16)xlarge$/.test(name))
    .map((type) => [type.name, type]),
);
