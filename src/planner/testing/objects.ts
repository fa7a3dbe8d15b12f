import type { Budget, DaemonSet, Node, Pod, Taint } from "../../api/objects.ts";
import { HOSTNAME, ZONE } from "../../api/well-known-labels.ts";
import type { PodSpec } from "../resources.ts";
import { EMPTY_SNAPSHOT, type NodeTemplate, type PlanGroup, type Snapshot } from "../types.ts";

type Labels = Record<string, string>;

export const NOW = Date.parse("2026-01-01T12:00:00Z");
export const ago = (ms: number): string => new Date(NOW - ms).toISOString();
export const meta = (name: string, namespace?: string) => ({
  name,
  namespace,
  uid: name,
  resourceVersion: "1",
});

export interface Hardware {
  zone?: string;
  labels?: Labels;
  taints?: Taint[];
  has?: Labels;
}

/** 2 CPU and 8Gi in zone `a`, unless told otherwise. */
export const template = ({ zone = "a", labels, taints = [], has }: Hardware = {}): NodeTemplate => ({
  labels: { [ZONE]: zone, ...labels },
  taints,
  allocatable: { cpu: "2", memory: "8Gi", pods: "110", ...has },
});

export function nodeFrom(
  name: string,
  { labels, taints, allocatable }: NodeTemplate,
  ageMs = 86_400_000,
): Node {
  return {
    metadata: { ...meta(name), creationTimestamp: ago(ageMs), labels: { ...labels, [HOSTNAME]: name } },
    spec: { taints },
    status: { allocatable, conditions: [{ type: "Ready", status: "True" }] },
  };
}

export const node = (name: string, hardware?: Hardware): Node => nodeFrom(name, template(hardware));

export interface PodOptions {
  /** Its node. Without one it is unschedulable. */
  on?: string;
  cpu?: string;
  wants?: Labels;
  app?: string;
  /** The kind of its controller; empty for none. */
  owner?: string;
  spec?: Partial<PodSpec>;
  metadata?: Partial<Pod["metadata"]>;
  status?: Pod["status"];
}

const UNSCHEDULABLE = {
  phase: "Pending",
  conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }],
};

export function pod(name: string, options: PodOptions = {}): Pod {
  const { on, cpu = "500m", wants, app = "web", owner = "ReplicaSet" } = options;
  return {
    metadata: {
      ...meta(name, "default"),
      creationTimestamp: ago(60_000),
      labels: { app },
      ownerReferences: owner
        ? [{ apiVersion: "apps/v1", kind: owner, name: app, uid: app, controller: true }]
        : [],
      ...options.metadata,
    },
    spec: {
      nodeName: on,
      containers: [{ name: "main", resources: { requests: { cpu, ...wants } } }],
      ...options.spec,
    },
    status: { ...(on ? { phase: "Running" } : UNSCHEDULABLE), ...options.status },
  };
}

export const pods = (count: number, options: PodOptions = {}): Pod[] =>
  Array.from({ length: count }, (_, index) =>
    pod(`${options.app ?? "web"}-${options.on ?? "new"}-${index}`, options),
  );

export const boundTo = (each: Pod, nodeName: string): Pod => ({
  ...each,
  spec: { containers: [], ...each.spec, nodeName },
  status: { phase: "Running" },
});

const term = (app: string, topologyKey: string) => ({
  requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey, labelSelector: { matchLabels: { app } } }],
});

export const avoids = (app: string, key = HOSTNAME) => ({ affinity: { podAntiAffinity: term(app, key) } });
export const joins = (app: string, key = HOSTNAME) => ({ affinity: { podAffinity: term(app, key) } });
export const spreads = (app: string, topologyKey = ZONE, more = {}) => ({
  topologySpreadConstraints: [
    {
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: { matchLabels: { app } },
      ...more,
    },
  ],
});

export const daemonSet = (app: string, options: PodOptions = {}): DaemonSet => ({
  metadata: meta(app, "default"),
  spec: { selector: {}, template: { metadata: { labels: { app } }, spec: pod(app, options).spec } },
});

export const budget = (app: string, disruptionsAllowed: number, currentHealthy = 4): Budget => ({
  metadata: meta(app, "default"),
  spec: { selector: { matchLabels: { app } } },
  status: { disruptionsAllowed, currentHealthy, desiredHealthy: 3, expectedPods: 4 },
});

export const group = (name: string, more: Partial<PlanGroup> = {}): PlanGroup => ({
  name,
  size: (more.nodes?.length ?? 0) + (more.upcoming?.length ?? 0),
  minSize: 0,
  maxSize: 1000,
  priority: 0,
  warm: 0,
  spareNodes: 0,
  templates: [template()],
  choosesZone: false,
  nodes: [],
  upcoming: [],
  scaleDownAfterMs: 0,
  scaleDownUtilizationPercent: 50,
  drainSlots: 10,
  ...more,
});

/** By default one group, `g`, has all the nodes. */
export const snapshot = (more: Partial<Snapshot> = {}): Snapshot => ({
  ...EMPTY_SNAPSHOT,
  now: NOW,
  groups: [group("g", { nodes: more.nodes?.map(({ metadata }) => metadata.name) ?? [] })],
  ...more,
});
