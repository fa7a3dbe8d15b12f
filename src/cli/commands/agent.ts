import { uptime } from "node:os";
import { Agent, type AgentParts } from "../../agent/agent.ts";
import { awsMachine } from "../../providers/aws/agent/machine.ts";
import { type Cloud, detectCloud } from "../../agent/detect-cloud.ts";
import { gcpMachine } from "../../providers/gcp/agent/machine.ts";
import { hookSteps } from "../../providers/aws/agent/hook-steps.ts";
import { OwnNode } from "../../agent/own-node.ts";
import type { Machine } from "../../providers/metadata-source.ts";
import { SPOT_NOTICE_MS } from "../../api/retirement.ts";
import { KubeClient } from "../../kube/client.ts";
import { connect } from "../../kube/connection.ts";
import { EventRecorder } from "../../kube/events.ts";
import { messageOf, UsageError } from "../../runtime/errors.ts";
import { readLimited } from "../../runtime/files.ts";
import { createLog, type Log } from "../../runtime/log.ts";
import { shutdownSignal } from "../../runtime/shutdown.ts";
import { SECOND, sleep } from "../../runtime/time.ts";
import { defineCommand } from "../command.ts";
import { COMMANDS } from "../commands.ts";
import { clientOptionsOf, prepareRetirer } from "../drain-setup.ts";
import { serveEndpoints } from "../endpoints.ts";
import { warnUnused } from "../handler-settings.ts";
import { agentSettings, hookSettings, queueOnlySettings } from "../handler-settings-agent.ts";
import { MAX_HEARTBEAT_SECONDS } from "../../providers/aws/queue/settings.ts";
import type { Values } from "../../runtime/settings.ts";

type AgentValues = Values<typeof agentSettings>;

function bootTime(file: string): number {
  try {
    const seconds = file ? Number.parseFloat(readLimited(file).toString()) : uptime();
    if (Number.isNaN(seconds)) throw new Error("it does not start with a number of seconds");
    return Date.now() - seconds * SECOND;
  } catch (error) {
    throw new UsageError(`Invalid --uptime-from-file ${file}: ${messageOf(error)}.`);
  }
}

function machinesOf(values: AgentValues, log: Log): Record<Cloud, Machine> {
  const { enableSpotInterruptionDraining: spot, enableScheduledEventDraining: maintenance } = values;
  const graceMs = values.nodeTerminationGracePeriod * SECOND;
  const cordon = values.enableRebalanceMonitoring ? "cordon" : undefined;
  const bootedAt = bootTime(values.uptimeFromFile);
  return {
    aws: awsMachine(
      {
        url: values.metadataUrl,
        spot: spot ? { leadMs: graceMs > 0 && graceMs < SPOT_NOTICE_MS ? graceMs : undefined } : undefined,
        lifecycle: values.enableAsgLifecycleDraining,
        rebalance: values.enableRebalanceDraining ? "drain" : cordon,
        maintenance: maintenance ? { leadMs: values.maintenanceLeadTime || undefined, bootedAt } : undefined,
      },
      log,
    ),
    gcp: gcpMachine({
      host: values.gceMetadataHost,
      preemption: spot ? { noticeMs: values.preemptionNotice } : undefined,
      maintenance,
    }),
  };
}

function stepsOf(values: AgentValues, log: Log): AgentParts["stepsFor"] {
  if (!values.completeLifecycleHook || values.dryRun) return undefined;
  const options = {
    name: values.completeLifecycleHook,
    region: values.awsRegion,
    endpoint: values.awsEndpoint,
    heartbeatMs: (values.heartbeatInterval ?? 10) * SECOND,
    heartbeatForMs: (values.heartbeatUntil ?? MAX_HEARTBEAT_SECONDS) * SECOND,
    delayMs: (values.completeLifecycleActionDelaySeconds ?? 0) * SECOND,
    log,
  };
  return (notice, signal) => hookSteps(options, notice, signal);
}

function warnOfIdleSettings(values: AgentValues, given: ReadonlySet<string>, log: Log): void {
  const { metadataTries, evictByTaint, enableSqsTerminationDraining } = agentSettings;
  const queue = {
    ...queueOnlySettings,
    ...(values.enableSqsTerminationDraining && { enableSqsTerminationDraining }),
  };
  warnUnused(queue, given, 'queue mode is part of "nodetide controller"', log);
  warnUnused({ metadataTries }, given, "the metadata service is tried until it answers", log);
  if (values.evictByTaint && !values.markOnly)
    warnUnused({ evictByTaint }, given, "it needs --mark-only", log);
  // The platform sets AWS_REGION for its own reasons.
  const { awsRegion: _, ...hookOnly } = hookSettings;
  if (!values.completeLifecycleHook) warnUnused(hookOnly, given, "it needs --complete-lifecycle-hook", log);
}

async function run(values: AgentValues, _: string[], given: ReadonlySet<string>): Promise<undefined> {
  if (!values.nodeName) throw new UsageError("Name this machine's Node with --node-name or NODE_NAME.");
  const log = createLog({ level: values.logLevel, json: values.jsonLogging });
  warnOfIdleSettings(values, given, log);
  const machines = machinesOf(values, log);
  const stop = shutdownSignal();
  // Outlives `stop`, so that work under way can end.
  const work = new AbortController();
  const { signal } = work;

  const { kubernetesServiceHost: serviceHost, kubernetesServicePort: servicePort } = values;
  const connection = await connect({ ...values, serviceHost, servicePort });
  const kube = new KubeClient(connection, { ...clientOptionsOf(values), maxSockets: 16 });
  const events = new EventRecorder(kube, "nodetide-agent", log);
  const metrics = values.enablePrometheusServer ? await import("../../retirement/metrics.ts") : undefined;
  const registry = metrics && new metrics.Registry();
  const countFailure = registry && metrics.monitorErrorCounter(registry);
  const retirer = (await prepareRetirer(values, log, registry))({ owner: "agent", kube, events, signal });
  await serveEndpoints(values, { registry, signal });

  const own = await OwnNode.watch(values.nodeName, kube, log, signal);
  // An address that the user gave says where to look, and then the other default is left alone.
  const named = [given.has("metadataUrl") && machines.aws, given.has("gceMetadataHost") && machines.gcp];
  const candidates = named.some(Boolean) ? named.flatMap((each) => each || []) : Object.values(machines);
  const cloud = values.cloud ?? (await detectCloud(own, candidates, { log, signal: stop }));
  if (!cloud) return;

  const agent = new Agent({
    machine: machines[cloud],
    labelling: values.labelNode ? { eksctl: values.eksctlLabels } : undefined,
    stepsFor: stepsOf(values, log),
    onFailure(monitor, error, isNew) {
      countFailure?.(monitor);
      if (isNew && own.node) retirer.monitorFailed(own.node, monitor, error);
    },
    own,
    retirer,
    log,
    signal,
  });
  await agent.run(stop);
  work.abort();
  await Promise.race([Promise.all([retirer.flush(), events.flush()]), sleep(5 * SECOND)]);
}

export const command = defineCommand({
  usage: "agent",
  description: COMMANDS.agent ?? "",
  settings: agentSettings,
  bareVariables: true,
  run,
});
