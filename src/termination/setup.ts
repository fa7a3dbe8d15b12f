import type { Registry } from "prom-client";
import type { ClientOptions } from "../kube/client.ts";
import type { Log } from "../runtime/log.ts";
import { SECOND } from "../runtime/time.ts";
import { TokenBucket } from "../runtime/token-bucket.ts";
import type { Policy } from "./policy.ts";
import { type DrainValues, TAINT_EFFECTS } from "./settings.ts";
import { Terminator, type TerminatorOptions } from "./terminator.ts";

/** For the KubeClient. With only one of the two limits set, the other is the handler's default. */
export function clientOptionsOf({ dryRun, kubeApiQps, kubeApiBurst }: DrainValues): ClientOptions {
  const limited = (kubeApiQps ?? kubeApiBurst) !== undefined && (kubeApiQps ?? 0) >= 0;
  const limit = limited ? new TokenBucket(kubeApiQps || 5, Math.max(1, kubeApiBurst || 10)) : undefined;
  return { dryRun, limit };
}

function policyOf(values: DrainValues, log: Log): Policy {
  const knownEffect = TAINT_EFFECTS.includes(values.taintEffect);
  if (!knownEffect) log.warn(`--taint-effect must be one of ${TAINT_EFFECTS.join(", ")}; using NoSchedule`);
  if (values.gracePeriod !== undefined)
    log.warn("--grace-period is deprecated: use --pod-termination-grace-period");
  if (values.useApiserverCache)
    log.warn("--use-apiserver-cache has no effect: a drain always lists pods afresh");
  if ((values.logFormatVersion ?? 1) !== 1)
    log.warn("--log-format-version has no effect: there is one log format");
  const grace = values.podTerminationGracePeriod ?? values.gracePeriod ?? -1;
  const effect = knownEffect ? values.taintEffect : "NoSchedule";
  return {
    markOnly: values.markOnly ?? false,
    // A taint would evict the very pods for which these two stop a drain.
    evictByTaint: Boolean(values.evictByTaint) && values.deleteLocalData && values.ignoreDaemonSets,
    cordonOnly: values.cordonOnly,
    handlerTaintEffect: values.taintNode ? effect : undefined,
    outOfServiceTaint: values.enableOutOfServiceTaint,
    excludeFromLoadBalancers: values.excludeFromLoadBalancers,
    loadBalancerDelayMs: values.loadBalancerDelay,
    volumeDetachTimeoutMs: values.volumeDetachTimeout,
    ignoreDaemonSets: values.ignoreDaemonSets,
    deleteLocalData: values.deleteLocalData,
    deleteBlockedPods: values.deleteBlockedPods,
    podGraceSeconds: grace < 0 ? undefined : grace,
    overdueAfterMs: values.nodeTerminationGracePeriod * SECOND,
    maxDrains: values.workers,
    ownPod: values.podName ? { name: values.podName, namespace: values.podNamespace } : undefined,
  };
}

async function webhookOf(values: DrainValues, log: Log): Promise<TerminatorOptions["webhook"]> {
  if (!values.webhookUrl) return undefined;
  const { createWebhook } = await import("../webhook/webhook.ts");
  const { webhookUrl: url, webhookHeaders: headers, webhookProxy: proxy } = values;
  const { webhookTemplate: template, webhookTemplateFile: templateFile } = values;
  return createWebhook({ url, headers, proxy, template, templateFile }, log);
}

export type TerminatorFactory = (
  parts: Pick<TerminatorOptions, "owner" | "kube" | "events" | "signal" | "caches" | "clock">,
) => Terminator;

/** Checks the settings once. A webhook that is set up wrongly is a UsageError. */
export async function prepareTerminator(
  values: DrainValues,
  log: Log,
  registry: Registry | undefined,
): Promise<TerminatorFactory> {
  const shared = {
    log,
    policy: policyOf(values, log),
    webhook: await webhookOf(values, log),
    metrics: registry && (await import("./metrics.ts")).terminationMetrics(registry),
    handlerEvents: values.emitKubernetesEvents
      ? { annotations: values.kubernetesEventsExtraAnnotations }
      : undefined,
  };
  return (parts) => new Terminator({ ...shared, ...parts });
}
