// Images, and the volumes that an instance gets from its image and its launch data.

import type { Account } from "../account.ts";
import type { InstanceType } from "../catalog.ts";
import type { LaunchData } from "./launch-data.ts";

export interface Image {
  family: "amazon-linux" | "bottlerocket" | "ubuntu" | "windows";
  architecture: InstanceType["architecture"];
  /** GiB by device name. The first is the root volume. */
  volumes: Record<string, number>;
  encrypted: boolean;
}

export const BOTTLEROCKET_DATA_DEVICE = "/dev/xvdb";

const VOLUMES: Record<Image["family"], Image["volumes"]> = {
  "amazon-linux": { "/dev/xvda": 20 },
  bottlerocket: { "/dev/xvda": 2, [BOTTLEROCKET_DATA_DEVICE]: 20 },
  ubuntu: { "/dev/sda1": 20 },
  windows: { "/dev/sda1": 50 },
};

/** Every id exists. Words in it say what the image is, as in `ami-bottlerocket-arm64`. */
export function imageOf(id = ""): Image {
  const family =
    (Object.keys(VOLUMES) as Image["family"][]).find((name) => id.includes(name)) ?? "amazon-linux";
  return {
    family,
    architecture: id.includes("arm") ? "arm64" : "x86_64",
    volumes: VOLUMES[family],
    encrypted: !id.includes("unencrypted"),
  };
}

export function rootDeviceOf({ volumes }: Image): string {
  return Object.keys(volumes)[0] ?? "";
}

/** A mapping changes the image's volume of the same device name, wherever it stands in the list. */
export function volumeOf(data: LaunchData, device?: string): { gib: number; encrypted: boolean } | undefined {
  const image = imageOf(data.ImageId);
  const name = device ?? rootDeviceOf(image);
  const ebs = data.BlockDeviceMappings?.find(({ DeviceName }) => DeviceName === name)?.Ebs;
  const gib = ebs?.VolumeSize ?? image.volumes[name];
  return gib === undefined ? undefined : { gib, encrypted: ebs?.Encrypted ?? image.encrypted };
}

/** The first of hibernation's prerequisites that an instance would miss. */
export function hibernationProblem(
  { encryptsVolumes }: Account,
  type: InstanceType,
  data: LaunchData,
): string | undefined {
  const root = volumeOf(data);
  if (!type.hibernates) return `The instance type ${type.name} does not support hibernation.`;
  if (!root?.encrypted && !encryptsVolumes)
    return "For hibernation, the root device volume must be encrypted.";
  return (root?.gib ?? 0) * 1024 > type.memoryMiB
    ? undefined
    : "For hibernation, the root device volume must be larger than the instance's memory.";
}
