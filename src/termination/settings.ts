// aws-node-termination-handler's flags that mean the same in the agent and in the controller.

import { duration, integer, type Setting, text, toggle, type Values } from "../runtime/settings.ts";

export const TAINT_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

const annotations: Setting<Record<string, string>> = {
  help: "Annotations to add to the termination handler's Events",
  placeholder: "KEY=VALUE,...",
  default: {},
  parse(value) {
    const pairs = value === "" ? [] : value.split(",").map((pair) => pair.split("="));
    if (pairs.some((pair) => pair.length !== 2 || !pair[0]?.trim()))
      throw new Error("use key=value,key=value");
    return Object.fromEntries(pairs.map(([key = "", entry = ""]) => [key.trim(), entry]));
  },
};

const secret = (help: string, placeholder: string): Setting<string> => ({
  ...text(help, placeholder),
  secret: true,
});

export const drainSettings = {
  nodeName: text("The Node that this process runs on", "NAME"),
  podName: text("This process's own pod, which a drain spares", "NAME"),
  podNamespace: { ...text("The namespace of that pod", "NAME"), env: "NAMESPACE" },
  dryRun: toggle("Log what would be done, and write nothing anywhere"),
  cordonOnly: toggle("On an interruption, cordon the node and evict nothing"),
  taintNode: toggle("Also set the termination handler's taint for each kind of event"),
  taintEffect: text("The effect of that taint", TAINT_EFFECTS.join("|"), "NoSchedule"),
  enableOutOfServiceTaint: toggle("After a drain, taint the node out-of-service, which frees its volumes"),
  excludeFromLoadBalancers: toggle("Before a drain, label the node so that load balancers drop it"),
  loadBalancerDelay: duration("How long to wait between the cordon and the first eviction", "0s"),
  volumeDetachTimeout: duration("How long to wait for volumes to detach once the pods have left", "30s"),
  ignoreDaemonSets: toggle("Drain around DaemonSet pods; if false, one of them stops the drain", true),
  deleteLocalData: toggle("Evict pods that use emptyDir; if false, one of them stops the drain", true),
  deleteBlockedPods: toggle("When the machine goes regardless, delete a blocked pod in time for it to stop"),
  podTerminationGracePeriod: integer(
    "Seconds that each pod gets to stop; negative or unset: its own",
    undefined,
  ),
  gracePeriod: integer("Deprecated name of --pod-termination-grace-period", undefined),
  nodeTerminationGracePeriod: integer("Seconds after which a drain is reported as late; 0: never", 120),
  useApiserverCache: toggle("Has no effect: a drain always lists pods afresh"),
  workers: integer(
    "The most nodes to drain at once, blocked and slow ones aside; unset: no limit",
    undefined,
    { min: 1 },
  ),
  kubeApiQps: {
    ...integer("The most Kubernetes calls a second; unset: no limit", undefined),
    parse(value: string): number | undefined {
      if (value.trim() === "" || !Number.isFinite(Number(value))) throw new Error("use a number");
      return Number(value);
    },
  },
  kubeApiBurst: integer("The most Kubernetes calls in a burst; unset: no limit", undefined),
  kubernetesServiceHost: text("The API server's host, inside a cluster", "HOST"),
  kubernetesServicePort: text("The API server's port, inside a cluster", "PORT"),
  webhookUrl: secret("Post a message here for each interruption", "URL"),
  webhookProxy: secret("HTTP proxy for the webhook", "URL"),
  webhookHeaders: secret("The webhook's headers, as a JSON object; unset: a JSON content type", "JSON"),
  webhookTemplate: text("The webhook's body, as a Go template", "TEMPLATE"),
  webhookTemplateFile: text("A file that holds that template; read again for each message", "FILE"),
  emitKubernetesEvents: toggle("Also post the termination handler's Events"),
  kubernetesEventsExtraAnnotations: annotations,
  logFormatVersion: integer("Has no effect: there is one log format", undefined),
};

export type DrainValues = Values<typeof drainSettings> & { markOnly?: boolean; evictByTaint?: boolean };
