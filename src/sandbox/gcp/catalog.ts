// What exists before anyone calls: the project, its zones and the machine types.

export const PROJECT = "sandbox";
export const PROJECT_NUMBER = "123456789012";
export const REGION = "us-central1";
export const ZONES = ["a", "b", "c"].map((letter) => `${REGION}-${letter}`);

/** A resource's name in messages. `path` is such as `zones/us-central1-a/instances/web`. */
export const resourceName = (path: string): string => `projects/${PROJECT}/${path}`;

/** Links name this host whichever was called, so a client that follows one leaves its endpoint. */
export const link = (path: string): string => `https://www.googleapis.com/compute/v1/${resourceName(path)}`;

/** The path within the project that a full or partial URL names. */
export function pathOf(url: string): string {
  return url
    .replace(/^https:\/\/(www|compute)\.googleapis\.com\/compute\/v1/, "")
    .replace(new RegExp(`^/?(projects/(${PROJECT}|${PROJECT_NUMBER})/)?`), "");
}

export const lastSegment = (url: string): string => url.slice(url.lastIndexOf("/") + 1);

/** Compute Engine writes Pacific time, with its offset. */
export function timestamp(at: number): string {
  return new Date(at - 8 * 3_600_000).toISOString().replace("Z", "-08:00");
}

export interface MachineType {
  name: string;
  guestCpus: number;
  memoryMb: number;
  isSharedCpu: boolean;
  architecture: "X86_64" | "ARM64";
  accelerators?: { guestAcceleratorType: string; guestAcceleratorCount: number }[];
}

function machineType(name: string, guestCpus: number, memoryGiB: number): MachineType {
  const architecture = name.startsWith("t2a-") ? "ARM64" : "X86_64";
  return { name, guestCpus, memoryMb: memoryGiB * 1024, isSharedCpu: false, architecture };
}

const GIB_PER_CPU = {
  "e2-standard": 4,
  "e2-highmem": 8,
  "e2-highcpu": 1,
  "n1-standard": 3.75,
  "n2-standard": 4,
  "n2-highmem": 8,
  "n2-highcpu": 1,
  "n2d-standard": 4,
  "t2a-standard": 4,
};

export const MACHINE_TYPES: readonly MachineType[] = [
  ...Object.entries(GIB_PER_CPU).flatMap(([family, ratio]) =>
    [2, 4, 8, 16].map((cpus) => machineType(`${family}-${cpus}`, cpus, cpus * ratio)),
  ),
  { ...machineType("e2-micro", 2, 1), isSharedCpu: true },
  { ...machineType("e2-small", 2, 2), isSharedCpu: true },
  { ...machineType("e2-medium", 2, 4), isSharedCpu: true },
  {
    ...machineType("g2-standard-4", 4, 16),
    accelerators: [{ guestAcceleratorType: "nvidia-l4", guestAcceleratorCount: 1 }],
  },
];

export const findMachineType = (name: string): MachineType | undefined =>
  MACHINE_TYPES.find((type) => type.name === name);
