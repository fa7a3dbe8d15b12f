import { LABELS } from "../../../api/marks.ts";
import type { MachineShape } from "../../../inventory/machine-shape.ts";
import { kubeletSettingsIn } from "../../kubelet-settings.ts";
import { lifecycleOf, metadataValue } from "../client/resources.ts";
import { countGpus, type GcpSpec, type ResolvedInstanceTemplate, templateOnlyModelOf } from "./overrides.ts";

export function shapeOf(spec: GcpSpec, template: ResolvedInstanceTemplate): MachineShape {
  const { properties, machineType } = template;
  const { diskSizeGb, sourceImage = "" } = properties.disks?.find(({ boot }) => boot)?.initializeParams ?? {};
  const gpus = countGpus(template);
  const provisioningModel = spec.provisioningModel === "Spot" ? "SPOT" : templateOnlyModelOf(template);
  const kubelet = kubeletSettingsIn(metadataValue(properties, "startup-script") ?? "");
  const isWindows =
    /windows-(cloud|\d{4})/.test(sourceImage) ||
    properties.metadata?.items?.some(({ key }) => /^(windows-startup|sysprep-specialize)-script/.test(key));
  return {
    instanceType: machineType.name,
    architecture: machineType.architecture === "ARM64" ? "arm64" : "amd64",
    cpus: machineType.guestCpus,
    memoryMiB: machineType.memoryMb,
    diskGiB: diskSizeGb === undefined ? undefined : Number(diskSizeGb),
    labels: {
      ...kubelet.labels,
      ...(isWindows && { "kubernetes.io/os": "windows" }),
      [LABELS.lifecycle]: lifecycleOf({ scheduling: { provisioningModel } }),
    },
    taints: [],
    bootTaints: kubelet.taints,
    resources: {
      ...(gpus > 0 && { "nvidia.com/gpu": String(gpus) }),
      ...(kubelet.maxPods && { pods: String(kubelet.maxPods) }),
    },
  };
}
