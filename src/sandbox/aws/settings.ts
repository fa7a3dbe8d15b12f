import type { CloudCall } from "../machine.ts";
import type { Fault } from "./faults.ts";
import type { PolicyDocument } from "./iam.ts";
import type { MetadataFault } from "./metadata/server.ts";

export interface AwsDelays {
  /** From a launch or start to `running`; never longer than the boot or resume time. */
  provisionSeconds: number;
  /** From `stopping` or `shutting-down` to the power cut. */
  shutdownSeconds: number;
  /** From a change to the group's first look at it. */
  reactionSeconds: number;
  /** From a lowered size to the choice of a victim. */
  scaleInSeconds: number;
  /** How long a member stays in a passing state, such as `Terminating` before `Terminating:Wait`. */
  transitionSeconds: number;
  /** How long a warming machine runs after its boot, at the least. */
  warmUpSeconds: number;
  /** From a failed launch to the next attempt. */
  launchRetrySeconds: number;
  /** From a stock-out in one zone to the attempt in the next; never longer than `launchRetrySeconds`. */
  nextZoneSeconds: number;
  /** How long zones stay uneven before `AZRebalance` acts, after a change of the group's zones or a stock-out. */
  rezoneSeconds: number;
  /** The same, whatever left them uneven. Undefined: it lets the removal of members pass. */
  zoneRebalanceSeconds: number | undefined;
  /** How long an instance refresh waits on protected or standby members, or on launches that fail, before it fails. */
  refreshWaitSeconds: number;
  /** How long an EKS node group stays `CREATING`, `UPDATING` or `DELETING`, at the least. */
  nodeGroupSeconds: number;
  spotNoticeSeconds: number;
  maintenanceNoticeSeconds: number;
  /** How long a terminated instance is still listed. */
  lingerSeconds: number;
}

/** A field that is left out matches everything. */
export interface StockOut {
  zone?: string;
  instanceType?: string;
  market?: "spot" | "on-demand";
}

/** Read at every use, so a change takes effect at once. */
export interface AwsSettings extends AwsDelays {
  /** Multiplies the times that callers choose: hook time-outs, cooldowns, grace and warm-up periods. */
  timeScale: number;
  /** How often EKS looks at a Node that it drains or waits for. */
  eksPollSeconds: number;
  stockOuts: StockOut[];
  /** Multiplies every Spot price. */
  spotPriceFactor: number;
  /** The most instances that may run at once. */
  instanceQuota?: number;
  /** By access key id. A caller that is not named may do everything. */
  policies: Record<string, PolicyDocument[]>;
  faults: Fault[];
  /** Groups and instances are described as they were up to this long ago. */
  listLagSeconds: number;
  /** The most items on a page, whatever the caller asks for. */
  pageSize: number;
  /** How many times each notification and event is delivered. 0 loses them, 2 repeats them. */
  eventCopies: number;
  /** Applies to the metadata service of every instance. */
  metadataFault?: MetadataFault;
  /** Awaited before a call has any effect. */
  beforeCall?(call: CloudCall): void | Promise<void>;
  /** Awaited after a call has had its effect, and before the reply is sent. */
  afterCall?(call: CloudCall): void | Promise<void>;
}

/** Use with a `bootSeconds` of about 60. */
export const REAL_AWS_DELAYS: AwsDelays = {
  provisionSeconds: 10,
  shutdownSeconds: 30,
  reactionSeconds: 8,
  scaleInSeconds: 30,
  transitionSeconds: 2,
  warmUpSeconds: 20,
  launchRetrySeconds: 60,
  nextZoneSeconds: 10,
  rezoneSeconds: 60,
  zoneRebalanceSeconds: 60,
  refreshWaitSeconds: 3600,
  nodeGroupSeconds: 60,
  spotNoticeSeconds: 120,
  maintenanceNoticeSeconds: 14 * 86_400,
  lingerSeconds: 3600,
};

export function defaultSettings(): AwsSettings {
  return {
    provisionSeconds: 0.3,
    shutdownSeconds: 0.5,
    reactionSeconds: 0.1,
    scaleInSeconds: 1,
    transitionSeconds: 0.1,
    warmUpSeconds: 2,
    launchRetrySeconds: 3,
    nextZoneSeconds: 1,
    rezoneSeconds: 3,
    zoneRebalanceSeconds: undefined,
    refreshWaitSeconds: 3600,
    nodeGroupSeconds: 1,
    spotNoticeSeconds: 120,
    maintenanceNoticeSeconds: 120,
    lingerSeconds: 3600,
    timeScale: 1,
    eksPollSeconds: 0.25,
    stockOuts: [],
    spotPriceFactor: 1,
    policies: {},
    faults: [],
    listLagSeconds: 0,
    pageSize: 1000,
    eventCopies: 1,
  };
}
