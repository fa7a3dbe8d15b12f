// Short forms of the objects that the samples, the tour and the tests create.

import { START_SECONDS, STOP_SECONDS } from "./kubelet/pod-state.ts";

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export interface PodOptions {
  namespace?: string;
  cpu?: string;
  memory?: string;
  nodeName?: string;
  nodeSelector?: Record<string, string>;
  graceSeconds?: number;
  startSeconds?: number;
  /** From SIGTERM to its end. */
  stopSeconds?: number;
  /** A preStop hook that sleeps. The API server refuses one that is longer than the grace period. */
  preStopSeconds?: number;
  /** Beside `app: NAME`. */
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  /** Any other fields of the pod's spec. */
  spec?: object;
}

function podTemplate(app: string, options: PodOptions): { metadata: object; spec: object } {
  const { cpu = "100m", memory = "64Mi", startSeconds, stopSeconds, preStopSeconds } = options;
  const lifecycle = preStopSeconds ? { preStop: { sleep: { seconds: preStopSeconds } } } : undefined;
  return {
    metadata: {
      labels: { app, ...options.labels },
      annotations: {
        ...(startSeconds && { [START_SECONDS]: String(startSeconds) }),
        ...(stopSeconds && { [STOP_SECONDS]: String(stopSeconds) }),
        ...options.annotations,
      },
    },
    spec: {
      containers: [
        {
          name: "main",
          image: "registry.k8s.io/pause:3.10",
          resources: { requests: { cpu, memory } },
          lifecycle,
        },
      ],
      nodeName: options.nodeName,
      nodeSelector: options.nodeSelector,
      terminationGracePeriodSeconds: options.graceSeconds,
      ...options.spec,
    },
  };
}

export function pod(name: string, options: PodOptions = {}): Manifest {
  const { metadata, spec } = podTemplate(name, options);
  const { namespace = "default" } = options;
  return { apiVersion: "v1", kind: "Pod", metadata: { name, namespace, ...metadata }, spec };
}

export function deployment(name: string, options: PodOptions & { replicas?: number } = {}): Manifest {
  const { namespace = "default", replicas = 1 } = options;
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name, namespace },
    spec: { replicas, selector: { matchLabels: { app: name } }, template: podTemplate(name, options) },
  };
}

export function daemonSet(name: string, options: PodOptions = {}): Manifest {
  return {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name, namespace: options.namespace ?? "default" },
    spec: { selector: { matchLabels: { app: name } }, template: podTemplate(name, options) },
  };
}

/** A disruption budget over the pods labelled `app: APP`. */
export function budget(
  app: string,
  limit: { minAvailable: number | string } | { maxUnavailable: number | string },
  namespace = "default",
): Manifest {
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: app, namespace },
    spec: { selector: { matchLabels: { app } }, ...limit },
  };
}

export function nodeGroup(name: string, spec: object): Manifest {
  return { apiVersion: "nodetide.io/v1alpha1", kind: "NodeGroup", metadata: { name }, spec };
}
