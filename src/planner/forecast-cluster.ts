// The cluster after a step of a forecast.

import type { Node, Pod } from "../api/objects.ts";
import { placementOf } from "../api/placement.ts";
import { HOSTNAME } from "../api/well-known-labels.ts";
import type { PodInfo } from "./bin.ts";
import { Cluster } from "./cluster.ts";
import { whyIgnored } from "./demand.ts";
import { whileLeaving } from "./displaced.ts";
import { groupInfosOf } from "./group-info.ts";
import { planPlaces } from "./places.ts";
import type { Scheduler } from "./scheduler.ts";
import type { PlanGroup, Snapshot } from "./types.ts";

export interface Launch {
  group: string;
  zone: string;
}

const RUNNING = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const PENDING = {
  phase: "Pending",
  conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }],
};

function movedTo(pod: Pod, nodeName: string | undefined): Pod {
  const status = nodeName ? RUNNING : PENDING;
  return { ...pod, spec: { containers: [], ...pod.spec, nodeName }, status };
}

/** The machines have joined, and run their DaemonSets. */
export function withMachines(
  snapshot: Snapshot,
  launch: readonly Launch[],
  nameFor: (machine: Launch) => string,
): Snapshot {
  if (launch.length === 0) return snapshot;
  const [nodes, pods] = [[...snapshot.nodes], [...snapshot.pods]];
  const groups = groupInfosOf(new Cluster(snapshot)).map((groupInfo): PlanGroup => {
    const { group } = groupInfo;
    const names = [...group.nodes];
    const nodePrices = new Map(group.nodePrices);
    for (const { zone } of launch.filter((one) => one.group === group.name)) {
      const trial = groupInfo.trials.get(zone);
      const template = group.templates.find((one) => placementOf(one) === zone);
      if (!trial || !template) continue;
      const name = nameFor({ group: group.name, zone });
      const node: Node = {
        metadata: { name, uid: name, resourceVersion: "", labels: { ...trial.labels, [HOSTNAME]: name } },
        spec: { taints: [...trial.taints] },
        status: { allocatable: template.allocatable, conditions: [{ type: "Ready", status: "True" }] },
      };
      nodes.push(node);
      names.push(name);
      for (const { pod } of trial.podInfos) pods.push(movedTo(pod, name));
      const price = group.templatePrices?.get(zone);
      if (price) nodePrices.set(name, price);
    }
    return { ...group, nodes: names, nodePrices, size: group.size + names.length - group.nodes.length };
  });
  return { ...snapshot, nodes, pods, groups };
}

/** By pod UID. */
type Places = ReadonlyMap<string, string>;

/** Where a consolidation steers its pods. */
export function placesOf(snapshot: Snapshot, nodes: readonly string[]): Places {
  const { priority = 0 } = snapshot.groups.find((group) => group.nodes.includes(nodes[0] ?? "")) ?? {};
  const plan = planPlaces(snapshot, { nodes, priority });
  return typeof plan === "string" ? new Map() : plan.nodes;
}

/** The nodes are drained in turn and are gone, and the scheduler has placed every pod that it can. */
export function withoutNodes(
  snapshot: Snapshot,
  remove: readonly string[],
  scheduler: Scheduler,
  { places, avoided }: { places?: Places; avoided?: ReadonlySet<string> } = {},
): Snapshot {
  const draining = whileLeaving(snapshot, new Set(remove));
  const cluster = new Cluster(draining);
  const bins = [...cluster.nodes.values()];
  const queue = [
    ...scheduler.shuffled(cluster.pending.filter((one) => !one.bin && !whyIgnored(one))),
    ...[...draining.leaving].flatMap((name) =>
      scheduler.inEvictionOrder(cluster.displaced.filter(({ pod }) => pod.spec?.nodeName === name)),
    ),
  ];
  const preferred = bins.filter(({ name }) => !avoided?.has(name));
  const place = (one: PodInfo): string | undefined => {
    const need = cluster.needOf(one);
    const planned = cluster.nodes.get(places?.get(one.pod.metadata.uid) ?? "");
    const bin = planned && scheduler.place(one, need, [planned]);
    return (bin ?? scheduler.place(one, need, preferred) ?? scheduler.place(one, need, bins))?.name;
  };
  const moved = new Map(queue.map((one) => [one.pod, movedTo(one.pod, place(one))]));
  const filled = places ? [...moved.values()].flatMap(({ spec }) => spec?.nodeName ?? []) : [];
  const isGone = (name = ""): boolean => draining.leaving.has(name);
  return {
    ...draining,
    leaving: new Set(),
    filled: new Set([...(snapshot.filled ?? []), ...filled]),
    nodes: snapshot.nodes.filter(({ metadata }) => !isGone(metadata.name)),
    pods: snapshot.pods.flatMap((pod) => moved.get(pod) ?? (isGone(pod.spec?.nodeName) ? [] : pod)),
  };
}
