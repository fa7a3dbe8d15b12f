// A machine of a group that is above its target, as when its size was lowered.

import { isArriving, isWindingDown } from "../../api/node-group.ts";
import { isWorkload } from "../../api/pods.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { wantedSize } from "../../ledger/ledger.ts";
import { sizeInMachines } from "../../ledger/units.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import { MINUTE } from "../../runtime/time.ts";
import type { DisruptionBudget } from "../budget.ts";
import { type DisruptionMethod, type GroupView, whyMachineIsKept } from "../method.ts";
import { needsCanary } from "../roll.ts";
import { Zones } from "../zones.ts";

/** How long a cloud that replaces Spot machines ahead gets to take the one that it has replaced. */
const REBALANCE_MS = 10 * MINUTE;

const flag = (value: unknown): number => Number(Boolean(value));

function whyKept(machine: Machine): string | undefined {
  const { phase, why, node } = machine;
  return phase === "Ready" && node ? whyMachineIsKept(machine) : (why ?? `it is ${phase}`);
}

/** Only where pods start first does this drain wait for a workload's other pods. */
function whyStalled(machine: Machine, { group, stallOf }: GroupView): string | undefined {
  const waits = group.spec.disruption?.startBeforeEvict && !isWindingDown(group);
  const stall = waits ? stallOf(machine) : undefined;
  return stall?.passing ? undefined : stall?.why;
}

/** The extra machine may be a replacement that other pods have taken. The nodes that it was to replace keep theirs. */
function whyNotInItsPlace(
  machine: Machine,
  victims: readonly Machine[],
  view: GroupView,
): string | undefined {
  const { lackedRoom } = view.ledger;
  const wasDue = lackedRoom && (machine.outdated || machine.id === lackedRoom.id);
  return wasDue ? view.whyNoRoom(machine, victims) : undefined;
}

function describeKept(kept: Iterable<[Machine, string | undefined]>): string | undefined {
  const [first, ...others] = [...kept].filter(([machine, why]) => why && !isArriving(machine));
  const more = others.length > 0 ? `, and ${others.length} more cannot go either` : "";
  return first && `${nameOf(first[0])} stays because ${first[1]}${more}`;
}

/** With `unasked` they are beyond the desired size, so the cloud may have launched them to even out its zones. */
function choose(
  view: GroupView,
  budget: DisruptionBudget,
  count: number,
  unasked: boolean,
): { victims: Machine[]; blocked?: string } {
  const { group, cloud, ledger, staying, podsOn } = view;
  const load = new Map(staying.map((machine) => [machine, podsOn(machine).filter(isWorkload).length]));
  const loadOf = (machine: Machine): number => load.get(machine) ?? 0;
  const kept = new Map(staying.map((machine) => [machine, whyKept(machine)]));

  // No working node is drained in place of one that is still to join, is going anyway, or has failed.
  const unsettled = staying.filter(({ phase }) => phase !== "Ready");
  const victims = isWindingDown(group) ? unsettled.filter((one) => isArriving(one) && !one.unread) : [];
  // Until a new revision has proved healthy, its machines are the ones to do without.
  const unproven = needsCanary(view);
  const isWorse = ({ outdated = false }: Machine): boolean => outdated !== unproven;
  const zones = new Zones(cloud.zones, staying, count);
  const isOpen = (machine: Machine): boolean => !budget.closureFor({ busy: loadOf(machine) > 0 });
  const candidates = new Set(staying.filter((machine) => !kept.get(machine) && isOpen(machine)));

  // Nor does one go in place of a machine that has halted a roll, which its pods would move to.
  const bad = new Set(
    staying.filter(({ id, phase }) => phase === "Ready" && ledger.renewal?.bad?.includes(id)),
  );
  let sound = count - unsettled.length - bad.size;
  const mayGo = (machine: Machine): boolean => bad.has(machine) || sound > 0;

  for (let left = count - unsettled.length; left > 0; ) {
    const { canLose } = zones;
    // A cloud that rebalances uneven zones does so by replacing a busy machine.
    const evens = ({ zone }: Machine): boolean => !cloud.rebalancesZones || canLose.has(zone);
    const better = (a: Machine, b: Machine): number =>
      flag(evens(b)) - flag(evens(a)) ||
      flag(b.cordoned) - flag(a.cordoned) ||
      flag(isWorse(b)) - flag(isWorse(a)) ||
      flag(loadOf(a)) - flag(loadOf(b)) ||
      zones.countOf(b.zone) - zones.countOf(a.zone) ||
      loadOf(a) - loadOf(b) ||
      a.id.localeCompare(b.id);
    const open = [...candidates].filter(mayGo).filter((machine) => !unasked || evens(machine));
    if (open.length === 0) return { victims, blocked: describeKept(kept) };
    const next = open.reduce((best, other) => (better(other, best) < 0 ? other : best));
    if (loadOf(next) > 0 && budget.drains <= 0) break;
    candidates.delete(next);
    kept.set(
      next,
      view.whyNotDrain(next, victims) ?? whyStalled(next, view) ?? whyNotInItsPlace(next, victims, view),
    );
    if (kept.get(next)) continue;
    budget.drains -= flag(loadOf(next));
    zones.take(next.zone);
    victims.push(next);
    sound -= flag(!bad.has(next));
    left--;
  }
  return { victims, blocked: describeKept(unsettled.map((one) => [one, one.failure && one.why])) };
}

/** Whether machines beyond the desired size are the cloud's own affair, as when it rebalances zones. */
function cloudTrims({ group, cloud, staying, joined, now }: GroupView): boolean {
  const joinedAt = joined ? now : (group.status?.joins?.at(-1)?.at ?? 0);
  const hasSpot = staying.some(({ lifecycle }) => lifecycle === "spot");
  return Boolean(cloud.trimsItself || (cloud.replacesSpot && hasSpot && now - joinedAt < REBALANCE_MS));
}

export const surplus: DisruptionMethod = {
  reason: "Surplus",
  voluntary: true,

  compute(view, budget) {
    const { group, cloud, ledger, staying } = view;
    const places = cloud.size ? sizeInMachines(cloud).desired - wantedSize(ledger) : Number.POSITIVE_INFINITY;
    const over = staying.length - ledger.target;
    const count = cloudTrims(view) ? Math.min(over, places) : over;
    if (count <= 0 || cloud.rollout) return { commands: [] };
    if (cloud.cannotShrink) return { commands: [], blocked: cloud.cannotShrink };
    const { victims, blocked } = choose(view, budget, count, places <= 0);
    const why = group.metadata.deletionTimestamp
      ? "its NodeGroup is being deleted"
      : `the group has ${staying.length} machines and should have ${ledger.target}`;
    return {
      commands: victims.map((machine, index) => ({ machine, why, surge: index < places, reusable: true })),
      blocked,
    };
  },

  whyCancel: (machine) => whyMachineIsKept({ ...machine, unread: false }),
  veto: (pods, _, now) => whyDrainCannotFinish(pods, [], now),
};
