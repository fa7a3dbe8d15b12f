import { TAINTS } from "../../src/api/marks.ts";
import { NODES } from "../../src/kube/resources.ts";
import { keepAgent } from "./agents.ts";
import { type Checker, THEIR_TAINT } from "./checker.ts";
import type { Member } from "./fleets.ts";
import type { Group } from "./group.ts";
import { MAX_SIZE, pick, type Step } from "./script.ts";
import { patiently } from "./world.ts";

/** As an operator would: a node that nodetide has begun to remove meanwhile is left to it. */
const uncordon = ({ spec }) =>
  spec.taints?.some(({ key }) => key === TAINTS.retiring || key === TAINTS.removing)
    ? undefined
    : { spec: { unschedulable: null } };

/** What users, operators and the cloud do to one group. They tell the checker, which must not blame nodetide. */
export class Outsiders {
  readonly #group: Group;
  readonly #checker: Checker;
  readonly #until: AbortSignal;
  readonly #agents = new Set<string>();

  constructor(group: Group, checker: Checker, until: AbortSignal) {
    this.#group = group;
    this.#checker = checker;
    this.#until = until;
  }

  /** Resolves to whether the step found something to act on. */
  async act({ name, choice }: Step): Promise<boolean> {
    const { fleet, script } = this.#group;
    if (name === "load") {
      await this.#group.setLoad(Math.floor(choice * (MAX_SIZE + 1)));
      return true;
    }
    if (name === "resize") return this.#resize(choice);
    const member = pick(this.#targets(), choice);
    if (!member) return false;
    if (name === "cordon" || name === "taint") return this.#meddle(name, member).catch(() => false);
    if (name === "rebalance" && script.kind === "gcp") return false;
    this.#checker[name === "rebalance" ? "advised" : "doomed"].add(member.nodeName);
    if (name === "terminate") await fleet.terminate(member);
    else this.#interrupt(name, member);
    return true;
  }

  async liftCordons(): Promise<void> {
    const { world, fleet } = this.#group;
    const cordoned = world.nodes.list().filter(({ metadata }) => this.#checker.cordoned.delete(metadata.uid));
    for (const { metadata } of cordoned) {
      await patiently(async () => {
        const node = await world.sandbox.kube.update(NODES, metadata.name, uncordon);
        const isInService = fleet.members().some((one) => one.inService && one.nodeName === metadata.name);
        return !node?.spec.unschedulable || !isInService;
      });
    }
  }

  #targets(): Member[] {
    const { world, fleet } = this.#group;
    return fleet
      .members()
      .filter(({ id, inService }) => inService && world.sandbox.host.find(id)?.kubelet)
      .filter(({ nodeName }) => !this.#checker.doomed.has(nodeName));
  }

  async #resize(choice: number): Promise<boolean> {
    const { fleet } = this.#group;
    if (!fleet.resize) return false;
    this.#checker.noteResize();
    await fleet.resize(1 + Math.floor(choice * MAX_SIZE));
    return true;
  }

  async #meddle(what: "cordon" | "taint", { nodeName }: Member): Promise<boolean> {
    const { kube } = this.#group.world.sandbox;
    const { metadata, spec } = await kube.get(NODES, nodeName);
    if (spec.unschedulable || spec.taints?.length) return false;
    const change = what === "cordon" ? { unschedulable: true } : { taints: [THEIR_TAINT] };
    await kube.patch(NODES, nodeName, {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: change,
    });
    if (what === "cordon") this.#checker.cordoned.add(metadata.uid);
    return true;
  }

  #interrupt(step: string, member: Member): void {
    const { world, script } = this.#group;
    // An agent on every machine would be too many processes, so one starts only where it has work.
    if (!script.queue && step !== "interruptUnseen" && !this.#agents.has(member.id)) {
      this.#agents.add(member.id);
      void keepAgent(world, member, this.#until);
    }
    world.sandbox.interrupt(member.nodeName, step === "rebalance" ? "rebalance" : undefined);
  }
}
