// Holds one group to the invariants of docs/explanation/safety.md, from its cloud's side.

import { HOOKS } from "../../src/api/marks.ts";
import { isWorkload } from "../../src/api/pods.ts";
import type { CloudCall } from "../../src/sandbox/machine.ts";
import { DRAIN_HOOK, isReady } from "../support/sandbox.ts";
import type { Checker } from "./checker.ts";
import { type Member, THEIR_TAG } from "./fleets.ts";
import type { Group } from "./group.ts";
import type { History } from "./history.ts";
import { MAX_SIZE } from "./script.ts";

export class GroupChecker {
  crossed = false;
  /** The cloud has rolled it, with sizes of its own. */
  rolled = false;
  /** It was restored from a backup, and so taken over at the size that it had. */
  restored = false;
  /** A replacement may pass `maxSize`. */
  mayOverflow: boolean;
  /** How many machines have entered service. */
  launches = 0;
  /** The ids and names of its machines, past and present. */
  readonly seen = new Set<string>();
  #inService = new Set<string>();
  #resizedAt: number | undefined;
  #wronglyReadySince: number | undefined;
  readonly #decremented = new Set<string>();
  readonly #history: History;
  readonly #group: Group;
  readonly #checker: Checker;

  constructor(history: History, group: Group, checker: Checker) {
    this.#history = history;
    this.#group = group;
    this.#checker = checker;
    this.mayOverflow = group.script.renewal;
    group.world.onWrite((call, moment) => {
      const text = JSON.stringify(call.params);
      if (!text.includes(group.script.name) && ![...this.seen].some((id) => text.includes(id))) return;
      return moment === "before" ? this.#checkCall(call, text) : this.#checkEffect(call);
    });
  }

  get wasResized(): boolean {
    return this.#resizedAt !== undefined;
  }

  /** Someone else is changing the group's size. */
  noteResize(): void {
    this.#resizedAt = this.#group.world.now();
  }

  look(calm: boolean): void {
    const members = this.#group.fleet.members();
    const ids = members.filter(({ inService }) => inService).map(({ id }) => id);
    this.launches += ids.filter((id) => !this.#inService.has(id)).length;
    this.#inService = new Set(ids);
    for (const { id, nodeName } of members) this.seen.add(id).add(nodeName);

    const { world } = this.#group;
    if (calm && this.#isWronglyReady(members)) this.#wronglyReadySince ??= world.now();
    else this.#wronglyReadySince = undefined;
    if (world.now() - this.#wronglyReadySince > world.pace.staleMs)
      this.#checker.breach(8, `${this.#group.script.name} is Ready, and has no node that can take pods`);
  }

  #isWronglyReady(members: Member[]): boolean {
    const { script, world, isOrdinary } = this.#group;
    if (this.#group.condition("Ready")?.status !== "True") return false;
    if (
      isOrdinary &&
      script.minSize === 0 &&
      script.autoscaled &&
      !this.#group.object().status.ledger?.target
    )
      return false;
    return !members.some(({ id, nodeName }) => {
      const node = world.nodes.get(nodeName);
      const isBarred =
        node?.spec.unschedulable || node?.spec.taints?.some(({ effect }) => effect !== "PreferNoSchedule");
      return world.sandbox.host.find(id)?.state === "running" && node && isReady(node) && !isBarred;
    });
  }

  async #checkCall({ action, params }: CloudCall, text: string): Promise<void> {
    const { name, kind } = this.#group.script;
    this.#history.note(`CALL ${action} ${text.slice(0, 240)}`);
    if (action.startsWith("sqs:")) return;
    if (kind === "foreign")
      this.#checker.breach(
        /:Terminate/.test(action) ? 1 : 4,
        `${action} on ${name}, which serves another cluster`,
      );
    if (action.endsWith("Tags") && Object.keys(THEIR_TAG).some((key) => text.includes(`"${key}"`)))
      this.#checker.breach(4, `${action} named their tag`);
    if (action.endsWith(":SetDesiredCapacity")) await this.#checkSize(Number(params.DesiredCapacity));
    if (action === "compute.instances.create") this.#checkInsert(params.body.name);
  }

  /** True where someone else has just changed the size, so that our call may have been made in ignorance. */
  #mayCross(): boolean {
    const { world } = this.#group;
    return this.wasResized && world.now() - this.#resizedAt < world.pace.unseenMs;
  }

  get #least(): number {
    const { autoscaled, minSize } = this.#group.script;
    return autoscaled ? minSize : 1;
  }

  get #most(): number {
    return MAX_SIZE + Number(this.mayOverflow);
  }

  async #checkSize(to: number): Promise<void> {
    const { fleet, script } = this.#group;
    const from = await fleet.size();
    if (to < from && this.#mayCross()) this.crossed = true;
    if (this.#mayCross() || this.rolled) return;
    const heaviest = script.kind === "weighted" ? (script.variant ? 4 : 2) : 1;
    if (script.autoscaled && to > from && to > this.#most * heaviest)
      this.#checker.breach(3, `the size of ${script.name} was raised to ${to}, past the maximum`);
    if (to < from && to < this.#least)
      this.#checker.breach(3, `the size of ${script.name} was lowered to ${to}, past the minimum`);
  }

  async #checkEffect({ action, params, error }: CloudCall): Promise<void> {
    const id = String(params.InstanceId);
    // The soak sets --delete-sqs-msg-if-node-not-found, which asks for just that.
    if (params.LifecycleHookName === DRAIN_HOOK && this.#checker.deleted.has(id)) return;
    if (
      action.endsWith(":CompleteLifecycleAction") &&
      [DRAIN_HOOK, HOOKS.terminate].includes(params.LifecycleHookName)
    )
      this.#checkCompletion(id);
    if (error || String(params.ShouldDecrementDesiredCapacity) !== "true") return;
    if (this.#decremented.has(id)) this.#checker.breach(3, `the size was lowered twice for ${id}`);
    this.#decremented.add(id);
    // The place of a machine that never joined stays empty during the back-off, or AWS would launch another at once.
    const { flaw = "neverReady" } = this.#group.imageOf({ id }) ?? {};
    if (
      flaw === "neverReady" &&
      !this.#checker.deleted.has(id) &&
      (await this.#group.fleet.size()) < this.#least &&
      !this.#mayCross()
    )
      this.#checker.breach(3, `terminating ${id} lowered the size past the minimum`);
  }

  /** The sandbox blames whoever chose the machine, but it was the hook that kept its pods running. */
  #checkCompletion(id: string): void {
    const machine = this.#group.world.sandbox.host.find(id);
    if (machine?.state !== "running" || this.#checker.doomed.has(machine.spec.nodeName)) return;
    const pods = machine.kubelet?.runningPods().filter(isWorkload) ?? [];
    if (pods.length > 0)
      this.#checker.breach(1, `the hook of ${id} was completed under ${pods[0].metadata.name}`);
  }

  #checkInsert(name: string): void {
    const { doomed, deleted } = this.#checker;
    const live = this.#group.fleet
      .members()
      .filter(
        ({ nodeName, inService }) =>
          inService && nodeName !== name && !doomed.has(nodeName) && !deleted.has(nodeName),
      );
    // A group with `replicas` may pass them by one for each replacement.
    if (live.length >= this.#most + Number(!this.#group.script.autoscaled))
      this.#checker.breach(3, `${name} was created beside ${live.length} others`);
  }
}
