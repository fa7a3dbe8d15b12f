// The agent's flags for AWS, most of them aws-node-termination-handler's.

import { duration, integer, text, toggle } from "../../../runtime/settings.ts";
import { addressSetting, noticeSettings } from "../../metadata-source.ts";
import { MAX_HEARTBEAT_SECONDS, optionalSeconds } from "../settings.ts";

/** These mean nothing to the controller. */
export const metadataSettings = {
  metadataUrl: addressSetting(
    "The EC2 metadata service",
    "URL",
    "INSTANCE_METADATA_URL",
    "http://169.254.169.254",
  ),
  metadataTries: integer("Has no effect: the metadata service is tried until it answers", undefined),
  ...noticeSettings,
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

export const settings = {
  completeLifecycleHook: text("Keep this termination hook alive during a drain, then complete it", "NAME"),
  maintenanceLeadTime: duration("Drain this long before an EC2 maintenance window; 0s: at once", "0s"),
  eksctlLabels: toggle("On AWS, also set eksctl's two labels where they are missing", true),
  ...metadataSettings,
  ...hookSettings,
  enableSqsTerminationDraining: toggle(QUEUE_ONLY),
  ...queueOnlySettings,
};
