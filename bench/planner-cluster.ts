import { randomUUID } from "node:crypto";
import type { Pod } from "../src/api/objects.ts";
import {
  avoids,
  budget,
  daemonSet,
  group,
  nodeFrom,
  type PodOptions,
  pod,
  snapshot,
  spreads,
  template,
} from "../src/planner/testing/objects.ts";
import { trimPod } from "../src/planner/trim.ts";
import type { Snapshot } from "../src/planner/types.ts";

const GROUPS = 12;
const DAEMONS = ["logs", "network"];
const TOLERATIONS = ["not-ready", "unreachable"].map((key) => ({
  key: `node.kubernetes.io/${key}`,
  operator: "Exists",
  effect: "NoExecute",
  tolerationSeconds: 300,
}));

/** As an informer would hold it: parsed from the wire, then trimmed. */
function stored(name: string, options: PodOptions): Pod {
  const metadata = { ...options.metadata, uid: randomUUID(), resourceVersion: String(1e8 + name.length) };
  const spec = { ...options.spec, tolerations: TOLERATIONS, priority: 0, schedulerName: "default-scheduler" };
  return trimPod(JSON.parse(JSON.stringify(pod(name, { ...options, metadata, spec }))));
}

/** How the pods are divided into workloads. No two workloads of a burst have the same requests. */
export interface Workloads {
  replicas: number;
  /** Every workload has anti-affinity, not just a tenth. */
  apart?: boolean;
  /** Multiplies the requests. */
  scale?: number;
}

const USUAL: Workloads = { replicas: 250 };

function replica(
  index: number,
  release: string,
  { replicas, apart, scale = 1 }: Workloads,
  on?: string,
): Pod {
  const workload = Math.floor(index / replicas);
  const app = `${release}-${workload}`;
  const name = `${app}-5d8f7c9b64-${index}`;
  const kind = workload % 10;
  const own =
    kind === 3 ? { "statefulset.kubernetes.io/pod-name": name } : { "pod-template-hash": "5d8f7c9b64" };
  return stored(name, {
    on,
    app,
    cpu: `${scale * (100 + ((workload * 37) % 500))}m`,
    wants: { memory: `${scale * (128 + ((workload * 101) % 1499))}Mi` },
    owner: kind === 3 ? "StatefulSet" : "ReplicaSet",
    metadata: {
      namespace: `team-${workload % 20}`,
      labels: { app, "app.kubernetes.io/part-of": "shop", ...own },
    },
    spec: [avoids(app), spreads(app), { nodeSelector: { disk: "ssd" } }][apart ? 0 : kind],
  });
}

/** Half of the nodes are large enough to be under half full, so scale-down has much to prove. */
export function generatedCluster(size: {
  nodes: number;
  running: number;
  pending: number;
  groups?: number;
  /** Of the pending pods. */
  burst?: Workloads;
}): Snapshot {
  // No cache can have seen these workloads.
  const release = randomUUID().slice(0, 8);
  const groups = Array.from({ length: size.groups ?? GROUPS }, (_, index) => {
    const has = index % 2 ? { cpu: "16", memory: "64Gi" } : { cpu: "32", memory: "128Gi" };
    const labels = { disk: index % 3 ? "ssd" : "hdd", pool: `g${index}` };
    const templates = ["a", "b", "c"].map((zone) => template({ zone, has, labels }));
    return group(`g${index}`, { templates, maxSize: 5000, drainSlots: 1 });
  });
  const nodes = Array.from({ length: size.nodes }, (_, index) => {
    const owner = groups[Math.floor(index / 3) % groups.length];
    const name = `ip-10-0-${index}.ec2.internal`;
    owner.nodes.push(name);
    owner.size++;
    return nodeFrom(name, owner.templates[index % 3]);
  });
  const names = nodes.map(({ metadata }) => metadata.name);
  const daemons = names.flatMap((on) =>
    DAEMONS.map((app) => stored(`${app}-${on}`, { on, app, cpu: "50m", owner: "DaemonSet" })),
  );
  const running = size.running - daemons.length;
  const workloads = Array.from({ length: running + size.pending }, (_, index) =>
    index < running
      ? replica(index, release, USUAL, names[index % names.length])
      : replica(index, release, size.burst ?? USUAL),
  );
  const budgets = Array.from({ length: Math.floor(running / USUAL.replicas / 3) }, (_, index) => {
    const each = budget(`${release}-${index * 3}`, 5);
    return { ...each, metadata: { ...each.metadata, namespace: `team-${(index * 3) % 20}` } };
  });
  const daemonSets = DAEMONS.map((app) => daemonSet(app, { cpu: "50m" }));
  return snapshot({ nodes, groups, budgets, daemonSets, pods: [...daemons, ...workloads] });
}

/** Every group has a price of its own, and consolidates. */
export function withPrices(cluster: Snapshot): Snapshot {
  const groups = cluster.groups.map((one, index) => {
    const price = Number(one.templates[0]?.allocatable.cpu) * (0.048 + 0.0002 * index);
    const each = (keys: string[]) => new Map(keys.map((key) => [key, price]));
    return { ...one, consolidates: true, templatePrices: each(["a", "b", "c"]), nodePrices: each(one.nodes) };
  });
  return { ...cluster, groups };
}
