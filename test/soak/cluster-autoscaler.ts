import { status } from "@grpc/grpc-js";
import type { Node } from "../../src/api/objects.ts";
import { isHandedOver } from "../../src/cluster/hand-over.ts";
import { NODE_GROUPS, NODES, objectPath, PODS } from "../../src/kube/resources.ts";
import { clamp } from "../../src/runtime/collections.ts";
import { messageOf } from "../../src/runtime/errors.ts";
import { SECOND, sleep } from "../../src/runtime/time.ts";
import { referenceTo } from "../support/externalgrpc.ts";
import { isReady } from "../support/sandbox.ts";
import type { Checker } from "./checker.ts";
import type { Group } from "./group.ts";
import type { History } from "./history.ts";
import { patiently } from "./running-clock.ts";
import { MAX_SIZE } from "./script.ts";

export const TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler";

/** How often a deletion is sent again, a loop apart: through its drain, its termination and its Node's end. */
const REPEATS = 6;
/** How many loops a drain gets before it is given up. */
const DRAIN_LOOPS = 5;

const theirs = ({ spec }: Node) => spec.taints?.filter(({ key }) => key !== TO_BE_DELETED) ?? [];
const isClosed = ({ spec }: Node) => spec.taints?.some(({ effect }) => effect !== "PreferNoSchedule");

/** Stands in for cluster-autoscaler: sizes one group to its load through externalgrpc, on either replica. */
export class ClusterAutoscaler {
  readonly #history: History;
  readonly #group: Group;
  readonly #checker: Checker;
  readonly #until: AbortSignal;
  #turn = 0;
  /** A call that got no answer may yet take effect. */
  #unanswered = false;

  constructor(history: History, until: AbortSignal) {
    this.#history = history;
    this.#group = history.groups[0];
    this.#checker = history.checker;
    this.#until = until;
  }

  async run(): Promise<void> {
    while (!this.#until.aborted) {
      await this.#loop().catch(() => {});
      await this.#nextLoop();
    }
  }

  #nextLoop(): Promise<void> {
    this.#turn++;
    return sleep(SECOND, this.#until);
  }

  async #loop(): Promise<void> {
    const { instances } = await this.#call("NodeGroupNodes");
    const failed = instances
      .filter((one) => one.status.errorInfo)
      .map(({ id }) => ({ providerID: id, name: id }));
    if (failed.length > 0) return this.#write("NodeGroupDeleteNodes", { nodes: failed });
    const { targetSize } = await this.#call("NodeGroupTargetSize");
    const delta = clamp(this.#history.workloads.load, 1, MAX_SIZE) - targetSize;
    if (delta > 0) return this.#write("NodeGroupIncreaseSize", { delta });
    const running = instances.filter((one) => one.status.instanceState === "instanceRunning");
    const unneeded = delta < 0 && this.#unneeded(running.map(({ id }) => id));
    if (unneeded) await this.#remove(unneeded);
  }

  /** Like the real one, it drains no node whose pods would have nowhere to go. */
  #unneeded(providerIds: string[]): Node | undefined {
    const { workloads } = this.#history;
    const open = this.#group
      .nodes()
      .filter((node) => providerIds.includes(node.spec.providerID) && isReady(node) && !isClosed(node));
    const staying = [...workloads.pods("load"), ...(open.length > 1 ? [] : workloads.pods("guarded"))];
    return open.find(({ metadata }) => staying.every(({ spec }) => spec.nodeName !== metadata.name));
  }

  async #remove(node: Node): Promise<void> {
    const { kube } = this.#group.world.sandbox;
    const { name, uid } = node.metadata;
    const taint = { key: TO_BE_DELETED, effect: "NoSchedule" };
    try {
      await kube.update(NODES, name, (now) => ({ spec: { taints: [...theirs(now), taint] } }));
      if (!(await this.#drain(name))) return;
      // From here on nobody can tell an operator's cordon from the one that goes with a removal.
      this.#checker.handedOver.add(uid);
      await this.#delete(node);
    } finally {
      const reopen = (now: Node) => (isHandedOver(now) ? undefined : { spec: { taints: theirs(now) } });
      await patiently(() => kube.update(NODES, name, reopen));
    }
  }

  async #drain(node: string): Promise<boolean> {
    const { kube, podsOn } = this.#group.world.sandbox;
    for (let loop = 0; loop < DRAIN_LOOPS; loop++) {
      const pods = await podsOn(node);
      if (pods.length === 0) return true;
      for (const { metadata } of pods) {
        const { name, namespace } = metadata;
        const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
        await kube
          .request({ method: "POST", path: objectPath(PODS, metadata, "eviction"), body })
          .catch(() => {});
      }
      await this.#nextLoop();
    }
    return false;
  }

  /** Invariant 3: however often it is asked for, a removal lowers the target once. */
  async #delete(node: Node): Promise<void> {
    const { name } = node.metadata;
    const request = { nodes: [referenceTo(node)] };
    for (let repeat = 0; repeat <= REPEATS && !this.#until.aborted; repeat++) {
      const before = await this.#standing(name);
      await this.#write("NodeGroupDeleteNodes", request).catch(() => {});
      const after = await this.#standing(name);
      const isSameRemoval = before.since !== undefined && before.since === after.since;
      const wasDone = isSameRemoval || (before.hasLeft && after.hasLeft);
      const isOurDoing = !this.#unanswered && !this.#checker.of(this.#group).wasResized;
      if (wasDone && isOurDoing && after.target < before.target)
        this.#checker.breach(3, `deleting ${name} again lowered the target to ${after.target}`);
      await this.#nextLoop();
    }
  }

  async #standing(nodeName: string) {
    const { world, script, fleet } = this.#group;
    const { ledger } = (await world.sandbox.kube.get(NODE_GROUPS, script.name)).status;
    const member = fleet.members().find((one) => one.nodeName === nodeName);
    return {
      target: ledger.target,
      since: ledger.removals.find(({ id }) => id === member?.id || id === nodeName)?.since,
      // One that the cloud took may be deleted for the first time while nodetide has yet to hear of that.
      hasLeft: !member?.inService && !this.#checker.doomed.has(nodeName),
    };
  }

  async #write(method: string, request: object): Promise<void> {
    const note = (outcome: string) =>
      this.#history.note(`AUTOSCALER ${method} ${JSON.stringify(request)}: ${outcome}`);
    try {
      await this.#call(method, request);
      note("OK");
    } catch (error) {
      this.#unanswered ||= error.code === status.DEADLINE_EXCEEDED;
      note(messageOf(error));
      throw error;
    }
  }

  #call(method: string, request: object = {}) {
    const { world, script } = this.#group;
    return world.provider(this.#turn).call(method, { id: script.name, ...request });
  }
}
