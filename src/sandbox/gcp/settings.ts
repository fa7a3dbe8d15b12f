import type { Fault } from "../faults.ts";
import type { CloudCall } from "../machine.ts";
import type { MetadataFault } from "./metadata-server.ts";

export interface GcpDelays {
  /** From an insert or start to `RUNNING`; never longer than the boot or resume time. */
  provisionSeconds: number;
  /** From a stop or delete request to the power cut. */
  shutdownSeconds: number;
  /** From the power cut to `TERMINATED`, or to the VM's disappearance. */
  releaseSeconds: number;
  /** From the start of a preempted VM's shutdown to the power cut. */
  preemptionSeconds: number;
  /** The least notice of a VM that asked for 120 s. As in the real cloud, it also lasts two boots, up to 120 s. */
  longNoticeSeconds: number;
  /** How late the `compute.instances.preempted` operation appears. */
  preemptionRecordSeconds: number;
  migrationNoticeSeconds: number;
  terminationNoticeSeconds: number;
  /** How often a managed instance group looks for members to repair. */
  repairSeconds: number;
  /** The longest that an operation's `wait` call holds. */
  operationWaitSeconds: number;
}

/** A field that is left out matches everything. */
export interface StockOut {
  zone?: string;
  provisioningModel?: "SPOT" | "STANDARD";
  machineType?: string;
  /** Which of Compute Engine's codes reports it. */
  code?: "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS" | "RESOURCE_POOL_EXHAUSTED" | "INSUFFICIENT_CAPACITY";
}

/** A fault in one zone. Without an `action`, it strikes every call there. */
export interface ZoneFault {
  zone: string;
  kind: "serverError" | "failedOperation" | "neverJoins";
  action?: string;
}

/** Read at every use, so a change takes effect at once. */
export interface GcpSettings extends GcpDelays {
  stockOuts: StockOut[];
  /** Whether the project has enabled the Cloud Billing API, which serves prices. */
  billingApi: boolean;
  /** Regional limits. Spot VMs count against `CPUS` unless `PREEMPTIBLE_CPUS` is set. */
  quotas: { CPUS?: number; PREEMPTIBLE_CPUS?: number };
  /** Rate quotas, by permission. Each is refilled when a minute begins. */
  callsPerMinute: Record<string, number>;
  /** How many VMs the region's subnet holds. */
  subnetAddresses?: number;
  /** The zones that do not offer a machine type, by the start of its name. */
  zonesLacking: Record<string, string[]>;
  /** `preemptionNoticeDuration` is a preview. An insert that sets it may be refused, fail later, or lose the field. */
  longNotice: "honoured" | "refused" | "fails" | "ignored";
  zoneFaults: ZoneFault[];
  /** What each caller may do. A caller that is not named may do everything. */
  permissions: Record<string, readonly string[]>;
  faults: Fault[];
  /** Instance listings show the project as it was this long ago. */
  listLagSeconds: number;
  /** Calls to these zones fail with 503, and aggregated listings lack them. */
  unreachableZones: string[];
  /** The most items on a page, whatever the caller asks for. */
  pageSize: number;
  /** Applies to the metadata server of every VM. */
  metadataFault?: MetadataFault;
  /** Awaited before a call has any effect. */
  beforeCall?(call: CloudCall): void | Promise<void>;
  /** Awaited after a call has had its effect, and before the reply is sent. */
  afterCall?(call: CloudCall): void | Promise<void>;
}

/** Use with a `bootSeconds` of about 60. */
export const REAL_GCP_DELAYS: GcpDelays = {
  provisionSeconds: 11,
  shutdownSeconds: 30,
  releaseSeconds: 20,
  preemptionSeconds: 30,
  longNoticeSeconds: 120,
  preemptionRecordSeconds: 60,
  migrationNoticeSeconds: 60,
  terminationNoticeSeconds: 3600,
  repairSeconds: 30,
  operationWaitSeconds: 120,
};

export function defaultSettings(): GcpSettings {
  return {
    provisionSeconds: 0.5,
    shutdownSeconds: 0.5,
    releaseSeconds: 0.3,
    preemptionSeconds: 5,
    longNoticeSeconds: 5,
    preemptionRecordSeconds: 1,
    migrationNoticeSeconds: 3,
    terminationNoticeSeconds: 5,
    repairSeconds: 1,
    operationWaitSeconds: 5,
    stockOuts: [],
    billingApi: true,
    quotas: {},
    callsPerMinute: {},
    zonesLacking: { "t2a-": ["us-central1-c"] },
    longNotice: "honoured",
    zoneFaults: [],
    permissions: {},
    faults: [],
    listLagSeconds: 0,
    unreachableZones: [],
    pageSize: 500,
  };
}
