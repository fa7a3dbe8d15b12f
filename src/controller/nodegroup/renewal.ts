// The conditions that say how far a group's renewal has come, and whether it may drain.

import { CONDITIONS, type Condition, conditionFalse, conditionTrue } from "../../api/conditions.ts";
import type { Removal } from "../../api/ledger.ts";
import type { DueMachine } from "../../api/node-group.ts";
import { closureOf } from "../../disruption/budget.ts";
import { describeHalt } from "../../disruption/roll.ts";
import { nameOf } from "../../inventory/inventory.ts";
import { isUnsent } from "../../ledger/ledger.ts";
import { ledgerOf, type Plan, type ReconcileState, type SubReconciler } from "../../providers/provider.ts";
import { count } from "../../runtime/words.ts";

const MAX_STORED = 100;
const ORDER: DueMachine["state"][] = ["Blocked", "Halted", "OutsideWindow", "Renewing"];

/** For the status. The order is otherwise the one in which they will go. */
export function dueToStore(due: readonly DueMachine[]): DueMachine[] | undefined {
  const sorted = due.toSorted((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
  return due.length > 0 ? sorted.slice(0, MAX_STORED) : undefined;
}

function describeRoll(
  underWay: Removal[],
  due: readonly DueMachine[],
  named: (id: string) => string,
): string {
  const canary = underWay.find(({ soakMs }) => soakMs !== undefined);
  const left = `${count(underWay.length + due.length, "node")} to replace`;
  const held = underWay.find(({ whyNoRoom }) => whyNoRoom);
  if (held) return `${left}. ${named(held.id)} is not drained yet, because ${held.whyNoRoom}.`;
  if (canary) return `${left}. The canary, which replaces ${named(canary.id)}, goes first.`;
  return underWay.length > 0
    ? `${left}, ${underWay.length} under way.`
    : `${left}: ${due.find(({ state }) => state === "Renewing")?.waitsFor}.`;
}

function upToDate(state: ReconcileState, due: readonly DueMachine[]): Condition {
  const { group, cloud, machines } = state;
  const { removals, renewal } = ledgerOf(state);
  if (renewal?.halted) return conditionFalse("Halted", describeHalt(renewal.halted));
  const names = new Map(machines.map((machine) => [machine.id, nameOf(machine)]));
  const named = (id: string): string => names.get(id) ?? id;
  const underWay = removals.filter((one) => one.launchFirst && isUnsent(one));
  if (underWay.length > 0 || due.some((one) => one.state === "Renewing"))
    return conditionFalse("Renewing", describeRoll(underWay, due, named));
  const first = due.find((one) => one.state === "OutsideWindow") ?? due[0];
  if (first) {
    const others =
      due.length > 1 ? ` ${count(due.length - 1, "more node")} cannot be replaced now either.` : "";
    return conditionFalse(
      first.state,
      `${named(first.id)} is due, as ${first.why}. It stays because ${first.waitsFor}.${others}`,
    );
  }
  if (removals.some(({ launchFirst }) => launchFirst))
    return conditionFalse("Renewing", "The last replaced machine is being terminated.");
  if (!group.spec.renewal?.outdated || cloud.revision !== undefined || cloud.versionOwner)
    return conditionTrue("UpToDate", "No node is due to be replaced.");
  const message = `No machine counts as outdated, as ${cloud.whyNoRevision ?? "the group's template cannot be read"}.`;
  return { ...conditionTrue("LookupFailed", message), unknown: true };
}

function disruptionAllowed({ group, now }: ReconcileState): Plan {
  if (!group.spec.disruption) return {};
  const closure = closureOf(group, now);
  return {
    condition: closure
      ? conditionFalse(closure.reason, `No voluntary drain starts: ${closure.why}.`)
      : conditionTrue("Allowed", "Voluntary drains may start."),
  };
}

export const renewalReconcilers = (due: readonly DueMachine[]): SubReconciler[] => [
  { condition: CONDITIONS.disruption, plan: disruptionAllowed },
  {
    condition: CONDITIONS.upToDate,
    plan: (state) => ({ condition: state.group.spec.renewal && upToDate(state, due) }),
  },
];
