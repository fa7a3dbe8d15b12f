import { createHash } from "node:crypto";
import type { Node, Taint } from "../../api/objects.ts";
import type { MachineSpec } from "../machine.ts";

const GPU = "nvidia.com/gpu";
/** For someone who runs an agent of their own. */
const METADATA_URL = "sandbox.nodetide.io/metadata-url";
const MAX_PODS = 110;

type NodeStatus = NonNullable<Node["status"]>;

const digestOf = (machine: MachineSpec): Buffer => createHash("sha256").update(machine.id).digest();

const osOf = ({ windows }: MachineSpec): string => (windows ? "windows" : "linux");

export function addressOf(machine: MachineSpec): string {
  const named = /^ip-(\d+)-(\d+)-(\d+)-(\d+)/.exec(machine.nodeName);
  return (named?.slice(1) ?? [10, ...digestOf(machine).subarray(0, 3)]).join(".");
}

/** The labels that a kubelet also writes onto a Node that it takes over. */
export function wellKnownLabels(machine: MachineSpec): Record<string, string> {
  const diskZone = machine.cloud === "aws" ? "topology.ebs.csi.aws.com/zone" : "topology.gke.io/zone";
  return {
    "kubernetes.io/hostname": machine.nodeName,
    "kubernetes.io/os": osOf(machine),
    "kubernetes.io/arch": machine.architecture,
    "node.kubernetes.io/instance-type": machine.instanceType,
    "topology.kubernetes.io/region": machine.region,
    "topology.kubernetes.io/zone": machine.zone,
    [diskZone]: machine.zone,
    ...(machine.zoneId && { "topology.k8s.aws/zone-id": machine.zoneId }),
  };
}

/** What EKS and GKE hold back: 6% of the first core, 1% of the second, then 0.5% of two and 0.25% of the rest. */
const reservedMillicores = (cpus: number): number =>
  Math.ceil(60 + (cpus > 1 ? 10 : 0) + 5 * Math.min(Math.max(cpus - 2, 0), 2) + 2.5 * Math.max(cpus - 4, 0));

function resourcesOf(machine: MachineSpec, gpus: number): NodeStatus {
  const { cpus, memoryMiB, diskGiB, maxPods = MAX_PODS, windows } = machine;
  // The kernel keeps some of the advertised memory.
  const memory = Math.floor(memoryMiB * 0.95);
  // EKS reserves by the number of pods that the network interfaces allow, which grows with the cores.
  const reservedMiB = Math.min(355 + 11 * Math.min(Math.floor(cpus * 14.5), MAX_PODS), memory >> 1);
  const counts = {
    pods: String(maxPods),
    ...(windows && { "vpc.amazonaws.com/PrivateIPv4Address": String(windows.addresses) }),
    ...(gpus > 0 && { [GPU]: String(gpus) }),
  };
  return {
    capacity: {
      cpu: String(cpus),
      memory: `${memory * 1024}Ki`,
      "ephemeral-storage": `${diskGiB}Gi`,
      ...counts,
    },
    allocatable: {
      cpu: `${cpus * 1000 - reservedMillicores(cpus)}m`,
      memory: `${(memory - reservedMiB) * 1024}Ki`,
      "ephemeral-storage": String(Math.floor(Math.max(diskGiB * 0.9 - 1, 0) * 2 ** 30)),
      ...counts,
    },
  };
}

export function healthyConditions(now: Date): NodeStatus["conditions"] {
  return [
    { type: "MemoryPressure", status: "False", reason: "KubeletHasSufficientMemory" },
    { type: "DiskPressure", status: "False", reason: "KubeletHasNoDiskPressure" },
    { type: "PIDPressure", status: "False", reason: "KubeletHasSufficientPID" },
    { type: "Ready", status: "True", reason: "KubeletReady" },
  ].map((condition) => ({
    ...condition,
    message: "posted by a stand-in kubelet",
    lastHeartbeatTime: now.toISOString(),
    lastTransitionTime: now.toISOString(),
  }));
}

/** The Node that a kubelet registers at one boot of `machine`. */
export function nodeFor(
  machine: MachineSpec,
  boot: { id: string; kubeletVersion: string; gpus: number; taints: Taint[] },
): Pick<Node, "spec"> & { metadata: Record<string, unknown>; status: NodeStatus } {
  const machineId = digestOf(machine).toString("hex").slice(0, 32);
  return {
    metadata: {
      name: machine.nodeName,
      labels: { ...wellKnownLabels(machine), ...machine.labels },
      annotations: {
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        [METADATA_URL]: machine.metadataUrl,
      },
    },
    spec: {
      providerID: machine.omitsProviderId ? undefined : machine.providerId,
      taints: [...machine.taints, ...boot.taints],
    },
    status: {
      ...resourcesOf(machine, boot.gpus),
      conditions: healthyConditions(new Date()),
      addresses: [
        { type: "InternalIP", address: addressOf(machine) },
        { type: "InternalDNS", address: machine.nodeName },
        { type: "Hostname", address: machine.nodeName },
      ],
      nodeInfo: {
        architecture: machine.architecture,
        bootID: boot.id,
        containerRuntimeVersion: "sandbox://1",
        kernelVersion: "6.12.0",
        kubeProxyVersion: "",
        kubeletVersion: boot.kubeletVersion,
        machineID: machineId,
        operatingSystem: osOf(machine),
        osImage: "nodetide sandbox",
        systemUUID: machineId.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"),
      },
    },
  };
}
