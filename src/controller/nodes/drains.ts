// The drains that a group's ledger calls for. They outlast the pass that starts them.

import { needsOurDrain, type Removal } from "../../api/ledger.ts";
import type { NodeGroup } from "../../api/node-group.ts";
import type { Pod } from "../../api/objects.ts";
import { isWorkload } from "../../api/pods.ts";
import { type RecordedNotice, recordOf } from "../../api/retirement.ts";
import { changeRemovals } from "../../ledger/ledger.ts";
import { rollBack } from "../../ledger/removal-backoff.ts";
import { isUp, type Machine } from "../../inventory/inventory.ts";
import { removalBlocker, whyDrainCannotFinish } from "../../planner/blockers.ts";
import { toleratesCordon } from "../../planner/returns.ts";
import type { Notice, Outcome } from "../../retirement/retirer.ts";
import { eachOf } from "../../runtime/collections.ts";
import type { Pass } from "../nodegroup/pass.ts";

const LIFECYCLE_EVENT = "group-lifecycle";

export const isOutOfService = ({ eventId }: RecordedNotice): boolean => eventId === LIFECYCLE_EVENT;

const eventIdOf = ({ since }: Removal): string => `scale-down-${since}`;

/** Why the pods that are on the node after its taint undo the removal. Budgets are for the drain to wait on. */
function objection({ reason }: Removal, pods: Pod[], { now, term }: Pass): string | undefined {
  if (reason === "Surplus" || reason === "Expired") return whyDrainCannotFinish(pods, [], now);
  if (reason === "Unneeded") {
    return removalBlocker(pods, term.cache.workloads.budgets.list(), now);
  }
  const pod = pods.find((one) => isWorkload(one) && !one.metadata.deletionTimestamp && !toleratesCordon(one));
  return pod && `pod ${pod.metadata.namespace}/${pod.metadata.name} is still on it`;
}

const isOpen = ({ status }: NodeGroup, { id, since }: Removal): boolean =>
  status?.ledger?.removals.some((one) => one.id === id && one.since === since && one.step === "draining") ??
  false;

async function recordOutcome(pass: Pass, removal: Removal, { result, why }: Outcome): Promise<void> {
  const { id } = removal;
  const drained = result === "drained" || result === "gone";
  const { records } = pass.term;
  let undone = false;
  await records.amend(records.get(pass.group.metadata.name) ?? pass.group, (group) => {
    const { ledger } = group.status ?? {};
    if (!ledger || !isOpen(group, removal)) return undefined;
    undone = !drained;
    return {
      ledger: drained
        ? changeRemovals(ledger, [id], { step: "drained" })
        : rollBack(ledger, id, { why, now: pass.now, generation: group.metadata.generation }),
    };
  });
  if (undone) pass.tell("DrainRolledBack", `Keeping ${id}: ${why}`, true);
}

async function drain(
  pass: Pass,
  nodeName: string,
  removal: Removal,
  endsAt: number | undefined,
): Promise<void> {
  const { group, term, timings } = pass;
  const notice: Notice = {
    nodeName,
    instanceId: removal.id,
    reason: "ScaleDown",
    eventId: eventIdOf(removal),
    description: `NodeGroup ${group.metadata.name} is removing it: ${removal.why}`,
    action: "drain",
    forced: endsAt !== undefined,
    deadline: endsAt,
    giveUpAt: endsAt ? undefined : Math.max(removal.since + timings.drainMs, pass.now + timings.settleMs),
  };
  const veto = endsAt ? undefined : (pods: Pod[]): string | undefined => objection(removal, pods, pass);
  const outcome = await term.retirer.retire(notice, { veto });
  await recordOutcome(pass, removal, outcome);
}

/** The drains of our own choosing. One counts as running until its outcome is in the ledger. */
export class Drains {
  readonly #running = new Set<string>();

  /** Starts each that the ledger calls for, or resumes it after a restart. */
  start(pass: Pass): void {
    const { term, log } = pass;
    // A drain may have been rolled back since this pass read the ledger.
    const latest = term.records.get(pass.group.metadata.name);
    for (const { id, node, removal, endsAt } of pass.machines) {
      if (!node || !removal || !needsOurDrain(removal) || removal.launchFirst) continue;
      if (!latest || !isOpen(latest, removal)) continue;
      const key = `${id} ${eventIdOf(removal)}`;
      if (this.#running.has(key)) continue;
      this.#running.add(key);
      void drain(pass, node.metadata.name, removal, removal.reason === "Expired" ? endsAt : undefined)
        .catch((error) => term.signal.aborted || log.warn({ error }, `Draining ${id} failed; retrying`))
        .finally(() => this.#running.delete(key));
    }
  }
}

/** For a machine that the cloud chose to take out of service, or that never should have had pods. */
export function drainOutOfService(
  { term, log }: Pass,
  { id, node, cloudState }: Machine,
  deadline?: number,
): void {
  if (!node) return;
  const notice: Notice = {
    nodeName: node.metadata.name,
    instanceId: id,
    reason: "Lifecycle",
    eventId: LIFECYCLE_EVENT,
    description: `The machine is ${cloudState}`,
    action: "drain",
    forced: true,
    deadline,
  };
  void term.retirer
    .retire(notice)
    .catch((error) => term.signal.aborted || log.warn({ error }, `Draining ${id} failed; retrying`));
}

/** The events of ours on this machine's Node that nothing calls for any more. */
function staleEvents(machine: Machine, lettingGo: boolean): string[] {
  const { state, node, removal } = machine;
  // After we let go, nobody would open a Node that returns from the pool.
  if (!node || !(isUp(machine) || (lettingGo && state === "warm"))) return [];
  const current = removal && !(lettingGo && removal.step !== "sent") && eventIdOf(removal);
  return (recordOf(node, "controller")?.notices ?? [])
    .filter(({ reason, eventId }) =>
      reason === "ScaleDown" ? eventId !== current : eventId === LIFECYCLE_EVENT,
    )
    .map(({ eventId }) => eventId);
}

/** Ask before opening a node to pods: a removal that the cache has yet to show may be about to stop it. */
export async function isBehind({ term, group: { metadata } }: Pass): Promise<boolean> {
  return (await term.records.refresh(metadata.name))?.metadata.resourceVersion !== metadata.resourceVersion;
}

/** Makes a machine schedulable again once its removal is cancelled, or it is back from the warm pool. */
export async function withdrawStaleDrains(pass: Pass, lettingGo = false): Promise<void> {
  const stale = pass.machines.flatMap((machine) =>
    staleEvents(machine, lettingGo).map((eventId) => ({ node: machine.node?.metadata.name ?? "", eventId })),
  );
  if (stale.length === 0) return;
  if (await isBehind(pass)) return pass.againIn(0);
  await eachOf(stale, 10, ({ node, eventId }) => pass.term.retirer.withdraw(node, eventId));
}
