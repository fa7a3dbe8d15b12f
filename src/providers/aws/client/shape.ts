// What AWS can tell of a group's next machine.

import type { AutoScalingGroup } from "@aws-sdk/client-auto-scaling";
import { DescribeAvailabilityZonesCommand } from "@aws-sdk/client-ec2";
import type { Nodegroup } from "@aws-sdk/client-eks";
import { LABELS } from "../../../api/marks.ts";
import { isQuantity } from "../../../api/node-group-spec.ts";
import type { Taint } from "../../../api/objects.ts";
import { OS, REGION, ZONE_ID } from "../../../api/well-known-labels.ts";
import { type MachineShape, ZONE_PLACEHOLDER } from "../../../inventory/machine-shape.ts";
import { TerminalError } from "../../../runtime/errors.ts";
import { HOUR } from "../../../runtime/time.ts";
import { kubeletSettingsIn, parseTaint } from "../../kubelet-settings.ts";
import type { Aws } from "./clients.ts";
import { imageOf, nodeDiskOf } from "./image.ts";
import { describeTypes, type Hardware, minimumsOf, typesOf } from "./instance-types.ts";
import type { LaunchSettings } from "./launch-settings.ts";
import { eksAllocatable } from "./shape-allocatable.ts";

export type Declared = Pick<MachineShape, "labels" | "taints" | "resources">;
/** What AWS returns for one group. */
export interface GroupResources {
  name: string;
  asg: AutoScalingGroup;
  eks?: Nodegroup;
  /** Read only for a group that we size or that has a pool. */
  launch?: LaunchSettings;
}

const EKS_EFFECTS: Record<string, string> = {
  NO_SCHEDULE: "NoSchedule",
  NO_EXECUTE: "NoExecute",
  PREFER_NO_SCHEDULE: "PreferNoSchedule",
};

const WINDOWS_BUILDS: Record<string, string> = { 2019: "10.0.17763", 2022: "10.0.20348", 2025: "10.0.26100" };

/** Their kubelets reserve nothing, and allow the usual number of pods. */
const NOT_EKS = /\b(kubeadm|k3s|rke2)\b/;

/** The stock autoscaler's tags of one kind. The EKS node group's outrank the Auto Scaling group's. */
function tagged({ asg, eks }: GroupResources, kind: string): [string, string][] {
  const prefix = `k8s.io/cluster-autoscaler/node-template/${kind}/`;
  const own = (asg.Tags ?? []).map(({ Key = "", Value = "" }) => [Key, Value] as const);
  return [...new Map([...own, ...Object.entries(eks?.tags ?? {})])]
    .flatMap(([key, value]): [string, string][] =>
      key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [],
    )
    .sort();
}

const taggedTaints = (owner: GroupResources): Taint[] =>
  tagged(owner, "taint").flatMap(([key, text]) => parseTaint(`${key}=${text}`));

const eksTaints = (eks: Nodegroup | undefined): Taint[] =>
  (eks?.taints ?? []).map(({ key = "", value, effect = "" }) => ({
    key,
    value,
    effect: EKS_EFFECTS[effect] ?? effect,
  }));

/** What the group's owner has said about its nodes: to EKS, or in tags. */
export function declaredFor(owner: GroupResources): Declared {
  const { eks } = owner;
  const eksLabels = eks && {
    "eks.amazonaws.com/nodegroup": eks.nodegroupName ?? "",
    "eks.amazonaws.com/capacityType": eks.capacityType ?? "ON_DEMAND",
    ...(eks.amiType?.startsWith("WINDOWS") && { [OS]: "windows" }),
    ...eks.labels,
  };
  const resources = tagged(owner, "resources").filter(([, text]) => isQuantity(text));
  return {
    labels: { ...eksLabels, ...Object.fromEntries(tagged(owner, "label")) },
    taints: [...eksTaints(eks), ...taggedTaints(owner)],
    resources: Object.fromEntries(resources),
  };
}

function zoneIdsOf(aws: Aws): Promise<Record<string, string> | undefined> {
  return aws.cache.optional("ec2:DescribeAvailabilityZones", HOUR, async () => {
    const { AvailabilityZones = [] } = await aws.ec2.send(new DescribeAvailabilityZonesCommand({}));
    return Object.fromEntries(
      AvailabilityZones.flatMap(({ ZoneName, ZoneId }) => (ZoneId ? [[ZoneName, ZoneId]] : [])),
    );
  });
}

/** The smallest first. */
async function hardwareOf(aws: Aws, launch: LaunchSettings, eks: Nodegroup | undefined): Promise<Hardware[]> {
  const known = await (launch.options.length > 0
    ? typesOf(aws, launch)
    : describeTypes(aws, eks?.instanceTypes ?? []));
  const minimums = (): Promise<Hardware[]> =>
    Promise.all(
      launch.options.flatMap(({ requirements }) =>
        requirements ? minimumsOf(aws, launch, requirements) : [],
      ),
    );
  return (known ?? (await minimums()))
    .map((type) => ({ ...type, cpus: launch.cpus ?? type.cpus }))
    .sort((a, b) => a.cpus - b.cpus || a.memoryMiB - b.memoryMiB);
}

async function systemLabels(aws: Aws, launch: LaunchSettings, eks: Nodegroup | undefined): Promise<object> {
  const image = await imageOf(aws, launch);
  const windows =
    eks?.amiType?.startsWith("WINDOWS") ||
    image?.Platform?.toLowerCase() === "windows" ||
    launch.userData.includes("<powershell>");
  const [, year = ""] = /windows\D+(\d{4})/i.exec(`${eks?.amiType} ${image?.Name}`) ?? [];
  const build = WINDOWS_BUILDS[year];
  return windows ? { [OS]: "windows", ...(build && { "node.kubernetes.io/windows-build": build }) } : {};
}

/** AWS picks among a group's types, so this is the least that any of them has. */
export async function shapeOf(aws: Aws, cloud: GroupResources & { zones: string[] }): Promise<MachineShape> {
  const { launch, eks, name, zones } = cloud;
  const types = launch ? await hardwareOf(aws, launch, eks) : [];
  const [smallest] = types;
  if (!launch || !smallest) {
    const message = `Auto Scaling group "${name}" names no instance type, so its nodes cannot be foreseen. Give its launch template one.`;
    throw new TerminalError("UnknownShape", message);
  }
  const { userData, lifecycle } = launch;
  const kubelet = await aws.cache.get(`user data ${userData}`, HOUR, async () => kubeletSettingsIn(userData));
  const bottlerocket = eks?.amiType?.startsWith("BOTTLEROCKET") || kubelet.bottlerocket === true;
  const [disk, system, zoneIds] = await Promise.all([
    nodeDiskOf(aws, launch, bottlerocket),
    systemLabels(aws, launch, eks),
    zoneIdsOf(aws),
  ]);
  const least = (amountOf: (type: Hardware) => number): number => Math.min(...types.map(amountOf));
  const diskGiB = eks?.diskSize ?? disk?.sizeGiB;
  const { maxPods } = kubelet;
  const declared = declaredFor(cloud);
  const addresses = least(({ network }) => (network?.addresses ?? 2) - 1);
  return {
    instanceType: smallest.name,
    instanceTypes: smallest.name ? types.flatMap((type) => type.name ?? []) : undefined,
    atLeast: !smallest.name,
    architecture: smallest.architecture,
    cpus: smallest.cpus,
    memoryMiB: least(({ memoryMiB }) => memoryMiB),
    diskGiB,
    zoneIds,
    labels: {
      [ZONE_ID]: ZONE_PLACEHOLDER,
      [REGION]: /^[a-z-]+-\d+/.exec(zones[0] ?? "")?.[0] ?? "",
      ...(lifecycle && { [LABELS.lifecycle]: lifecycle, [LABELS.eksctlLifecycle]: lifecycle }),
      ...system,
      ...kubelet.labels,
      ...declared.labels,
    },
    taints: taggedTaints(cloud),
    bootTaints: [...eksTaints(eks), ...kubelet.taints],
    resources: {
      ...(NOT_EKS.test(userData)
        ? maxPods && { pods: String(maxPods) }
        : eksAllocatable(types, { diskGiB, maxPods, managed: eks !== undefined })),
      ...(types.some(({ gpus }) => gpus > 0) && { "nvidia.com/gpu": String(least(({ gpus }) => gpus)) }),
      ...declared.resources,
    },
    // A Windows node's pods get the addresses of its one interface.
    windowsResources: { "vpc.amazonaws.com/PrivateIPv4Address": String(addresses) },
  };
}
