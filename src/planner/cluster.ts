import type { Node, Pod, Taint } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { isNodeReady } from "../inventory/inventory.ts";
import { addTo, chunks } from "../runtime/collections.ts";
import { type Bin, bind, newBin, type PodInfo, unbind, workloadsOn } from "./bin.ts";
import { comesBack, whyUnmodelled } from "./demand.ts";
import { Features } from "./features.ts";
import { NONE, remember } from "./memo.ts";
import type { Need } from "./need.ts";
import { compareText } from "./order.ts";
import type { PodRule } from "./pod-rules.ts";
import { type Amounts, amountsOf, withMore } from "./resources.ts";
import { type Shape, shapeOf } from "./shape.ts";
import { finish, inSteps, type Steps } from "./steps.ts";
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

const topologyKeysOf = ({ affinity, spreads }: Shape): string[] =>
  [...affinity, ...spreads.map(({ term }) => term)].map(({ topologyKey }) => topologyKey);

/** Keys break ties in the queue, where the tilde puts pods with rules ahead of those with none. */
function keyOfNeed({ requests, priority, ports }: Shape, rules: readonly PodRule[]): string {
  const { cpu, memory, others } = requests;
  const othersKey = others.length > 0 ? others.map(({ name, amount }) => `${name} ${amount},`).join("") : "";
  const portsKey = ports.length > 0 ? JSON.stringify(ports) : "[]";
  const rulesKey = rules.length > 0 ? rules.map(({ key }) => key).sort() : "";
  // Joined, so that it is held as one piece.
  return [cpu, ",", memory, ",", othersKey, "p", priority, portsKey, rulesKey, "~"].join("");
}

const NODES_AT_ONCE = 200;
const PODS_AT_ONCE = 3000;
const UNREAD = Symbol();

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
  /** By filter, then by key. */
  readonly #needs = new Map<string, Map<string, Need>>();

  /** With `unread`, the caller runs `#read`. */
  constructor(snapshot: Snapshot, unread?: typeof UNREAD) {
    this.snapshot = snapshot;
    this.storage = new Storage(snapshot);
    this.#topology = new Topology(snapshot.namespaces);
    this.#features = new Features(snapshot.nodes);
    if (!unread) finish(this.#read());
  }

  static *inSteps(snapshot: Snapshot): Steps<Cluster> {
    const cluster = new Cluster(snapshot, UNREAD);
    yield* cluster.#read();
    return cluster;
  }

  *#read(): Steps<void> {
    const { snapshot } = this;
    const starting = new Set(
      snapshot.groups.flatMap(({ templates, upcoming }) =>
        templates.length ? upcoming.map((each) => each.nodeName) : [],
      ),
    );
    const nodes = snapshot.nodes.toSorted((a, b) => compareText(a.metadata.name, b.metadata.name));
    yield* inSteps(nodes, NODES_AT_ONCE, (node) => {
      const { name } = node.metadata;
      if (starting.has(name) && !snapshot.leaving.has(name)) this.starting.set(name, { node, podInfos: [] });
      else this.nodes.set(name, this.add(this.#binOf(node)));
    });
    yield* this.#populate(snapshot.pods);
    for (const name of snapshot.leaving) this.#vacate(this.nodes.get(name));
  }

  /** While it stays the same, `add` and `admit` have not changed where a pod fits among the earlier bins. */
  get revision(): number {
    return this.#topology.revision;
  }

  add(bin: Bin): Bin {
    this.#topology.addBin(bin);
    return bin;
  }

  admit(pod: Pod): PodInfo {
    const shape = shapeOf(pod);
    const storage = this.storage.needsOf(pod);
    const requests =
      storage.attachments.length > 0 ? withMore(shape.requests, storage.attachments) : shape.requests;
    const podInfo: PodInfo = {
      pod,
      shape,
      storage,
      requests,
      ports: shape.ports,
      bin: undefined,
      tallies: undefined,
    };
    this.#topology.addPod(podInfo);
    return podInfo;
  }

  needOf({ pod, shape, storage, requests }: PodInfo): Need {
    const plain = this.#needsByShape.get(shape) ?? this.#plainNeed(shape);
    const { rules, attachments, shared } = storage;
    const presumed = this.#features.presumedFor(pod);
    if (!presumed && rules.length + attachments.length + shared.length === 0) return plain;
    const key = plain.key + JSON.stringify([attachments, shared]);
    const filter = plain.filter + JSON.stringify([rules, presumed]);
    return remember(this.#needsWith(filter), key, () => ({
      ...plain,
      key,
      filter,
      requests,
      sharedVolumes: shared,
      nodeRules: [...plain.nodeRules, ...rules],
      features: [...plain.features, ...(presumed ?? [])],
    }));
  }

  #needsWith(filter: string): Map<string, Need> {
    return remember(this.#needs, filter, () => new Map());
  }

  #plainNeed(shape: Shape): Need {
    const { priority, requests, filter, nodeRules, tolerations, ports } = shape;
    const rules = this.#topology.rulesOf(shape);
    const key = keyOfNeed(shape, rules);
    const needs = this.#needsWith(filter);
    const need = needs.get(key) ?? {
      key,
      filter,
      priority,
      requests,
      cpu: requests.cpu,
      memory: requests.memory,
      nodeRules,
      tolerations,
      ports,
      features: this.#features.inUse ? shape.features : NONE,
      sharedVolumes: NONE,
      topologyKeys: rules.length > 0 ? topologyKeysOf(shape) : NONE,
      lastingRules: rules.length > 0 ? rules.filter((rule) => rule.lasting) : NONE,
      shiftingRules: rules.length > 0 ? rules.filter((rule) => !rule.lasting) : NONE,
    };
    needs.set(key, need);
    this.#needsByShape.set(shape, need);
    return need;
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

  *#populate(pods: readonly Pod[]): Steps<void> {
    // Filling one node at a time is much kinder to the processor's cache than following the pods' order.
    const byNode = new Map<string, PodInfo[]>();
    for (const chunk of chunks(pods, PODS_AT_ONCE)) {
      yield;
      this.#admitAll(chunk, byNode);
    }
    yield* inSteps([...byNode], NODES_AT_ONCE, ([name, podInfos]) => this.#settle(name, podInfos));
    for (const podInfo of this.pending) this.#bindIfNominated(podInfo);
  }

  #admitAll(pods: readonly Pod[], byNode: Map<string, PodInfo[]>): void {
    for (const pod of pods) {
      if (isFinished(pod)) continue;
      const name = pod.spec?.nodeName;
      if (name) addTo(byNode, name, this.admit(pod));
      else this.pending.push(this.admit(pod));
    }
  }

  #settle(nodeName: string, podInfos: readonly PodInfo[]): void {
    const bin = this.nodes.get(nodeName);
    if (bin) for (const podInfo of podInfos) bind(podInfo, bin);
    else this.starting.get(nodeName)?.podInfos.push(...podInfos);
  }

  #bindIfNominated(podInfo: PodInfo): void {
    const { status, metadata } = podInfo.pod;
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
