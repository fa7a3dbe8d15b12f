import { ANNOTATIONS, TAINTS } from "../../src/api/marks.ts";
import { NODE_GROUPS, NODES } from "../../src/kube/resources.ts";
import { MINUTE } from "../../src/runtime/time.ts";
import { isRenewed } from "./agreement.ts";
import { THEIR_TAINT } from "./checker.ts";
import { FLAWS, type Member } from "./fleets.ts";
import type { Group } from "./group.ts";
import type { History } from "./history.ts";
import { patiently } from "./running-clock.ts";
import { MAX_SIZE, pick, type Step } from "./script.ts";

/** As an operator would: a node that nodetide has begun to remove meanwhile is left to it. */
const uncordon = ({ spec }) =>
  !spec.unschedulable || spec.taints?.some(({ key }) => key === TAINTS.retiring || key === TAINTS.removing)
    ? undefined
    : { spec: { unschedulable: null } };

const cronAt = (ms: number) => `${new Date(ms).getUTCMinutes()} ${new Date(ms).getUTCHours()} * * *`;
const sizeOf = (choice: number) => 1 + Math.floor(choice * MAX_SIZE);
const hasTemplate = ({ isOrdinary, script }: Group) => isOrdinary && script.kind !== "eks";

/** What users, operators and the cloud do to one history. They tell the checker, which must not blame nodetide. */
export class Outsiders {
  readonly #history: History;
  readonly #agents = new Set<string>();

  constructor(history: History) {
    this.#history = history;
  }

  /** Resolves to what the step acted on, if it found anything. */
  async act({ name, where, choice }: Step): Promise<string | undefined> {
    const { groups, workloads } = this.#history;
    if (name === "load") {
      await workloads.setLoad(Math.floor(choice * (MAX_SIZE + 2)));
      return String(workloads.load);
    }
    const [suits, actOn] = this.#groupSteps(choice)[name] ?? [];
    if (suits) {
      const group = pick(groups.filter(suits), where);
      return group && (await actOn(group)) !== false ? group.script.name : undefined;
    }
    const [group, member] = pick(this.#targets(name), choice) ?? [];
    return member && (await this.#machineStep(name, group, member)) !== false ? member.nodeName : undefined;
  }

  /** Ends what would rightly keep nodetide launching, or from acting at all. */
  async settleDown(): Promise<void> {
    for (const group of this.#history.groups) {
      if (["neverJoins", "staysTainted"].includes(group.images.at(-1).flaw)) await group.publish();
      if (!group.paused) continue;
      group.paused = false;
      await group.declare();
    }
  }

  /** Takes away every obstacle, and does what nodetide's conditions leave to a person. Safe to repeat. */
  async makeAmends(): Promise<void> {
    const { world, groups, workloads, checker } = this.#history;
    if (workloads.hasBudget) await workloads.liftBudget();
    for (const group of groups) {
      if (group.images.at(-1).flaw) await group.publish();
      for (const member of group.fleet.members()) {
        const node = world.nodes.get(member.nodeName);
        if (checker.cordoned.has(node?.metadata.uid) && member.inService) {
          checker.uncordoning.add(node.metadata.uid);
          await patiently(() => world.sandbox.kube.update(NODES, member.nodeName, uncordon, { known: node }));
        }
        if (!checker.doomed.has(member.nodeName) && this.#isLeftToUs(group, member))
          await this.#machineStep("terminate", group, member);
      }
    }
    // Every pod must run in the end, but a roll must not need that.
    const room = groups.reduce(
      (sum, group) => sum + (group.script.kind === "foreign" ? 0 : group.maxSize),
      0,
    );
    if (workloads.load > room && groups.every((group) => isRenewed(this.#history, group)))
      await workloads.setLoad(room);
  }

  #isLeftToUs(group: Group, member: Member): boolean {
    const { flaw } = group.imageOf(member) ?? {};
    if (group.script.kind === "foreign" || !(member.inService || member.pooled)) return false;
    if (flaw && !group.renews && (flaw === "neverReady" || member.pooled)) return true;
    const isInDoubt = ["NodesMatched", "Found"].some((type) => group.condition(type)?.status === "False");
    return (
      isInDoubt && member.inService && (flaw !== undefined || this.#history.checker.deleted.has(member.id))
    );
  }

  /** For each step: which groups it suits, and what it does to one. */
  #groupSteps(choice: number): Record<string, [(group: Group) => boolean, (group: Group) => unknown]> {
    const { checker, world } = this.#history;
    const change = (fields: (group: Group) => object) => (group: Group) =>
      Object.assign(group, fields(group)).declare();
    const flawFor = ({ script }: Group) =>
      pick(Object.keys(FLAWS).slice(0, script.kind === "gcp" ? 2 : 3), choice) as keyof typeof FLAWS;
    const endsAt = world.now() + 5 * MINUTE;
    const schedule = {
      start: cronAt(world.now() + MINUTE),
      end: cronAt(endsAt),
      minSize: sizeOf(choice),
      endsAt,
    };
    const isAws = ({ script, isOrdinary }: Group) => isOrdinary && script.kind !== "gcp";
    return {
      scale: [({ script }) => !script.autoscaled, change(() => ({ replicas: sizeOf(choice) }))],
      schedule: [({ script }) => script.autoscaled, change(() => ({ schedule }))],
      pause: [() => true, change(({ paused }) => ({ paused: !paused }))],
      goodImage: [hasTemplate, (group) => group.publish()],
      badImage: [hasTemplate, (group) => group.publish(flawFor(group))],
      restore: [() => true, (group) => this.#restore(group, choice < 0.5)],
      resize: [
        isAws,
        (group) => {
          checker.of(group).noteResize();
          return group.fleet.resize(sizeOf(choice) * (group.script.kind === "weighted" ? 2 : 1));
        },
      ],
      refresh: [
        isAws,
        async (group) => {
          if (hasTemplate(group)) await group.publish(choice < 0.25 ? "neverJoins" : undefined);
          checker.of(group).rolled = true;
          // AWS refuses a second one.
          return group.fleet.refresh((choice * 10) % 1 < 0.6).catch(() => false);
        },
      ],
    };
  }

  /** As from a backup: the object vanishes without its finalizer having run, and comes back with a new UID. */
  async #restore(group: Group, withStatus: boolean): Promise<void> {
    const { kube } = this.#history.world.sandbox;
    const { name } = group.script;
    const { status } = await kube.patch(NODE_GROUPS, name, { metadata: { finalizers: null } });
    await kube.delete(NODE_GROUPS, name);
    await kube.create(NODE_GROUPS, group.manifest());
    this.#history.checker.of(group).restored = true;
    if (withStatus && status) await kube.patch(NODE_GROUPS, name, { status }, { subresource: "status" });
  }

  #targets(step: string): [Group, Member][] {
    const { world, groups, checker, script } = this.#history;
    const suits = ({ isOrdinary, script: { kind } }: Group) =>
      step === "replace" ? isOrdinary && !script.externalgrpc : step !== "rebalance" || kind !== "gcp";
    return groups.filter(suits).flatMap((group) =>
      group.fleet
        .members()
        .filter(
          ({ inService, nodeName }) =>
            inService && world.nodes.get(nodeName) && !checker.doomed.has(nodeName),
        )
        .filter(({ id }) => world.sandbox.host.find(id)?.state === "running")
        .map((member): [Group, Member] => [group, member]),
    );
  }

  async #machineStep(step: string, group: Group, member: Member): Promise<unknown> {
    const { world, checker } = this.#history;
    const { kube } = world.sandbox;
    const { nodeName } = member;
    if (step === "cordon" || step === "taint") return this.#meddle(step, member).catch(() => false);
    if (step === "replace") {
      checker.of(group).mayOverflow = true;
      const metadata = { annotations: { [ANNOTATIONS.replace]: "true" } };
      return kube.patch(NODES, nodeName, { metadata }).catch(() => false);
    }
    if (step === "deleteNode") {
      checker.deleted.add(member.id).add(nodeName);
      return void (await kube.delete(NODES, nodeName));
    }
    checker[step === "rebalance" ? "advised" : "doomed"].add(nodeName);
    return step === "terminate" ? group.fleet.terminate(member) : this.#interrupt(step, group, member);
  }

  async #meddle(what: "cordon" | "taint", { nodeName }: Member): Promise<boolean> {
    const { world, checker } = this.#history;
    const { metadata, spec } = await world.sandbox.kube.get(NODES, nodeName);
    if (spec.unschedulable || spec.taints?.some(({ key }) => key !== TAINTS.outdated)) return false;
    await world.sandbox.kube.patch(NODES, nodeName, {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: what === "cordon" ? { unschedulable: true } : { taints: [...(spec.taints ?? []), THEIR_TAINT] },
    });
    if (what === "cordon") checker.cordoned.add(metadata.uid);
    return true;
  }

  #interrupt(step: string, group: Group, { id, nodeName }: Member): void {
    const { world, script } = this.#history;
    const isQueued = script.queue && group.script.kind !== "gcp";
    if (!isQueued && step !== "interruptUnseen" && !this.#agents.has(id)) {
      this.#agents.add(id);
      world.startAgent(id);
    }
    world.sandbox.interrupt(nodeName, step === "rebalance" ? "rebalance" : undefined);
  }
}
