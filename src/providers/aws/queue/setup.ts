import type { EndpointValues } from "../../../runtime/endpoints.ts";
import { UsageError } from "../../../runtime/errors.ts";
import type { Log } from "../../../runtime/log.ts";
import { type Settings, toggle, type Values, warnUnused } from "../../../runtime/settings.ts";
import { SECOND } from "../../../runtime/time.ts";
import type { DrainValues } from "../../../termination/settings.ts";
import type { LeaderContext, ReplicaContext } from "../../context.ts";
import { metadataSettings } from "../agent/settings.ts";
import type { Aws } from "../client/clients.ts";
import { MAX_HEARTBEAT_SECONDS } from "../settings.ts";
import { queueMetrics } from "./metrics.ts";
import { countTagged, type QueueOptions, runQueue } from "./run.ts";
import { queueSettings } from "./settings.ts";

const agentOnly: Settings = Object.fromEntries(
  Object.entries(metadataSettings).map(([key, setting]) => [
    key,
    { ...setting, help: "Has no effect here: the metadata service is the agent's", shownDefault: undefined },
  ]),
);

export const queueModeSettings = {
  enableSqsTerminationDraining: {
    ...toggle("Read the queue; unset: if --queue-url is set"),
    shownDefault: undefined,
  },
  ...queueSettings,
  ...agentOnly,
};

export type QueueModeFlags = Values<typeof queueModeSettings> & DrainValues & EndpointValues;

function tagRulesOf(
  values: QueueModeFlags,
  given: ReadonlySet<string>,
  log: Log,
): { tag: string; check: boolean } {
  if (given.has("managedAsgTag")) log.warn("--managed-asg-tag is deprecated: use --managed-tag");
  if (given.has("checkAsgTagBeforeDraining"))
    log.warn("--check-asg-tag-before-draining is deprecated: use --check-tag-before-draining");
  const tag = values[given.has("managedTag") ? "managedTag" : "managedAsgTag"];
  const check =
    values[given.has("checkTagBeforeDraining") ? "checkTagBeforeDraining" : "checkAsgTagBeforeDraining"];
  if (check && !tag)
    throw new UsageError("--managed-tag is empty. Name a tag, or set --check-tag-before-draining=false.");
  return { tag, check };
}

function optionsOf(values: QueueModeFlags, managedTag: string | undefined): QueueOptions {
  const { queueUrl: url, heartbeatInterval: interval, heartbeatUntil: until } = values;
  if (!url) throw new UsageError("Queue mode needs a queue. Set --queue-url or QUEUE_URL.");
  if (/\.fifo\/?$/.test(url))
    throw new UsageError(
      "--queue-url is a FIFO queue, where one drain holds back later notices. Use a standard queue.",
    );
  if (until && !interval) throw new UsageError("--heartbeat-until needs --heartbeat-interval.");
  if (until && interval && interval > until)
    throw new UsageError("--heartbeat-interval must be no more than --heartbeat-until.");
  return {
    url,
    managedTag,
    ownNode: values.nodeName,
    providerIdOnly: values.useProviderId,
    deleteIfNodeNotFound: values.deleteSqsMsgIfNodeNotFound,
    visibilitySeconds: values.sqsMsgVisibilityTimeoutSec,
    heartbeatMs: interval && interval * SECOND,
    heartbeatForMs: (until ?? MAX_HEARTBEAT_SECONDS) * SECOND,
    completionDelayMs: (values.completeLifecycleActionDelaySeconds ?? 0) * SECOND,
  };
}

/** Returns the leader's task, or undefined if no queue is to be read. */
export async function setUpQueue(
  values: QueueModeFlags,
  { log, aws, registry, dryRun }: ReplicaContext & { aws: Aws },
  given: ReadonlySet<string>,
): Promise<((context: LeaderContext) => Promise<void>) | undefined> {
  warnUnused(agentOnly, given, 'the metadata service is read by "nodetide agent"', log);
  if (!(given.has("enableSqsTerminationDraining") ? values.enableSqsTerminationDraining : values.queueUrl))
    return void warnUnused(queueSettings, given, "queue mode is off", log);

  const { tag, check } = tagRulesOf(values, given, log);
  const options = optionsOf(values, check ? tag : undefined);
  await aws.sqs.config.region().catch(() => {
    throw new UsageError("No AWS region is set, and the queue's URL names none. Set --aws-region.");
  });
  if (dryRun) return void log.info("Dry run: taking no message from the queue");

  const metrics = queueMetrics(registry);
  return (context) => {
    const reading = runQueue({ ...context, aws }, options, metrics);
    if (values.enablePrometheusServer && tag) void countTagged({ ...context, aws }, tag, metrics);
    return reading;
  };
}
