// The seam between the simulated clouds, which own machines, and the host, which runs what is on them.

import type { Clock } from "../runtime/time.ts";

export interface MachineSpec {
  cloud: "aws" | "gcp";
  /** The EC2 instance id, or the GCE instance's numeric id: unique, even where a name recurs. */
  id: string;
  nodeName: string;
  providerId: string;
  region: string;
  zone: string;
  /** AWS's name for the zone that is the same in every account. */
  zoneId?: string;
  instanceType: string;
  architecture: "amd64" | "arm64";
  cpus: number;
  memoryMiB: number;
  diskGiB: number;
  gpus: number;
  /** The kubelet's own default, if undefined. */
  maxPods?: number;
  /** Set where it runs Windows, whose pods each ask for one of these addresses. */
  windows?: { addresses: number };
  /** What the kubelet registers with, beyond the well-known labels. */
  labels: Record<string, string>;
  taints: { key: string; value?: string; effect: string }[];
  /** This machine's own metadata service, as `http://127.0.0.1:PORT`. */
  metadataUrl: string;
  /** Decoded EC2 user data, or the GCE startup script. */
  userData: string;
  /** A kubeadm token that the machine must present to join. Without one it joins freely. */
  joinToken?: string;
  /** The machine boots, but its kubelet never reaches the cluster. */
  neverJoins?: boolean;
  /** Its pods run, but never become Ready. */
  podsNeverReady?: boolean;
  /** Its Node has no `spec.providerID`, as in a cluster without a cloud provider. */
  omitsProviderId?: boolean;
  /** False while a boot gate holds the kubelet back. The host asks until it is true. */
  mayStartKubelet(): boolean;
}

export interface PowerOff {
  /** A hibernated kubelet resumes as it was, and does not register again. */
  state: "stopped" | "hibernated" | "terminated";
  /** `request`: an API call led to it, such as a lowered size. `cloud`: a reclaim, preemption or fault. */
  cause: "request" | "cloud";
  /** The access key id or bearer token behind that call. */
  caller?: string;
}

/** What a managed service does to a machine's Node. Each makes one attempt, and tells whether it is done. */
export interface NodeControl {
  isReady(id: string): Promise<boolean>;
  setCordon(id: string, on: boolean): Promise<boolean>;
  setTaint(id: string, taint: MachineSpec["taints"][number], on: boolean): Promise<boolean>;
  /** Done once no workload is left. */
  evictAll(id: string): Promise<boolean>;
}

export interface MachineHost {
  /** Undefined where there is no cluster. */
  nodes?: NodeControl;
  /** The operating system is up: after a first boot, a restart, a reboot or a resume. */
  powerOn(machine: MachineSpec): void;
  /** Also called for a machine that is already off, when it is terminated. */
  powerOff(id: string, how: PowerOff): void;
}

export interface CloudOptions {
  host: MachineHost;
  /** From launch to `powerOn`. */
  bootSeconds: number;
  /** The same for a stopped or hibernated machine. */
  resumeSeconds: number;
  /** Makes the cloud's own choices repeatable. */
  seed?: number;
  /** The system's, unless a test wants to move time forward. */
  clock?: Clock;
}

export const INTERRUPTION_KINDS = ["spot", "rebalance", "maintenance", "preempt"] as const;
export type InterruptionKind = (typeof INTERRUPTION_KINDS)[number];

export interface CloudCall {
  /** The IAM action or permission, such as `autoscaling:SetDesiredCapacity` or `compute.instances.list`. */
  action: string;
  /** The access key id or bearer token. */
  caller: string;
  params: Record<string, unknown>;
  at: number;
  /** The error code, where the call was refused. */
  error?: string;
}

export interface SimulatedCloud {
  /** The variables that point SDKs, CLIs and nodetide at this cloud. */
  env: Record<string, string>;
  /** The latest calls to its APIs, oldest first. */
  calls: CloudCall[];
  /** Returns a sentence that says what will now happen. Throws if the kind does not apply. */
  interrupt(machineId: string, kind: InterruptionKind): string;
  close(): Promise<void>;
}
