// What a consolidation needs that no one group can see: its launches, and whose turn it is to drain.
// The executor does the rest. Everything follows from the ledgers, so a new leader takes it up where the last one stopped.

import type { ConsolidationRecord, Ledger, Removal } from "../api/ledger.ts";
import { TAINTS } from "../api/marks.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { isStaying, type Machine, nameOf } from "../inventory/inventory.ts";
import { changeRemovals, grow, isWaitingToDrain, stayingUnder } from "../ledger/ledger.ts";
import type { PlanGroup } from "../planner/types.ts";
import { MINUTE } from "../runtime/time.ts";
import { count } from "../runtime/words.ts";

/** Longer than any launch that succeeds. */
const LAUNCH_MS = 30 * MINUTE;

export interface GroupState {
  ledger: Ledger;
  machines: readonly Machine[];
  plan: PlanGroup;
}

export interface ClusterState {
  now: number;
  groups: ReadonlyMap<string, GroupState>;
  isBusy(machine: Machine): boolean;
}

/** A change to one group's ledger. */
export interface LedgerChange {
  group: string;
  change(ledger: Ledger): Ledger;
  event?: { reason: string; message: string };
}

interface Member extends Pick<GroupState, "plan"> {
  node: string;
  /** Its Node has the taint that keeps moved pods off it. */
  isMarked: boolean;
  removal: Removal;
  record: ConsolidationRecord;
}

/** Whether a command is under way in any of these groups. */
export const isConsolidating = (groups: readonly NodeGroup[]): boolean =>
  groups.some(
    ({ status: { ledger } = {} }) =>
      ledger?.launched !== undefined || ledger?.removals.some((one) => one.consolidation),
  );

const membersOf = ({ groups }: ClusterState): Member[] =>
  [...groups.values()].flatMap(({ ledger, machines, plan }) =>
    ledger.removals.flatMap((removal) => {
      const machine = machines.find(({ id }) => id === removal.id);
      const record = removal.consolidation;
      const isMarked = machine?.node?.spec?.taints?.some(({ key }) => key === TAINTS.outdated) ?? false;
      return record ? { plan, isMarked, removal, record, node: machine ? nameOf(machine) : "" } : [];
    }),
  );

const mark = (members: readonly Member[], fields: Partial<ConsolidationRecord>): LedgerChange[] =>
  members.map(({ plan, removal, record }) => ({
    group: plan.name,
    change: (ledger) => changeRemovals(ledger, [removal.id], { consolidation: { ...record, ...fields } }),
  }));

/** Ends the launch. The machines that no pod has come to are given up. */
function release(
  group: string,
  { ledger, machines, plan }: GroupState,
  { isBusy }: ClusterState,
): LedgerChange {
  const { count = 0, from = 0 } = ledger.launched ?? {};
  const unused = ledger.target - stayingUnder(ledger, machines).filter(isBusy).length - plan.spareNodes;
  const target = ledger.target - Math.max(0, Math.min(count, unused, ledger.target - from));
  return { group, change: (latest) => ({ ...latest, target, launched: undefined }) };
}

/** Adds the group's share of a command's machines to its target, unless that has been done. */
export function withLaunch(
  ledger: Ledger,
  group: string,
  { id, launch }: Pick<ConsolidationRecord, "id" | "launch">,
  now: number,
): Ledger {
  const zones = launch.filter((one) => one.group === group).map(({ zone }) => zone);
  if (zones.length === 0 || ledger.launched?.id === id) return ledger;
  return {
    ...grow(ledger, zones.length, now, zones),
    launched: { id, count: zones.length, from: ledger.target, at: now },
  };
}

function whyNoLaunch(id: string, count: number, { ledger, plan }: GroupState): string | undefined {
  const { launched, backoff, target } = ledger;
  if (launched?.id !== id) {
    if (!plan.consolidates) return "its consolidation is not Replace";
    return plan.cannotGrow ?? (target + count > plan.maxSize ? "it is at its maximum size" : undefined);
  }
  if (backoff && backoff.at >= launched.at) return backoff.why;
  return plan.nodes.length < plan.size ? plan.cannotGrow : undefined;
}

/** The launches still to record, or why they cannot succeed. */
function launches(
  { id, launch }: ConsolidationRecord,
  { groups, now }: ClusterState,
): LedgerChange[] | string {
  const changes: LedgerChange[] = [];
  for (const group of new Set(launch.map((one) => one.group))) {
    const state = groups.get(group);
    const more = launch.filter((one) => one.group === group).length;
    const why = state ? whyNoLaunch(id, more, state) : "it is gone";
    if (why || !state) return `the group ${group} cannot launch its replacement: ${why?.replace(/\.$/, "")}`;
    const { launched, target: from } = state.ledger;
    if (launched?.id === id) continue;
    changes.push({
      group,
      change: (ledger) => withLaunch(ledger, group, { id, launch }, now),
      event: {
        reason: "ScaleUp",
        message: `Growing from ${from} to ${count(from + more, "machine")}: cheaper machines replace other nodes.`,
      },
    });
  }
  return changes;
}

const abandon = (members: readonly Member[], why: string, backOff = false): LedgerChange[] =>
  mark(members, { abandoned: { why, backOff } });

/** The first turn comes once every new machine is usable. */
function begin(record: ConsolidationRecord, waiting: Member[], state: ClusterState): LedgerChange[] {
  const launching = launches(record, state);
  if (typeof launching === "string") return abandon(waiting, launching);
  if (launching.length > 0) return launching;
  const isLaunching = record.launch.some(({ group }) => state.groups.get(group)?.plan.upcoming.length);
  if (!isLaunching && waiting.every(({ isMarked }) => isMarked))
    return [
      ...mark(waiting.slice(1), { begun: true }),
      ...mark(waiting.slice(0, 1), { begun: true, turn: true }),
    ];
  const overdue = waiting.some(({ removal }) => state.now - removal.since > LAUNCH_MS);
  return overdue ? abandon(waiting, "its replacement did not become usable", true) : [];
}

/** Drains overlap only within one group, whose budget then decides. */
function nextTurn(members: Member[], [next]: Member[]): LedgerChange[] {
  const waits = members.some(({ removal, plan }) => removal.state === "Draining" && plan !== next?.plan);
  return !next || next.record.turn || waits ? [] : mark([next], { turn: true });
}

function follow(record: ConsolidationRecord, members: Member[], state: ClusterState): LedgerChange[] {
  const waiting = members
    .filter((one) => isWaitingToDrain(one.removal) && !one.record.abandoned)
    .sort((a, b) => record.nodes.indexOf(a.node) - record.nodes.indexOf(b.node));
  if (waiting.length === 0) return [];
  const hasBegun = members.some((one) => one.record.begun);
  const stays = (node: string): boolean =>
    [...state.groups.values()].some(({ machines }) =>
      machines.some((one) => isStaying(one) && nameOf(one) === node),
    );
  // Once the first node has gone the new machines are at work, so each other that can still go is a saving.
  const kept = hasBegun
    ? record.nodes.slice(0, 1).find(stays)
    : record.nodes.find((node) => !waiting.some((one) => one.node === node));
  if (kept) return abandon(waiting, `${kept}, which was to go with it, does not`);
  return hasBegun ? nextTurn(members, waiting) : begin(record, waiting, state);
}

/** The next changes for the commands under way. */
export function followConsolidations(state: ClusterState): LedgerChange[] {
  const members = membersOf(state);
  const records = new Map(members.map(({ record }) => [record.id, record]));
  const ended = [...state.groups].filter(
    ([, { ledger }]) => ledger.launched && !records.has(ledger.launched.id),
  );
  if (ended.length > 0) return ended.map(([name, group]) => release(name, group, state));
  return [...records.values()].flatMap((record) =>
    follow(
      record,
      members.filter((one) => one.record.id === record.id),
      state,
    ),
  );
}
