// The drains that a group calls for. They outlast the reconcile that starts them.

import type { Removal } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import type { Pod } from "../../api/objects.ts";
import { OUT_OF_SERVICE_EVENT, recordOf } from "../../api/termination.ts";
import { isConsolidating } from "../../disruption/consolidation.ts";
import { type DrainResult, isOpenAgain } from "../../disruption/executor.ts";
import { methodOf } from "../../disruption/methods.ts";
import { isUp, type Machine, nameOf } from "../../inventory/inventory.ts";
import { isUnsent } from "../../ledger/ledger.ts";
import { remember } from "../../planner/memo.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { ReconcileState } from "../../providers/provider.ts";
import type { Notice } from "../../termination/terminator.ts";
import { Gate, needsGate } from "./eviction-gate.ts";
import { MovingPods } from "./moving-pods.ts";
import { type Context as GateContext, ReleasedPods } from "./released-pods.ts";
import { Steering } from "./steering.ts";

type Context = GateContext & Pick<LeaderContext, "terminator">;

const eventIdOf = ({ since }: Removal): string => `scale-down-${since}`;

function noticeFor({ group, timings, now }: ReconcileState, machine: Machine, removal: Removal): Notice {
  const { deadline, since } = removal;
  return {
    nodeName: nameOf(machine),
    instanceId: removal.id,
    reason: "ScaleDown",
    eventId: eventIdOf(removal),
    description: `NodeGroup ${group.metadata.name} is removing it: ${removal.why}`,
    action: "drain",
    forced: deadline !== undefined,
    deadline,
    giveUpAt: deadline ? undefined : Math.max(since + timings.drainMs, now + timings.settleMs),
  };
}

export class Drains {
  readonly released: ReleasedPods;
  readonly #moving: MovingPods;
  readonly #context: Context;
  readonly #onEnd: (group: string) => void;
  /** By machine id. A drain stays here until its result is in the ledger. */
  readonly #drains = new Map<string, { group: string; since: number; result?: DrainResult }>();

  /** By the id of their command. */
  readonly #steerings = new Map<string, Steering>();

  constructor(context: Context, onEnd: (group: string) => void) {
    this.#context = context;
    this.#onEnd = onEnd;
    this.released = new ReleasedPods(context);
    this.#moving = new MovingPods(context);
  }

  results({ metadata }: NodeGroup): DrainResult[] {
    return [...this.#drains.values()].flatMap(
      ({ group, result }) => (group === metadata.name && result) || [],
    );
  }

  /** Starts each that the ledger calls for, or resumes it after a restart. `recorded` are in the ledger now. */
  start(state: ReconcileState, recorded: readonly DrainResult[]): void {
    const { cache } = this.#context;
    for (const result of recorded)
      if (this.#drains.get(result.id)?.result === result) this.#drains.delete(result.id);
    this.#moving.forgetFinished();
    this.#forgetSteerings();
    const view = { now: state.now, podsOn: (machine: Machine) => cache.podsOn(nameOf(machine)) };
    for (const machine of state.machines) {
      const { id, node, removal } = machine;
      if (!node || !removal || methodOf(removal)?.isDrained || this.#drains.get(id)?.since === removal.since)
        continue;
      const due =
        removal.state === "Draining" || (removal.state === "Unconfirmed" && isOpenAgain(machine, view));
      if (!due) continue;
      const gate = this.#gateFor(state, machine, removal);
      void this.#drain(state.group.metadata.name, noticeFor(state, machine, removal), removal, gate);
    }
  }

  #gateFor({ group, machines }: ReconcileState, machine: Machine, removal: Removal): Gate | undefined {
    if (!needsGate(group, removal)) return undefined;
    const replacement = machines.find(({ id }) => id === removal.replacement)?.node?.metadata.name;
    return new Gate(
      { group: group.metadata.name, removal, nodeName: nameOf(machine), replacement },
      { context: this.#context, moving: this.#moving, released: this.released },
    );
  }

  #steeringFor({ consolidation }: Removal): Steering | undefined {
    return (
      consolidation &&
      remember(
        this.#steerings,
        consolidation.id,
        () => new Steering(this.#context, consolidation, this.#steerings.size === 0),
      )
    );
  }

  #forgetSteerings(): void {
    if (!isConsolidating(this.#context.records.list())) this.#steerings.clear();
  }

  /** For a machine that the cloud chose to take out of service, or that never should have had pods. */
  outOfService({ id, node, cloudState }: Machine, deadline?: number): void {
    if (!node) return;
    const notice: Notice = {
      nodeName: node.metadata.name,
      instanceId: id,
      reason: "Lifecycle",
      eventId: OUT_OF_SERVICE_EVENT,
      description: `The machine is ${cloudState}`,
      action: "drain",
      forced: true,
      deadline,
    };
    void this.#context.terminator.handle(notice).catch((error) => this.#warn(id, error));
  }

  async #drain(group: string, notice: Notice, removal: Removal, gate?: Gate): Promise<void> {
    const { terminator, cache, clock } = this.#context;
    const { id, since } = removal;
    const drain: { group: string; since: number; result?: DrainResult } = { group, since };
    this.#drains.set(id, drain);
    const veto = (pods: Pod[]): string | undefined =>
      notice.forced
        ? undefined
        : methodOf(removal)?.veto?.(pods, cache.workloads.budgets.list(), clock.now());
    const steering = this.#steeringFor(removal);
    try {
      const hooks = { veto, gate: gate && (steering?.gateFor(notice.nodeName, gate) ?? gate) };
      const { result, why } = await terminator.handle(notice, hooks);
      drain.result = { id, since, rolledBack: result === "drained" || result === "gone" ? undefined : why };
      this.#onEnd(group);
    } catch (error) {
      this.#drains.delete(id);
      this.#warn(id, error);
    }
    const drained = drain.result !== undefined && !drain.result.rolledBack;
    gate?.close(drained);
    await steering?.close(notice.nodeName, drained);
    if (gate) await this.released.sweep();
  }

  #warn(id: string, error: unknown): void {
    const { signal, log } = this.#context;
    if (!signal.aborted) log.warn({ error }, `Draining ${id} failed; retrying`);
  }
}

/** Our drains on this machine's Node that nothing calls for: the removal is cancelled, or it is back from the pool. */
export function staleDrains(machine: Machine, releasing: boolean): string[] {
  const { state, node, removal } = machine;
  // After a release, nobody would open a Node that returns from the pool.
  if (!node || !(isUp(machine) || (releasing && state === "warm"))) return [];
  const current = removal && !(releasing && isUnsent(removal)) && eventIdOf(removal);
  return (recordOf(node, "controller")?.notices ?? [])
    .filter(({ reason, eventId }) =>
      reason === "ScaleDown" ? eventId !== current : eventId === OUT_OF_SERVICE_EVENT,
    )
    .map(({ eventId }) => eventId);
}
