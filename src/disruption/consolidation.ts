// What a consolidation needs that no one group can see: its launches, and whose turn it is to drain.
// Everything follows from the ledgers, so a new leader takes it up where the last one stopped.

import type { ConsolidationRecord, Ledger, Removal } from "../api/ledger.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { changeRemovals, grow, isWaitingToDrain, stayingUnder } from "../ledger/ledger.ts";
import { firstWithoutRoom } from "../planner/displaced.ts";
import type { PlanGroup, Snapshot } from "../planner/types.ts";
import { MINUTE } from "../runtime/time.ts";

/** Longer than any launch that succeeds. */
const LAUNCH_MS = 30 * MINUTE;
/** Labels and devices come to a node for a while after it is Ready. */
const LABELS_MS = 2 * MINUTE;

export interface GroupState {
  ledger: Ledger;
  machines: readonly Machine[];
  plan: PlanGroup;
}

export interface ClusterState {
  snapshot: Snapshot;
  groups: ReadonlyMap<string, GroupState>;
  isBusy(machine: Machine): boolean;
  /** When its Node last turned Ready. */
  readyAt(machine: Machine): number;
}

/** A change to one group's ledger. */
export interface LedgerChange {
  group: string;
  change(ledger: Ledger): Ledger;
  event?: { reason: string; message: string };
}

interface Member extends Pick<GroupState, "plan"> {
  node: string;
  removal: Removal;
  record: ConsolidationRecord;
}

export const isConsolidating = (ledger: Ledger | undefined): boolean =>
  ledger !== undefined && (ledger.launched !== undefined || ledger.removals.some((one) => one.consolidation));

const membersOf = ({ groups }: ClusterState): Member[] =>
  [...groups.values()].flatMap(({ ledger, machines, plan }) =>
    ledger.removals.flatMap((removal) => {
      const machine = machines.find(({ id }) => id === removal.id);
      const record = removal.consolidation;
      return record ? { plan, removal, record, node: machine ? nameOf(machine) : "" } : [];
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
  { groups, snapshot: { now } }: ClusterState,
): LedgerChange[] | string {
  const changes: LedgerChange[] = [];
  for (const group of new Set(launch.map((one) => one.group))) {
    const state = groups.get(group);
    const count = launch.filter((one) => one.group === group).length;
    const why = state ? whyNoLaunch(id, count, state) : "it is gone";
    if (why || !state) return `the group ${group} cannot launch its replacement: ${why?.replace(/\.$/, "")}`;
    const { launched, target: from } = state.ledger;
    if (launched?.id === id) continue;
    changes.push({
      group,
      change: (ledger) => withLaunch(ledger, group, { id, launch }, now),
      event: {
        reason: "ScaleUp",
        message: `Growing from ${from} to ${from + count}: cheaper machines replace other nodes.`,
      },
    });
  }
  return changes;
}

const abandon = (members: readonly Member[], why: string, backOff = false): LedgerChange[] =>
  mark(members, { abandoned: { why, backOff } });

const nodesOf = (members: readonly Member[]): string[] => members.map(({ node }) => node);

/** No pod is evicted until every new machine is usable, and a fresh plan has room for every pod. */
function begin(record: ConsolidationRecord, waiting: Member[], state: ClusterState): LedgerChange[] {
  const { snapshot, groups } = state;
  const kept = record.nodes.find((node) => !nodesOf(waiting).includes(node));
  if (kept) return abandon(waiting, `${kept}, which was to go with it, does not`);
  const launching = launches(record, state);
  if (typeof launching === "string") return abandon(waiting, launching);
  if (launching.length > 0) return launching;
  const targets = record.launch.flatMap(({ group }) => groups.get(group) ?? []);
  if (targets.some(({ plan }) => plan.upcoming.length > 0)) {
    const overdue = waiting.some(({ removal }) => snapshot.now - removal.since > LAUNCH_MS);
    return overdue ? abandon(waiting, "its replacement did not become usable", true) : [];
  }
  const pod = firstWithoutRoom(snapshot, nodesOf(waiting), nodesOf(waiting));
  if (!pod)
    return [
      ...mark(waiting.slice(1), { begun: true }),
      ...mark(waiting.slice(0, 1), { begun: true, turn: true }),
    ];
  const isYoung = (machine: Machine): boolean => snapshot.now - state.readyAt(machine) < LABELS_MS;
  return targets.some(({ machines }) => machines.some(isYoung))
    ? []
    : abandon(waiting, `pod ${pod} would no longer find room`, true);
}

/** The new machines are paid for by now, so each node that can still go is a saving. */
function nextTurn(members: Member[], waiting: Member[], { snapshot }: ClusterState): LedgerChange[] {
  const next = waiting.find(({ record }) => !record.turn);
  const starting = waiting.filter(({ record }) => record.turn);
  const busy = [...starting, ...members.filter(({ removal }) => removal.state === "Draining")];
  // The order was rehearsed, so drains overlap only within one group that allows it.
  if (!next || next.plan.drainSlots <= starting.length || busy.some(({ plan }) => plan !== next.plan))
    return [];
  const pod = firstWithoutRoom(snapshot, nodesOf([...starting, next]), nodesOf(waiting));
  if (!pod) return mark([next], { turn: true });
  return busy.length > 0 ? [] : abandon([next], `pod ${pod} would no longer find room`, true);
}

function follow(record: ConsolidationRecord, members: Member[], state: ClusterState): LedgerChange[] {
  const waiting = members
    .filter((one) => isWaitingToDrain(one.removal) && !one.record.abandoned)
    .sort((a, b) => record.nodes.indexOf(a.node) - record.nodes.indexOf(b.node));
  if (waiting.length === 0) return [];
  return members.some((one) => one.record.begun)
    ? nextTurn(members, waiting, state)
    : begin(record, waiting, state);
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
