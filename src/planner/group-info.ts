import type { Node, Pod } from "../api/objects.ts";
import { parsePlacement, placementKey, placementOf } from "../api/placement.ts";
import { controllerOf, isMirrorPod } from "../api/pods.ts";
import { HOSTNAME, zoneOf } from "../api/well-known-labels.ts";
import { readyCondition } from "../inventory/inventory.ts";
import { DAEMON_SET_POD } from "./annotations.ts";
import { type Bin, bind, isIdle, newBin, type PodInfo } from "./bin.ts";
import type { Cluster } from "./cluster.ts";
import { createdAt } from "./demand.ts";
import { remember } from "./memo.ts";
import { unmetRule, untolerated } from "./node-rules.ts";
import { compareText } from "./order.ts";
import { amountsOf } from "./resources.ts";
import { daemonOf, shapeOf } from "./shape.ts";
import { isLastingTaint } from "./template.ts";
import type { NodeTemplate, PlanGroup } from "./types.ts";

/** A machine that is not usable yet. */
export interface Machine {
  group: string;
  /** Undefined for one that this plan asks for. */
  id: string | undefined;
  zone: string;
  bin: Bin;
}

/** When a node came into service. */
export interface Arrival {
  bin: Bin;
  at: number;
  /** Whether it ran no workload when the plan began. */
  wasIdle: boolean;
}

/** A Node that is back from a warm pool is old, but has just turned Ready. A busy one was only briefly not Ready. */
function arrivalOf(bin: Bin, node: Node, wasIdle: boolean): Arrival {
  const readyAt = wasIdle ? Date.parse(readyCondition(node).lastTransitionTime ?? "") : 0;
  return { bin, wasIdle, at: Math.max(createdAt(node) || 0, readyAt || 0) };
}

/** No label can have this value, so no selector picks a planned node by name. */
const plannedName = (group: string, serial: number | string): string => `(${group} ${serial})`;

const daemonKey = (pod: Pod): string => `${pod.metadata.namespace}/${controllerOf(pod)?.name}`;

/** Every node gets such a pod, and only a node that is there can show it. */
const comesWithoutDaemonSet = (pod: Pod): boolean =>
  isMirrorPod(pod) ||
  (pod.metadata.annotations?.[DAEMON_SET_POD] === "true" && controllerOf(pod)?.kind !== "DaemonSet");

const extrasOn = (bin: Bin): PodInfo[] => bin.podInfos.filter(({ pod }) => comesWithoutDaemonSet(pod));

const cpuOf = (podInfos: readonly PodInfo[]): number =>
  podInfos.reduce((total, { requests }) => total + requests.cpu, 0);

/** A new node's static pods and volume limits are estimated from this many nodes, as any one may be atypical. */
const SAMPLES = 5;

/** One group within a plan: its nodes, its machines on their way, and what a new one would be like. */
export class GroupInfo {
  readonly group: PlanGroup;
  readonly nodes: Bin[];
  readonly machines: Machine[] = [];
  /** For each placement, in order of zone, a new node with its DaemonSets on it. */
  readonly trials = new Map<string, Bin>();
  /** How many machines each zone has. */
  readonly zones = new Map<string, number>();
  /** The zones of the machines that this plan asks for. */
  readonly added: string[] = [];
  /** Whether the cloud replaces machines to even out its zones. */
  readonly rebalancesZones: boolean;
  readonly #cluster: Cluster;
  readonly #idle: Set<Bin>;
  #arrivals: Arrival[] | undefined;

  constructor(cluster: Cluster, group: PlanGroup) {
    this.#cluster = cluster;
    this.group = group;
    this.rebalancesZones = group.rebalancesZones ?? !group.choosesZone;
    this.nodes = group.nodes.toSorted().flatMap((name) => cluster.nodes.get(name) ?? []);
    this.#idle = new Set(this.nodes.filter(isIdle));
    for (const bin of this.nodes)
      if (!cluster.snapshot.leaving.has(bin.name)) this.count(zoneOf(bin.labels), 1);
    for (const template of group.templates.toSorted((a, b) =>
      compareText(zoneOf(a.labels), zoneOf(b.labels)),
    )) {
      remember(this.trials, placementOf(template), () => this.#trialOf(template));
    }
    const located = group.upcoming.map(({ id, zone = "", instanceType, nodeName = "" }) => {
      const labels = cluster.starting.get(nodeName)?.node.metadata.labels;
      const planned = parsePlacement(zone);
      return {
        id,
        nodeName,
        zone: zoneOf(labels) || planned.zone,
        type: planned.instanceType ?? instanceType,
      };
    });
    // Where the others will land depends on those whose zone is known.
    for (const { id, zone, type, nodeName } of located.toSorted(
      (a, b) => Number(!a.zone) - Number(!b.zone),
    )) {
      const place = { zone: zone || parsePlacement(this.emptiestZone()).zone, instanceType: type };
      this.#launch(id, group.templates[0]?.placement ? placementKey(place) : place.zone, nodeName);
    }
  }

  get now(): number {
    return this.#cluster.snapshot.now;
  }

  /** Of the nodes that stay, newest first. */
  get arrivals(): Arrival[] {
    const { leaving } = this.#cluster.snapshot;
    this.#arrivals ??= this.nodes
      .flatMap((bin) =>
        bin.node && !leaving.has(bin.name) ? arrivalOf(bin, bin.node, this.#idle.has(bin)) : [],
      )
      .sort((a, b) => b.at - a.at);
    return this.#arrivals;
  }

  get size(): number {
    return this.group.size + this.added.length;
  }

  /** How many more machines it may ask for. */
  get allowance(): number {
    return this.group.cannotGrow ? 0 : Math.max(0, this.group.maxSize - this.size);
  }

  count(placement: string, change: number): void {
    const { zone } = parsePlacement(placement);
    this.zones.set(zone, (this.zones.get(zone) ?? 0) + change);
  }

  emptiestZone(counts: ReadonlyMap<string, number> = this.zones): string {
    let [emptiest, least] = ["", Number.POSITIVE_INFINITY];
    for (const placement of this.trials.keys()) {
      const size = counts.get(parsePlacement(placement).zone) ?? 0;
      if (size < least) [emptiest, least] = [placement, size];
    }
    return emptiest;
  }

  /** A machine may be on its way from a placement that has since been backed off. */
  #closestTrial(placement: string): Bin | undefined {
    const { instanceType } = parsePlacement(placement);
    const keys = [...this.trials.keys()];
    const key = keys.find((one) => parsePlacement(one).instanceType === instanceType) ?? keys[0];
    return this.trials.get(key ?? "");
  }

  /** Asks for one more machine. It has no bin if nothing is known of the group's machines. */
  grow(zone: string = this.emptiestZone()): Bin | undefined {
    this.added.push(zone);
    return this.#launch(undefined, zone, "");
  }

  #launch(id: string | undefined, zone: string, nodeName: string): Bin | undefined {
    this.count(zone, 1);
    const trial = this.trials.get(zone) ?? this.#closestTrial(zone);
    if (!trial || this.#cluster.nodes.has(nodeName)) return undefined;
    const { node, podInfos = [] } = this.#cluster.starting.get(nodeName) ?? {};
    const name = node ? nodeName : plannedName(this.group.name, this.machines.length);
    const zoned = Object.entries(trial.labels).map(([key, value]) => [
      key,
      key.endsWith("/zone") ? parsePlacement(zone).zone : value,
    ]);
    const labels = { ...Object.fromEntries(zoned), [HOSTNAME]: name, ...node?.metadata.labels };
    const bin = this.#cluster.add(
      newBin({ name, labels, taints: trial.taints, allocatable: trial.allocatable }),
    );
    for (const podInfo of [...podInfos, ...this.#stillToCome(trial, podInfos)]) bind(podInfo, bin);
    this.machines.push({ group: this.group.name, id, zone, bin });
    return bin;
  }

  /** The DaemonSet and static pods that a new node gets, less those that it has. */
  #stillToCome(trial: Bin, podInfos: readonly PodInfo[]): PodInfo[] {
    const has = (pod: Pod): boolean =>
      podInfos.some((each) =>
        isMirrorPod(pod)
          ? isMirrorPod(each.pod)
          : !each.shape.movable && daemonKey(each.pod) === daemonKey(pod),
      );
    return trial.podInfos.filter(({ pod }) => !has(pod)).map(({ pod }) => this.#cluster.admit(pod));
  }

  #trialOf(template: NodeTemplate): Bin {
    const { snapshot, storage } = this.#cluster;
    const samples = this.nodes.slice(0, SAMPLES);
    const limits = samples.flatMap((each) => [...storage.limitsOf(each.name)]).sort(([, a], [, b]) => a - b);
    const name = plannedName(this.group.name, "new");
    const bin = newBin({
      name,
      labels: { ...template.labels, [HOSTNAME]: name },
      taints: template.taints.filter(isLastingTaint),
      allocatable: new Map([...amountsOf(template.allocatable), ...limits]),
      trial: true,
    });
    const daemons = snapshot.daemonSets
      .filter(({ metadata }) => !metadata.deletionTimestamp)
      .map(daemonOf)
      .filter(
        ({ pod, nodeRules }) =>
          !unmetRule(nodeRules, bin) && !untolerated(shapeOf(pod).tolerations, bin.taints),
      );
    const [others = []] = samples.map(extrasOn).sort((a, b) => cpuOf(a) - cpuOf(b) || a.length - b.length);
    for (const { pod } of [...daemons, ...others]) bind(this.#cluster.admit(pod), bin);
    return bin;
  }
}

export const groupInfosOf = (cluster: Cluster): GroupInfo[] =>
  cluster.snapshot.groups
    .toSorted((a, b) => compareText(a.name, b.name))
    .map((group) => new GroupInfo(cluster, group));

export const trialsOf = (groupInfos: readonly GroupInfo[]): Bin[] =>
  groupInfos.flatMap((groupInfo) => [...groupInfo.trials.values()]);

/**
 * The machines on their way, in an order that does not depend on when or how they were asked for:
 * those with pods first, then the largest, with groups and zones taking turns.
 */
export function upcomingBins(groupInfos: readonly GroupInfo[]): Bin[] {
  const ranked = groupInfos.flatMap(({ machines }) => {
    const turns = new Map<string, number>();
    return machines
      .toSorted((a, b) => compareText(a.zone, b.zone))
      .map(({ zone, bin }) => {
        const turn = turns.get(zone) ?? 0;
        turns.set(zone, turn + 1);
        const pods = bin.podInfos.filter(({ shape }) => shape.movable).length;
        return { bin, turn, pods, cpu: bin.allocatable.get("cpu") ?? 0 };
      });
  });
  return ranked.sort((a, b) => b.pods - a.pods || b.cpu - a.cpu || a.turn - b.turn).map(({ bin }) => bin);
}
