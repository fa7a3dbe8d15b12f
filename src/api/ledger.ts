// The ledger is what nodetide intends for a group's size. It lives in the NodeGroup's status, and is written
// before the cloud is touched. Times are epoch milliseconds.

import type { GcpLedger } from "./gcp-ledger.ts";

export const LEDGER_VERSION = 2;

/** Each has a file in disruption/methods/. */
export type RemovalReason = string;

/** A removal can be cancelled up to `Drained`. It is then dropped, and its Node is uncordoned. */
export type RemovalState =
  /** It waits for the cloud to launch its replacement. */
  | "Launching"
  /** It waits for the replacement to be usable, and for its turn to drain. */
  | "Verifying"
  | "Draining"
  /** It is empty, and is kept until the replacement has proved healthy. */
  | "Soaking"
  /** It waits for a last, fresh check, and returns to `Draining` if pods arrive. */
  | "Drained"
  /** The call is on record, and the cloud may have received it. */
  | "Terminating"
  /** The same, for a machine that is to return to the warm pool. */
  | "Parking"
  /** A call may have lowered the size, and the machine is still there. The next call must not lower it again. */
  | "Unconfirmed"
  /** The cloud has shown it out of service. */
  | "Gone";

/** A command that spans groups. Each of its removals has a copy, written before anything is launched. */
export interface ConsolidationRecord {
  id: string;
  /** The Nodes that go, in the order of their drains. */
  nodes: string[];
  launch: { group: string; zone: string }[];
  /** As planned: US dollars an hour, and pods. */
  saving?: number;
  moved?: number;
  /** The new machines are usable, and the first node has had its turn. */
  begun?: boolean;
  /** This node is next. */
  turn?: boolean;
  abandoned?: { why: string; backOff: boolean };
}

/** What a consolidation has added to a group's target. */
export interface ConsolidationLaunch {
  id: string;
  count: number;
  /** The target before. */
  from: number;
  at: number;
}

export interface Removal {
  /** The instance id, or the VM's name. */
  id: string;
  reason: RemovalReason;
  why: string;
  state: RemovalState;
  /** When it was entered, or last entered `Verifying` or `Draining`. */
  since: number;
  /** Until the call is sent, the machine counts on top of the target. */
  surge: boolean;
  /** Entering it lowered the target, so cancelling it raises the target again. */
  lowersTarget?: boolean;
  /** Nothing is wrong with the machine, so it may be parked, or taken back. */
  reusable?: boolean;
  /** It began in `Launching`. */
  launchFirst?: boolean;
  /** The machine that was launched for it. */
  replacement?: string;
  /** That one was in service already, as a surplus machine, so a roll-back leaves it. */
  adopted?: boolean;
  /** That one has been usable since it was last waited for. */
  usable?: boolean;
  /** How many replacements have gone before the drain began. */
  lost?: number;
  /** Those that were launched for it before, and were not enough. Each has raised the target. */
  earlier?: string[];
  /** How many more machines its pods needed after the last of these. */
  lacking?: number;
  /** Why it waits in `Verifying` though its replacement is usable, unless only for its turn. */
  whyNoRoom?: string;
  /** The command that it is part of. It waits in `Verifying` until that says `turn`. */
  consolidation?: ConsolidationRecord;
  /** For an outdated machine: the revision that replaces it, and must prove healthy for `soakMs`. */
  revision?: string;
  soakMs?: number;
  /** When it last entered `Soaking`. */
  drainedAt?: number;
  healthySince?: number;
  /** The workloads that had a Ready pod on it when its drain began. */
  serving?: string[];
  /** When the cloud ends the machine, whatever we do. */
  deadline?: number;
  /** The workloads that its drain moves, and how many pods each had in all. */
  workloads?: Record<string, number>;
  sentAt?: number;
}

/** Something that was undone, and is not tried again before `until`. Each time in a row doubles the wait. */
export interface RemovalBackoff {
  until: number;
  why: string;
  times?: number;
  /** Of the spec. A change to that is worth a new try. */
  generation?: number;
}

export interface LaunchFailure {
  /** Stable, for conditions: `StockOut`, `QuotaExceeded`, `LaunchFailed`, `NeverJoined`. */
  reason: string;
  why: string;
  /** A stock-out or quota, as against a fault in the group's set-up. */
  outOfResources: boolean;
}

export interface Backoff extends LaunchFailure {
  /** Failed attempts in a row, and how many of them ended in machines that never joined. */
  failures: number;
  joinFailures: number;
  at: number;
  until: number;
  /** The spec and launch settings that failed. A change to either is worth a new try. */
  basis: string;
  /** The placeholders of this attempt that cluster-autoscaler has deleted, by number. */
  givenUp?: number[];
}

/** A call that changes an Auto Scaling group's size, recorded before it is sent. */
export interface SizeCall {
  from: number;
  to: number;
  at: number;
  /** The machines that it removes. */
  ids: string[];
  byId: boolean;
  /** Its machine was `Unconfirmed`, and is so again if the call is refused. */
  retry?: boolean;
  /** In a weighted group, how many machines `to` stands for. */
  places?: number;
}

export interface AwsLedger {
  /** The desired capacity as we last set or accepted it. */
  desired: number;
  /** In a weighted group, how many machines that stood for when it was last read or set. */
  places?: number;
  call?: SizeCall;
  /** Desired capacities, and machines in service, that only a stale read would show. */
  former?: { values: number[]; ids: string[]; until: number };
  /** The last change to the desired capacity that was not ours. */
  outsideEdit?: { from: number; to: number; at: number };
  /** When, by AWS's clock, the last failed launch that we have acted on began. */
  failedLaunchAt?: number;
  /** Since when the group has had less than its desired capacity. */
  shortSince?: number;
  /** Our replacements may have left the zones uneven, so its instances stay protected from AZRebalance. */
  guardsZones?: boolean;
}

/** What is known of the group's template revisions. */
export interface RenewalLedger {
  /** The latest few that have run well. Only another one needs a canary. */
  proven?: string[];
  halted?: { revision: string; why: string; at: number };
  /** The machines of a revision that halted the roll. They are replaced first. */
  bad?: string[];
  /** A pod on a new machine that is not Ready, as `namespace/name`, and one of its siblings that is. */
  suspect?: { pod: string; sibling?: string; since: number };
}

export interface Ledger {
  version: number;
  /** How many machines the group should have, those in `removals` aside. */
  target: number;
  /** When the target last rose. */
  grewAt?: number;
  /** The zones that the plan assumed for machines not yet launched. */
  plannedZones?: string[];
  removals: Removal[];
  backoff?: Backoff;
  /** Machines whose drain was rolled back, by id. */
  spared?: Record<string, RemovalBackoff>;
  /** Workloads that a removal moved in vain, by `namespace/kind/name`. No group drains their nodes by choice. */
  sparedWorkloads?: Record<string, RemovalBackoff>;
  /** The workloads of the latest scale-downs, and how many pods each had: a scale-up for them undoes one. */
  moved?: Record<string, { pods: number; until: number; packed?: boolean }>;
  /** The last machine whose pods did not fit its replacement, and the spec and launch settings of that time. */
  lackedRoom?: { id: string; basis: string };
  renewal?: RenewalLedger;
  launched?: ConsolidationLaunch;
  /** The Nodes that a consolidation has moved pods to, by name. Each stays for as long as its digest holds. */
  filled?: Record<string, { digest: string; until: number }>;
  aws?: AwsLedger;
  gcp?: GcpLedger;
}

/** The machines that a provider has named and placed, and that have yet to start. */
export const recordedLaunches = ({ gcp }: Ledger): { id: string; zone: string; instanceType?: string }[] =>
  (gcp?.launches ?? []).map(({ name, zone, machineType }) => ({ id: name, zone, instanceType: machineType }));
