// The termination handler's flags for its queue mode, with its limits.

import { integer, type Setting, text, toggle } from "../../../runtime/settings.ts";
import { MAX_HEARTBEAT_SECONDS, optionalSeconds } from "../settings.ts";

const queueUrl: Setting<string> = {
  ...text("Act on the interruptions and lifecycle hooks that this SQS queue reports", "URL"),
  parse(value) {
    if (value === "" || (/^https?:\/\/\S+\/[\w.-]+$/.test(value) && URL.canParse(value))) return value;
    throw new Error("use the queue's URL, such as https://sqs.us-east-1.amazonaws.com/123456789012/NAME");
  },
};

const MANAGED_TAG = "aws-node-termination-handler/managed";

export const queueSettings = {
  queueUrl,
  checkTagBeforeDraining: toggle("Act only on instances that have the managed tag", true),
  checkAsgTagBeforeDraining: toggle("Deprecated name of --check-tag-before-draining", true),
  managedTag: text("The key of that tag", "KEY", MANAGED_TAG),
  managedAsgTag: text("Deprecated name of --managed-tag", "KEY", MANAGED_TAG),
  useProviderId: toggle("Never match a Node by its host name, even if it has no providerID"),
  deleteSqsMsgIfNodeNotFound: toggle(
    "Where an instance has no Node, complete its hook and delete the message",
  ),
  sqsMsgVisibilityTimeoutSec: integer("Seconds until a message is delivered again", 20, { min: 1, max: 119 }),
  completeLifecycleActionDelaySeconds: integer("Seconds to wait before completing a hook", undefined),
  heartbeatInterval: optionalSeconds(
    "Seconds between a termination hook's heartbeats; unset: none",
    30,
    3600,
  ),
  heartbeatUntil: optionalSeconds(
    "Seconds after which heartbeats stop; unset: 48 hours",
    60,
    MAX_HEARTBEAT_SECONDS,
  ),
};
