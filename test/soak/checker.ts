// Holds one history's pods and Nodes to the invariants of docs/explanation/safety.md, from the API server's side.

import type { Node, Pod } from "../../src/api/objects.ts";
import { isReadyPod } from "../../src/api/pods.ts";
import type { Group } from "./group.ts";
import { GroupChecker } from "./group-checker.ts";
import type { History } from "./history.ts";
import { HISTORY_LABEL } from "./stage.ts";

export const THEIR_TAINT = { key: "example.com/theirs", effect: "PreferNoSchedule" };

const wasEvicted = (pod: Pod) =>
  pod.status?.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI");

export class Checker {
  /** Machines that the cloud takes regardless, whose blocked pods may be deleted. */
  readonly doomed = new Set<string>();
  /** Machines that were advised to rebalance. */
  readonly advised = new Set<string>();
  /** Machines whose Nodes an operator has deleted, by id and by name. */
  readonly deleted = new Set<string>();
  /** Nodes that cluster-autoscaler has asked to have removed, by UID. */
  readonly handedOver = new Set<string>();
  /** Nodes that an operator has cordoned, and those that the operator has since set about opening, by UID. */
  readonly cordoned = new Set<string>();
  readonly uncordoning = new Set<string>();
  evictions = 0;
  /** When a guarded pod was last lost to something other than an eviction, which its budget hears of late. */
  #lostAt = -Infinity;
  readonly #broken: string[] = [];
  readonly #history: History;
  readonly #groups: Map<Group, GroupChecker>;

  constructor(history: History) {
    const { world, groups } = history;
    this.#history = history;
    this.#groups = new Map(groups.map((group) => [group, new GroupChecker(history, group, this)]));
    world.pods.onChange((pod, previous) => this.#checkPod(pod, previous));
    world.nodes.onChange((node, previous) => this.#checkNode(node, previous));
  }

  get breaches(): string[] {
    const { world, script } = this.#history;
    const stopped = world.sandbox.host.violations.filter((one) => one.includes(`/${script.name}-`));
    return [...(this.crossed ? [] : stopped).map((one) => `invariant 1: ${one}`), ...this.#broken];
  }

  /** A call of ours crossed someone else's change of size, which AWS gives no way to prevent. */
  get crossed(): boolean {
    return [...this.#groups.values()].some(({ crossed }) => crossed);
  }

  get launches(): number {
    return [...this.#groups.values()].reduce((sum, { launches }) => sum + launches, 0);
  }

  of(group: Group): GroupChecker {
    return this.#groups.get(group);
  }

  /** Call it at each tick. `calm`: no fault keeps the controller from knowing the truth. */
  look(calm: boolean): void {
    for (const checker of this.#groups.values()) checker.look(calm);
  }

  breach(invariant: number, what: string): void {
    this.#broken.push(`invariant ${invariant}: ${what}`);
    this.#history.note(`BREACH ${this.#broken.at(-1)}`);
  }

  /** Whatever happens to the pods of such a machine is not nodetide's choice. */
  #isLost(nodeName: string): boolean {
    const isInService = ({ fleet }: Group) =>
      fleet.members().some((one) => one.nodeName === nodeName && one.inService);
    return this.doomed.has(nodeName) || this.deleted.has(nodeName) || !this.#history.groups.some(isInService);
  }

  #checkPod(pod: Pod | undefined, previous: Pod | undefined): void {
    const { workloads, script } = this.#history;
    const { name, labels } = (pod ?? previous).metadata;
    if (!labels?.app?.startsWith(`${script.name}-`)) return;
    const isStaying = pod && !pod.metadata.deletionTimestamp;
    if (isStaying && !pod.metadata.ownerReferences?.length) this.breach(7, `${name} has no owner`);
    if (!previous || previous.metadata.deletionTimestamp) return;
    if (!isStaying && wasEvicted(pod ?? previous)) this.evictions++;
    if (labels.app === workloads.nameOf("guarded") && isReadyPod(previous) && !(pod && isReadyPod(pod)))
      this.#checkLoss(pod ?? previous, !isStaying);
  }

  #checkLoss(pod: Pod, isDeleted: boolean): void {
    const { workloads, script, world } = this.#history;
    const { name } = pod.metadata;
    const { nodeName } = pod.spec;
    if (!isDeleted || this.#isLost(nodeName)) {
      this.#lostAt = world.now();
      return;
    }
    const left = workloads.serving("guarded").length;
    // A ReplicaSet deletes the spare of a pod that was handed back to it.
    if (!wasEvicted(pod) && left < script.budget.replicas && workloads.hasBudget)
      this.breach(2, `${name} was deleted past its budget, on running node ${nodeName}`);
    if (workloads.hasBudget && left < script.budget.floor && world.now() - this.#lostAt > world.pace.unseenMs)
      this.breach(
        7,
        `${name} left ${nodeName}, and ${left} of the ${script.budget.floor} pods that its budget asks for are Ready`,
      );
  }

  #checkNode(node: Node | undefined, previous: Node | undefined): void {
    if (!node || node.metadata.uid !== previous?.metadata.uid) return;
    const { name, uid, labels } = node.metadata;
    if (labels?.[HISTORY_LABEL] !== this.#history.script.name) return;
    const isTainted = ({ spec }: Node) => spec?.taints?.some(({ key }) => key === THEIR_TAINT.key);
    if (isTainted(previous) && !isTainted(node)) this.breach(4, `${name} lost their taint`);
    if (!previous.spec?.unschedulable || node.spec?.unschedulable || !this.cordoned.delete(uid)) return;
    if (!this.handedOver.has(uid) && !this.uncordoning.has(uid))
      this.breach(4, `${name} was uncordoned, though an operator had cordoned it`);
  }
}
