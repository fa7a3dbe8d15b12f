import type { Node, Pod } from "../api/objects.ts";
import { isFinished } from "../api/pods.ts";
import { isNodeReady } from "../inventory/inventory.ts";
import { type Bin, bind, newBin, type Resident, unbind, workloadsOn } from "./bin.ts";
import { comesBack, whyUnmodelled } from "./demand.ts";
import { remember } from "./memo.ts";
import type { Need } from "./need.ts";
import { compareText } from "./order.ts";
import { type Amounts, amountsOf } from "./resources.ts";
import { type Shape, shapeOf } from "./shape.ts";
import { Storage } from "./storage.ts";
import { Topology } from "./topology.ts";
import type { Snapshot } from "./types.ts";

const allocatables = new WeakMap<Node, Amounts>();

/** A working copy of the cluster, in which one plan moves pods about. */
export class Cluster {
  readonly snapshot: Snapshot;
  readonly storage: Storage;
  /** In order of name, so that a plan does not depend on the order of the snapshot. */
  readonly nodes = new Map<string, Bin>();
  /** Pods that are not bound. A nominated one is on its node already. */
  readonly pending: Resident[] = [];
  /** Pods of leaving nodes that will need room elsewhere. */
  readonly displaced: Resident[] = [];
  /** Nodes that are registered but not yet usable. Their group's template stands for them. */
  readonly starting = new Map<string, { node: Node; residents: Resident[] }>();
  readonly #topology: Topology;
  readonly #needsByShape = new Map<Shape, Need>();
  readonly #needsByKey = new Map<string, Need>();

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.storage = new Storage(snapshot);
    this.#topology = new Topology(snapshot.namespaces);
    const starting = new Set(
      snapshot.groups.flatMap(({ templates, upcoming }) =>
        templates.length ? upcoming.map((each) => each.nodeName) : [],
      ),
    );
    for (const node of snapshot.nodes.toSorted((a, b) => compareText(a.metadata.name, b.metadata.name))) {
      const { name } = node.metadata;
      if (starting.has(name) && !snapshot.leaving.has(name)) this.starting.set(name, { node, residents: [] });
      else this.nodes.set(name, this.add(this.#binOf(node)));
    }
    this.#populate(snapshot.pods);
    for (const name of snapshot.leaving) this.#vacate(this.nodes.get(name));
  }

  add(bin: Bin): Bin {
    this.#topology.addBin(bin);
    return bin;
  }

  admit(pod: Pod): Resident {
    const shape = shapeOf(pod);
    const storage = this.storage.needsOf(pod);
    const requests = storage.attachments.length
      ? [...shape.requests, ...storage.attachments]
      : shape.requests;
    const resident: Resident = { pod, shape, storage, requests, bin: undefined, tallies: undefined };
    this.#topology.addResident(resident);
    return resident;
  }

  needOf({ shape, storage, requests }: Resident): Need {
    const plain = remember(this.#needsByShape, shape, () => this.#plainNeed(shape));
    if (storage.rules.length + storage.attachments.length === 0) return plain;
    const key = plain.key + JSON.stringify([storage.rules, storage.attachments]);
    return remember(this.#needsByKey, key, () => ({
      ...plain,
      key,
      requests,
      nodeRules: [...plain.nodeRules, ...storage.rules],
    }));
  }

  #plainNeed(shape: Shape): Need {
    const { priority, requests, nodeRules, tolerations, ports } = shape;
    const rules = this.#topology.rulesOf(shape);
    const key = JSON.stringify([
      requests,
      priority,
      nodeRules,
      tolerations,
      ports,
      rules.map((each) => each.key).sort(),
    ]);
    return remember(this.#needsByKey, key, () => ({
      key,
      priority,
      requests,
      nodeRules,
      tolerations,
      ports,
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
      // That taint outlasts its cordon by a moment, which must not look like a lack of room.
      taints: node.spec?.taints?.filter(({ key }) => key !== "node.kubernetes.io/unschedulable") ?? [],
      allocatable: limits.size > 0 ? new Map([...own, ...limits]) : own,
      open:
        isNodeReady(node) &&
        !node.spec?.unschedulable &&
        !deletionTimestamp &&
        !this.snapshot.leaving.has(name),
    });
  }

  #populate(pods: readonly Pod[]): void {
    // Filling one node at a time is much kinder to the processor's cache than following the pods' order.
    const byNode = new Map<string | undefined, Resident[]>();
    for (const pod of pods) {
      if (!isFinished(pod)) remember(byNode, pod.spec?.nodeName, () => []).push(this.admit(pod));
    }
    for (const [name, residents] of byNode) {
      if (name) this.#settle(name, residents);
      else for (const resident of residents) this.#enqueue(resident);
    }
  }

  #settle(nodeName: string, residents: readonly Resident[]): void {
    const bin = this.nodes.get(nodeName);
    if (bin) for (const resident of residents) bind(resident, bin);
    else this.starting.get(nodeName)?.residents.push(...residents);
  }

  #enqueue(resident: Resident): void {
    const { status, metadata } = resident.pod;
    this.pending.push(resident);
    const nominated = this.nodes.get(status?.nominatedNodeName ?? "");
    if (nominated?.open && !metadata.deletionTimestamp) bind(resident, nominated);
  }

  #vacate(bin: Bin | undefined): void {
    for (const resident of bin ? workloadsOn(bin) : []) {
      unbind(resident);
      if (comesBack(resident.pod) && !whyUnmodelled(resident)) this.displaced.push(resident);
    }
  }
}
