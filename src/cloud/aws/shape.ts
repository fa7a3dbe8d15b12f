import { type _InstanceType, DescribeInstanceTypesCommand } from "@aws-sdk/client-ec2";
import { LABELS } from "../../api/marks.ts";
import type { Taint } from "../../api/objects.ts";
import { TerminalError } from "../../runtime/errors.ts";
import type { MachineShape } from "../provider.ts";
import type { Aws } from "./clients.ts";
import type { AwsGroup } from "./group.ts";
import { nodeDiskOf } from "./image.ts";

export type Declared = Pick<MachineShape, "labels" | "taints" | "resources">;

const EKS_EFFECTS: Record<string, string> = {
  NO_SCHEDULE: "NoSchedule",
  NO_EXECUTE: "NoExecute",
  PREFER_NO_SCHEDULE: "PreferNoSchedule",
};

/** What the group's owner has said about its nodes: to EKS, or in the stock autoscaler's tags. */
export function declaredFor({ asg, eks }: Pick<AwsGroup, "asg" | "eks">): Declared {
  const tagged = (kind: string): [string, string][] => {
    const prefix = `k8s.io/cluster-autoscaler/node-template/${kind}/`;
    return (asg.Tags ?? [])
      .flatMap(({ Key = "", Value = "" }): [string, string][] =>
        Key.startsWith(prefix) ? [[Key.slice(prefix.length), Value]] : [],
      )
      .sort();
  };
  const taggedTaints = tagged("taint").flatMap(([key, text]): Taint[] => {
    const [, value, effect] = /^(.*):(NoSchedule|NoExecute|PreferNoSchedule)$/.exec(text) ?? [];
    return effect ? [{ key, value: value || undefined, effect }] : [];
  });
  const eksTaints = (eks?.taints ?? []).map(({ key = "", value, effect = "" }) => ({
    key,
    value,
    effect: EKS_EFFECTS[effect] ?? effect,
  }));
  const eksLabels = eks && {
    "eks.amazonaws.com/nodegroup": eks.nodegroupName ?? "",
    "eks.amazonaws.com/capacityType": eks.capacityType ?? "ON_DEMAND",
    ...(eks.amiType?.startsWith("WINDOWS") && { "kubernetes.io/os": "windows" }),
    ...eks.labels,
  };
  return {
    labels: { ...eksLabels, ...Object.fromEntries(tagged("label")) },
    taints: [...eksTaints, ...taggedTaints],
    resources: Object.fromEntries(tagged("resources")),
  };
}

export async function shapeOf(aws: Aws, cloud: AwsGroup): Promise<MachineShape> {
  const { launch, eks, name, zones } = cloud;
  const instanceType = launch?.options[0]?.instanceType ?? eks?.instanceTypes?.[0];
  if (!instanceType) {
    const message = `Auto Scaling group "${name}" names no instance type, so its nodes cannot be foreseen. Keep one node running, with autoscaling.minSize: 1.`;
    throw new TerminalError("UnknownShape", message);
  }
  const command = new DescribeInstanceTypesCommand({ InstanceTypes: [instanceType as _InstanceType] });
  const [info] = (await aws.ec2.send(command)).InstanceTypes ?? [];
  if (!info)
    throw new TerminalError("UnknownShape", `EC2 does not describe the instance type ${instanceType}.`);
  const gpus = (info.GpuInfo?.Gpus ?? []).filter(({ Manufacturer }) => Manufacturer === "NVIDIA");
  const gpuCount = gpus.reduce((sum, { Count = 0 }) => sum + Count, 0);
  const { labels, taints, resources } = declaredFor(cloud);
  const lifecycle = launch?.lifecycle;
  return {
    instanceType,
    architecture: info.ProcessorInfo?.SupportedArchitectures?.includes("arm64") ? "arm64" : "amd64",
    cpus: info.VCpuInfo?.DefaultVCpus ?? 0,
    memoryMiB: info.MemoryInfo?.SizeInMiB ?? 0,
    diskGiB: launch && (await nodeDiskOf(aws, launch, false))?.sizeGiB,
    labels: {
      "topology.kubernetes.io/region": /^[a-z-]+-\d+/.exec(zones[0] ?? "")?.[0] ?? "",
      ...(lifecycle && { [LABELS.lifecycle]: lifecycle, [LABELS.eksctlLifecycle]: lifecycle }),
      ...labels,
    },
    taints,
    resources: { ...(gpuCount > 0 && { "nvidia.com/gpu": String(gpuCount) }), ...resources },
  };
}
