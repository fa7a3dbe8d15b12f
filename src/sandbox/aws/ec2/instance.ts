import type { MachineSpec, PowerOff } from "../../machine.ts";
import type { Fleet } from "../account.ts";
import { arnOf, type InstanceType } from "../catalog.ts";
import { AwsError } from "../errors.ts";
import type { LaunchData } from "./launch-data.ts";

export const STATE_CODES = {
  pending: 0,
  running: 16,
  "shutting-down": 32,
  terminated: 48,
  stopping: 64,
  stopped: 80,
};
export type InstanceState = keyof typeof STATE_CODES;

/** Why a machine is powered off, and at whose request. */
export type Cause = Omit<PowerOff, "state">;
export const BY_CLOUD: Cause = { cause: "cloud" };
export const requestBy = (caller: string): Cause => ({ cause: "request", caller });

export interface Registration extends Pick<MachineSpec, "labels" | "taints"> {
  /** By EKS, which caps the number of pods. */
  managed?: boolean;
}

export interface Maintenance {
  id: string;
  code: "system-reboot" | "instance-reboot" | "system-maintenance" | "instance-stop" | "instance-retirement";
  notBefore: Date;
  state: "active" | "completed" | "canceled";
}

export interface Instance {
  id: string;
  reservationId: string;
  type: InstanceType;
  zone: string;
  privateIp: string;
  spot: boolean;
  data: LaunchData;
  tags: Map<string, string>;
  /** What its group has its kubelet register with, beside what the user data says. */
  registration?: Registration;
  /** Only a record: it has no host and no metadata service. */
  bare?: boolean;
  state: InstanceState;
  launchedAt: Date;
  /** Set while its operating system is up. */
  bootedAt?: number;
  /** Counts changes of power, so that the steps of an overtaken one are dropped. */
  powerEpoch: number;
  /** Bottlerocket's gate has opened once, and holds no more. */
  gatePassed?: boolean;
  groupName?: string;
  targetLifecycleState?: string;
  reclaimAt?: Date;
  rebalanceAdvisedAt?: Date;
  maintenance: Maintenance[];
}

export function hostnameOf({ privateIp }: Instance): string {
  return `ip-${privateIp.replaceAll(".", "-")}.ec2.internal`;
}

export function providerIdOf({ zone, id }: Instance): string {
  return `aws:///${zone}/${id}`;
}

export function instanceArn(id: string): string {
  return arnOf("ec2", `instance/${id}`);
}

export function isGone({ state }: Instance): boolean {
  return state === "shutting-down" || state === "terminated";
}

/** One bad id fails the whole call. */
export function findInstances({ instances }: Fleet, ids: string[]): Instance[] {
  const malformed = ids.find((id) => !/^i-([0-9a-f]{8}|[0-9a-f]{17})$/.test(id));
  if (malformed !== undefined) {
    throw new AwsError("InvalidInstanceID.Malformed", `Invalid id: "${malformed}"`);
  }
  const missing = ids.filter((id) => !instances.has(id));
  if (missing.length > 0) {
    const subject = missing.length > 1 ? `IDs '${missing.join(", ")}' do` : `ID '${missing[0]}' does`;
    throw new AwsError("InvalidInstanceID.NotFound", `The instance ${subject} not exist`);
  }
  return [...new Set(ids)].flatMap((id) => instances.get(id) ?? []);
}

export function findInstance(fleet: Fleet, id: string): Instance {
  return findInstances(fleet, [id])[0] as Instance;
}
