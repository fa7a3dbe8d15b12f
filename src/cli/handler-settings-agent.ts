// The agent's flags: the termination handler's for its metadata mode, and our own.

import { endpointSettings } from "./endpoints.ts";
import { drainSettings, optionalSeconds } from "./handler-settings.ts";
import { MAX_HEARTBEAT_SECONDS } from "../providers/aws/queue/settings.ts";
import { choice, duration, integer, type Setting, text, toggle } from "../runtime/settings.ts";
import { clusterSettings, logSettings } from "./shared-settings.ts";

function address(help: string, placeholder: "URL" | "HOST", env: string, fallback: string): Setting<string> {
  const parse = (value: string): string => {
    const url = placeholder === "URL" ? value : `http://${value}`;
    if (/^https?:\/\/[^/]+(?<!:)(\/|$)/.test(url) && URL.canParse(url)) return value;
    throw new Error(`use the form of ${fallback}`);
  };
  return { ...text(help, placeholder, fallback), env, parse };
}

/** These mean nothing to the controller. */
export const metadataSettings = {
  metadataUrl: address("The EC2 metadata service", "URL", "INSTANCE_METADATA_URL", "http://169.254.169.254"),
  metadataTries: integer("Has no effect: the metadata service is tried until it answers", undefined),
  enableSpotInterruptionDraining: toggle("Drain on a Spot notice or a preemption", true),
  enableScheduledEventDraining: toggle("Drain for scheduled maintenance", true),
  enableAsgLifecycleDraining: toggle("Drain when Auto Scaling terminates or parks this machine", true),
  enableRebalanceMonitoring: toggle("Cordon on a rebalance recommendation"),
  enableRebalanceDraining: toggle("Drain on a rebalance recommendation"),
  uptimeFromFile: text("A file in the form of /proc/uptime, to tell that the machine has restarted", "FILE"),
};

/** These count only with --complete-lifecycle-hook. */
export const hookSettings = {
  awsRegion: text("The region of the Auto Scaling group; unset: this machine's", "REGION"),
  awsEndpoint: text("Another endpoint for Auto Scaling", "URL"),
  heartbeatInterval: optionalSeconds("Seconds between the hook's heartbeats; unset: 10", 1, 3600),
  heartbeatUntil: optionalSeconds(
    "Seconds after which heartbeats stop; unset: 48 hours",
    1,
    MAX_HEARTBEAT_SECONDS,
  ),
  completeLifecycleActionDelaySeconds: integer("Seconds to wait before completing the hook", undefined),
};

const QUEUE_ONLY = "Has no effect here: queue mode is the controller's";

export const queueOnlySettings = {
  queueUrl: text(QUEUE_ONLY, "URL"),
  checkTagBeforeDraining: toggle(QUEUE_ONLY, true),
  checkAsgTagBeforeDraining: toggle(QUEUE_ONLY, true),
  managedTag: text(QUEUE_ONLY, "KEY"),
  managedAsgTag: text(QUEUE_ONLY, "KEY"),
  useProviderId: toggle(QUEUE_ONLY),
  deleteSqsMsgIfNodeNotFound: toggle(QUEUE_ONLY),
  sqsMsgVisibilityTimeoutSec: integer(QUEUE_ONLY, undefined),
};

export const agentSettings = {
  cloud: choice("This machine's cloud; unset: from the Node's providerID", ["aws", "gcp"], undefined),
  markOnly: toggle("Only mark and cordon the Node, and leave its pods to the controller"),
  evictByTaint: toggle("With --mark-only: if no controller drains in time, set a NoExecute taint"),
  completeLifecycleHook: text("Keep this termination hook alive during a drain, then complete it", "NAME"),
  maintenanceLeadTime: duration("Drain this long before an EC2 maintenance window; 0s: at once", "0s"),
  preemptionNotice: {
    ...duration(
      "How long a preempted Compute Engine VM has left; unset: as its NodeGroup says, or 30s",
      "30s",
    ),
    default: undefined,
    shownDefault: undefined,
  } as Setting<number | undefined>,
  gceMetadataHost: address(
    "The Compute Engine metadata server",
    "HOST",
    "GCE_METADATA_HOST",
    "169.254.169.254",
  ),
  labelNode: toggle("Label the Node with its instance id and lifecycle", true),
  eksctlLabels: toggle("On AWS, also set eksctl's two labels where they are missing", true),
  ...metadataSettings,
  ...drainSettings,
  ...hookSettings,
  ...endpointSettings,
  ...clusterSettings,
  ...logSettings,
  enableSqsTerminationDraining: toggle(QUEUE_ONLY),
  ...queueOnlySettings,
};
