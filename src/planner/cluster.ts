import type { Node, Pod, Taint } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { isNodeReady } from "../inventory/inventory.ts";
import { type Bin, bind, newBin, type PodInfo, unbind, workloadsOn } from "./bin.ts";
import { comesBack, whyUnmodelled } from "./demand.ts";
import { Features } from "./features.ts";
import { remember } from "./memo.ts";
import type { Need } from "./need.ts";
import { compareText } from "./order.ts";
import { type Amounts, amountsOf } from "./resources.ts";
import { type Shape, shapeOf } from "./shape.ts";
import { Storage } from "./storage.ts";
import { Topology } from "./topology.ts";
import type { Snapshot } from "./types.ts";

const allocatables = new WeakMap<Node, Amounts>();

/** Another autoscaler is removing the node, so it takes not even a pod that tolerates this. */
const BEING_REMOVED = new Set(["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"]);
const CORDONED: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** The cordon's taint comes and goes a moment after the cordon, which must not look like a change of room. */
function taintsOf({ spec }: Node): Taint[] {
  const taints = spec?.taints?.filter(({ key }) => key !== CORDONED.key) ?? [];
  return spec?.unschedulable ? [...taints, CORDONED] : taints;
}

/** A working copy of the cluster, in which one plan moves pods about. */
export class Cluster {
  readonly snapshot: Snapshot;
  readonly storage: Storage;
  /** In order of name, so that a plan does not depend on the order of the snapshot. */
  readonly nodes = new Map<string, Bin>();
  /** Pods that are not bound. A nominated one is on its node already. */
  readonly pending: PodInfo[] = [];
  /** Pods of leaving nodes that will need room elsewhere. */
  readonly displaced: PodInfo[] = [];
  /** Nodes that are registered but not yet usable. Their group's template stands for them. */
  readonly starting = new Map<string, { node: Node; podInfos: PodInfo[] }>();
  readonly #topology: Topology;
  readonly #features: Features;
  readonly #needsByShape = new Map<Shape, Need>();
  readonly #needsByKey = new Map<string, Need>();

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.storage = new Storage(snapshot);
    this.#topology = new Topology(snapshot.namespaces);
    this.#features = new Features(snapshot.nodes);
    const starting = new Set(
      snapshot.groups.flatMap(({ templates, upcoming }) =>
        templates.length ? upcoming.map((each) => each.nodeName) : [],
      ),
    );
    for (const node of snapshot.nodes.toSorted((a, b) => compareText(a.metadata.name, b.metadata.name))) {
      const { name } = node.metadata;
      if (starting.has(name) && !snapshot.leaving.has(name)) this.starting.set(name, { node, podInfos: [] });
      else this.nodes.set(name, this.add(this.#binOf(node)));
    }
    this.#populate(snapshot.pods);
    for (const name of snapshot.leaving) this.#vacate(this.nodes.get(name));
  }

  add(bin: Bin): Bin {
    this.#topology.addBin(bin);
    return bin;
  }

  admit(pod: Pod): PodInfo {
    const shape = shapeOf(pod);
    const storage = this.storage.needsOf(pod);
    const requests = storage.attachments.length
      ? [...shape.requests, ...storage.attachments]
      : shape.requests;
    const podInfo: PodInfo = { pod, shape, storage, requests, bin: undefined, tallies: undefined };
    this.#topology.addPod(podInfo);
    return podInfo;
  }

  needOf({ pod, shape, storage, requests }: PodInfo): Need {
    const plain = remember(this.#needsByShape, shape, () => this.#plainNeed(shape));
    const { rules, attachments, shared } = storage;
    const presumed = this.#features.presumedFor(pod);
    if (!presumed && rules.length + attachments.length + shared.length === 0) return plain;
    const key = plain.key + JSON.stringify([rules, attachments, shared, presumed]);
    return remember(this.#needsByKey, key, () => ({
      ...plain,
      key,
      requests,
      sharedVolumes: shared,
      nodeRules: [...plain.nodeRules, ...rules],
      features: [...plain.features, ...(presumed ?? [])],
    }));
  }

  #plainNeed(shape: Shape): Need {
    const { priority, requests, nodeRules, tolerations, ports } = shape;
    const features = this.#features.inUse ? shape.features : [];
    const rules = this.#topology.rulesOf(shape);
    const key = JSON.stringify([
      requests,
      priority,
      nodeRules,
      tolerations,
      ports,
      rules.map((each) => each.key).sort(),
      features,
    ]);
    return remember(this.#needsByKey, key, () => ({
      key,
      priority,
      requests,
      nodeRules,
      tolerations,
      ports,
      features,
      sharedVolumes: [],
      topologyKeys: [...shape.affinity, ...shape.spreads.map(({ term }) => term)].map(
        ({ topologyKey }) => topologyKey,
      ),
      lastingRules: rules.filter((rule) => rule.lasting),
      shiftingRules: rules.filter((rule) => !rule.lasting),
    }));
  }

  #binOf(node: Node): Bin {
    const { name, labels = {}, deletionTimestamp } = node.metadata;
    const own = remember(allocatables, node, () => amountsOf(node.status?.allocatable));
    const limits = this.storage.limitsOf(name);
    return newBin({
      name,
      labels,
      node,
      taints: taintsOf(node),
      allocatable: limits.size > 0 ? new Map([...own, ...limits]) : own,
      open:
        isNodeReady(node) &&
        !node.spec?.unschedulable &&
        !deletionTimestamp &&
        !node.spec?.taints?.some(({ key }) => BEING_REMOVED.has(key)) &&
        !this.snapshot.leaving.has(name),
    });
  }

  #populate(pods: readonly Pod[]): void {
    // Filling one node at a time is much kinder to the processor's cache than following the pods' order.
    const byNode = new Map<string | undefined, PodInfo[]>();
    for (const pod of pods) {
      if (!isFinished(pod)) remember(byNode, pod.spec?.nodeName, () => []).push(this.admit(pod));
    }
    for (const [name, podInfos] of byNode) {
      if (name) this.#settle(name, podInfos);
      else for (const podInfo of podInfos) this.#enqueue(podInfo);
    }
  }

  #settle(nodeName: string, podInfos: readonly PodInfo[]): void {
    const bin = this.nodes.get(nodeName);
    if (bin) for (const podInfo of podInfos) bind(podInfo, bin);
    else this.starting.get(nodeName)?.podInfos.push(...podInfos);
  }

  #enqueue(podInfo: PodInfo): void {
    const { status, metadata } = podInfo.pod;
    this.pending.push(podInfo);
    const nominated = this.nodes.get(status?.nominatedNodeName ?? "");
    if (nominated?.open && !metadata.deletionTimestamp) bind(podInfo, nominated);
  }

  #vacate(bin: Bin | undefined): void {
    for (const podInfo of bin ? workloadsOn(bin) : []) {
      unbind(podInfo);
      if (comesBack(podInfo.pod) && !whyUnmodelled(podInfo)) this.displaced.push(podInfo);
    }
  }
}
