// Holds one history to invariants 1 to 4 of docs/explanation/safety.md, from the clouds' side and the API server's.

import type { Node, Pod } from "../../src/api/objects.ts";
import { isWorkload } from "../../src/api/pods.ts";
import { SECOND } from "../../src/runtime/time.ts";
import type { CloudCall } from "../../src/sandbox/machine.ts";
import { DRAIN_HOOK } from "../support/sandbox.ts";
import { type Fleet, THEIR_TAG } from "./fleets.ts";
import { runningMs } from "./running-clock.ts";
import { MAX_SIZE, type Script } from "./script.ts";
import type { World } from "./world.ts";

export const THEIR_TAINT = { key: "example.com/theirs", effect: "PreferNoSchedule" };

/** How long someone else's change of size may be unknown to a slow controller. */
const UNSEEN_MS = 10 * SECOND;

export class Checker {
  /** Machines that the cloud takes regardless, whose blocked pods may be deleted. */
  readonly doomed = new Set<string>();
  /** Machines that were advised to rebalance. */
  readonly advised = new Set<string>();
  /** Nodes that cluster-autoscaler has asked to have removed, by UID. */
  readonly handedOver = new Set<string>();
  /** Nodes that an operator has cordoned, by UID. */
  readonly cordoned = new Set<string>();
  /** A call of ours crossed someone else's change of size, which AWS gives no way to prevent. */
  crossed = false;
  #resizedAt: number | undefined;
  readonly #broken: string[] = [];
  readonly #decremented = new Set<string>();
  readonly #world: World;
  readonly #script: Script;
  readonly #fleet: Fleet;

  constructor(world: World, script: Script, fleet: Fleet, until: AbortSignal) {
    this.#world = world;
    this.#script = script;
    this.#fleet = fleet;
    world.onCall(
      (call, moment) => (moment === "before" ? this.#checkCall(call) : this.#checkEffect(call)),
      until,
    );
    world.pods.onChange((pod, previous) => this.#checkPod(pod, previous), until);
    world.nodes.onChange((node, previous) => this.#checkNode(node, previous), until);
  }

  get breaches(): string[] {
    const ours = new RegExp(`/${this.#script.name}-`);
    const stopped = this.crossed ? [] : this.#world.sandbox.host.violations.filter((one) => ours.test(one));
    return [...stopped.map((one) => `invariant 1: ${one}`), ...this.#broken];
  }

  get wasResized(): boolean {
    return this.#resizedAt !== undefined;
  }

  /** Someone else is changing the group's size. */
  noteResize(): void {
    this.#resizedAt = runningMs();
  }

  breach(invariant: number, what: string): void {
    this.#broken.push(`invariant ${invariant}: ${what}`);
  }

  #checkPod(pod: Pod | undefined, previous: Pod | undefined): void {
    const guarded = pod?.metadata.labels?.app === `${this.#script.name}-guarded`;
    if (!guarded || !pod.metadata.deletionTimestamp || previous?.metadata.deletionTimestamp) return;
    const node = pod.spec?.nodeName ?? "";
    if (
      this.doomed.has(node) ||
      !this.#world.sandbox.host
        .find(node)
        ?.kubelet?.runningPods()
        .some(({ metadata }) => metadata.uid === pod.metadata.uid)
    )
      return;
    const evicted = pod.status?.conditions?.some(({ type }) => type === "DisruptionTarget");
    if (!evicted) this.breach(2, `${pod.metadata.name} was deleted past its budget, on running node ${node}`);
  }

  #checkNode(node: Node | undefined, previous: Node | undefined): void {
    if (!node || node.metadata.uid !== previous?.metadata.uid) return;
    const { name, uid } = node.metadata;
    const isTainted = ({ spec }: Node) => spec?.taints?.some(({ key }) => key === THEIR_TAINT.key);
    if (isTainted(previous) && !isTainted(node) && this.#owns(name))
      this.breach(4, `${name} lost their taint`);
    const isOperators = this.cordoned.has(uid) && !this.handedOver.has(uid);
    if (isOperators && previous.spec?.unschedulable && !node.spec?.unschedulable) {
      this.breach(4, `${name} was uncordoned, though an operator had cordoned it`);
    }
  }

  #owns(nodeNameOrId: string): boolean {
    return this.#fleet.members().some(({ id, nodeName }) => id === nodeNameOrId || nodeName === nodeNameOrId);
  }

  async #checkCall({ action, params }: CloudCall): Promise<void> {
    const { name } = this.#script;
    const text = JSON.stringify(params);
    const ours = text.includes(`"${name}"`);
    if (
      ours &&
      /(Delete|Update|Create)Tags$/.test(action) &&
      Object.keys(THEIR_TAG).some((key) => text.includes(`"${key}"`))
    ) {
      this.breach(4, `${action} named their tag`);
    }
    if (ours && action.endsWith(":SetDesiredCapacity")) await this.#checkSize(Number(params.DesiredCapacity));
    if (action === "compute.instances.create" && text.includes(`"${name}-`)) this.#checkInsert();
  }

  /** True where someone else has just changed the size, so that our call may have been made in ignorance. */
  #mayCross(): boolean {
    return this.wasResized && runningMs() - this.#resizedAt < UNSEEN_MS;
  }

  async #checkSize(to: number): Promise<void> {
    const from = await this.#fleet.size();
    if (to < from && this.#mayCross()) this.crossed = true;
    if (this.#script.autoscaled && to > from && to > MAX_SIZE && !this.#mayCross()) {
      this.breach(3, `the size was raised to ${to}, past the maximum`);
    }
    if (to < from && to < 1 && !this.#mayCross())
      this.breach(3, `the size was lowered to ${to}, past the minimum`);
  }

  async #checkEffect({ action, params, error }: CloudCall): Promise<void> {
    const id = String(params.InstanceId);
    if (action.endsWith(":CompleteLifecycleAction") && params.LifecycleHookName === DRAIN_HOOK)
      this.#checkCompletion(id);
    if (error || String(params.ShouldDecrementDesiredCapacity) !== "true" || !this.#owns(id)) return;
    if (this.#decremented.has(id)) this.breach(3, `the size was lowered twice for ${id}`);
    this.#decremented.add(id);
    if ((await this.#fleet.size()) < 1 && !this.#mayCross()) {
      this.breach(3, `terminating ${id} lowered the size past the minimum`);
    }
  }

  /** The sandbox blames whoever chose the machine, but it was the hook that kept its pods running. */
  #checkCompletion(id: string): void {
    const machine = this.#owns(id) ? this.#world.sandbox.host.find(id) : undefined;
    if (machine?.state !== "running" || this.doomed.has(machine.spec.nodeName)) return;
    const pods = machine.kubelet?.runningPods().filter(isWorkload) ?? [];
    if (pods.length > 0) this.breach(1, `the hook of ${id} was completed under ${pods[0].metadata.name}`);
  }

  #checkInsert(): void {
    const live = this.#fleet
      .members()
      .filter(({ nodeName, inService }) => inService && !this.doomed.has(nodeName));
    if (live.length > MAX_SIZE) this.breach(3, `a VM was created beside ${live.length} others`);
  }
}
