// What `nodetide replace` may ask for, and what has come of it.

import { ANNOTATIONS } from "../api/marks.ts";
import { isSized, type NodeGroup } from "../api/node-group.ts";
import { manual } from "../disruption/methods/manual.ts";
import { isMember, isStaying, type Machine, nameOf } from "../inventory/inventory.ts";
import { describeRemovalBackoff } from "../ledger/removal-backoff.ts";
import { SECOND } from "../runtime/time.ts";
import type { ReplaceOutcome } from "./model.ts";
import { dueEntryOf, reportReplacement } from "./renewal.ts";
import { type ClusterState, everyMachine, findMachine, type Placed, unreadGroups } from "./state.ts";
import { suggest } from "./suggest.ts";
import { someGroups } from "./words.ts";

/** What blocks a node for a moment, such as a pod that has just been made, is waited out. */
const BLOCKED_MS = 10 * SECOND;
/** The Event that gives the cause of a rollback is posted after the status is saved. */
const CAUSE_MS = 2 * SECOND;

export type Request = Pick<ReplaceOutcome, "node" | "id" | "group">;
export type Progress = Pick<ReplaceOutcome, "outcome" | "message">;

function noSuchNode(cluster: ClusterState, name: string): string {
  const names = everyMachine(cluster).flatMap(({ machine }) => [machine.id, nameOf(machine)]);
  const near = suggest(name, names).join(" or ");
  return `There is no node "${name}". ${near ? `Did you mean ${near}?` : '"nodetide status --all" lists them.'}`;
}

function whyUngrouped(cluster: ClusterState): string {
  const unread = unreadGroups(cluster);
  return unread.length > 0
    ? `is in no known NodeGroup, and no controller has written the status of ${someGroups(unread)}. Check that the controller runs.`
    : "is in no NodeGroup. Create one for its cloud group, with spec.replicas or spec.autoscaling.";
}

function whyGroupRefuses(group: NodeGroup): string | undefined {
  const { metadata, spec } = group;
  const resume = (patch: object): string =>
    `Resume it: kubectl patch nodegroup ${metadata.name} --type merge -p '${JSON.stringify({ spec: patch })}'`;
  if (metadata.deletionTimestamp) return "is being deleted.";
  if (!isSized(group))
    return "nodetide does not size. Give that NodeGroup spec.replicas or spec.autoscaling.";
  if (spec.paused) return `is paused. ${resume({ paused: false })}`;
  if (spec.disruption?.paused) return `has its drains paused. ${resume({ disruption: { paused: false } })}`;
  return undefined;
}

function whyRefused(cluster: ClusterState, { machine, group }: Placed): string | undefined {
  if (!group) return whyUngrouped(cluster);
  const refusal = whyGroupRefuses(group);
  if (refusal) return `is in ${group.metadata.name}, which ${refusal}`;
  if (!isMember(machine)) return `is not in service (${machine.cloudState}), so there is nothing to replace.`;
  return machine.node ? undefined : "has no Node. nodetide replaces a machine that does not join by itself.";
}

/** A name is a Node's, with or without kubectl's `node/`, or a machine's id. */
export function checkRequests(
  cluster: ClusterState,
  names: string[],
): { requests: Request[]; refusals: string[] } {
  const requests = new Map<string, Request>();
  const refusals = new Set<string>();
  for (const name of names.map((typed) => typed.replace(/^(nodes?|no)\//, ""))) {
    const placed = findMachine(cluster, name);
    const refusal = placed && whyRefused(cluster, placed);
    if (refusal) refusals.add(`${name} ${refusal}`);
    else if (!placed?.group) refusals.add(noSuchNode(cluster, name));
    else {
      const { machine, group } = placed;
      requests.set(machine.id, { node: nameOf(machine), id: machine.id, group: group.metadata.name });
    }
  }
  return { requests: [...requests.values()], refusals: [...refusals] };
}

const waiting = (message: string): Progress => ({ outcome: "waiting", message });

/** Follows one request through successive readings of the cluster. Any outcome but `waiting` is the last. */
export class RequestFollower {
  readonly #request: Request;
  /** Set once its replacement has been seen under way. */
  #began: { at: number; successor?: string; drained: boolean } | undefined;
  #stalledAt: number | undefined;

  constructor(request: Request) {
    this.#request = request;
  }

  follow(cluster: ClusterState): Progress {
    const { id, group: name } = this.#request;
    const { group, machines = [] } = cluster.groups.find((one) => one.group.metadata.name === name) ?? {};
    if (!group) return { outcome: "blocked", message: `the NodeGroup ${name} has been deleted` };
    const machine = machines.find((one) => one.id === id);
    if (!machine || machine.phase === "Warm") return this.#afterRemoval(group, machines);
    if (isStaying(machine)) return this.#whileKept(cluster, group, machine);

    this.#stalledAt = undefined;
    const replacement = reportReplacement(machine, machines);
    if (machine.phase === "Gone" && !replacement) return waiting("its Node is being deleted");
    if (!replacement) return waiting(machine.why ?? "it is returning to the warm pool");
    this.#began = {
      at: this.#began?.at ?? machine.removal?.since ?? cluster.now,
      successor: replacement.replacement ?? this.#began?.successor,
      drained: replacement.step === "terminating",
    };
    return waiting(replacement.progress);
  }

  /** A machine can also go for another reason, and its place is then filled afterwards. */
  #afterRemoval({ status = {} }: NodeGroup, machines: Machine[]): Progress {
    const { id } = this.#request;
    const { drained, successor } = this.#began ?? {};
    if (status.joinedIds?.split(" ").includes(id)) return waiting("its Node is gone, and its machine is not");
    const ready = machines.filter((one) => one.phase === "Ready" && isMember(one)).length;
    if (!drained && ready < (status.ledger?.target ?? 0))
      return waiting("it is gone; waiting for the group to be back at its size");
    return { outcome: "replaced", message: successor ? `replaced by ${successor}` : "replaced" };
  }

  #whileKept(cluster: ClusterState, group: NodeGroup, machine: Machine): Progress {
    const { now } = cluster;
    if (!manual.whyDue(machine, group, now))
      return { outcome: "withdrawn", message: `the annotation ${ANNOTATIONS.replace} has been taken off` };
    if (this.#began) return this.#rolledBack(cluster, group, machine);
    const refusal = whyGroupRefuses(group);
    if (refusal) return { outcome: "blocked", message: `it is in ${group.metadata.name}, which ${refusal}` };

    // An entry with another reason was written before the request.
    const due = [dueEntryOf(group, machine)].find((one) => one?.reason === manual.reason);
    // What another replacement holds, such as a budget's one eviction, is free again when that ends.
    const busy = group.status?.ledger?.removals.some(({ launchFirst }) => launchFirst);
    if (due?.state !== "Blocked" || busy) this.#stalledAt = undefined;
    else if (this.#stalledFor(now) >= BLOCKED_MS)
      return { outcome: "blocked", message: `blocked: ${due.waitsFor}` };
    if (due) return waiting(`waiting: ${due.waitsFor}`);
    return waiting(machine.phase === "Ready" ? "waiting for the controller" : `waiting: ${machine.why}`);
  }

  #rolledBack({ events, now }: ClusterState, group: NodeGroup, machine: Machine): Progress {
    const prefix = `Keeping ${machine.id}: `;
    const { at = now } = this.#began ?? {};
    const event = events.findLast(
      ({ message, lastTimestamp = "" }) =>
        message?.startsWith(prefix) && Date.parse(lastTimestamp) > at - SECOND,
    );
    const backoff = group.status?.ledger?.spared?.[machine.id];
    if (backoff && backoff.until > now)
      return { outcome: "rolledBack", message: describeRemovalBackoff(backoff) };
    // The Event says only that no launch is possible, and the status says why.
    const due = dueEntryOf(group, machine);
    const cause = due?.state === "Blocked" ? due.waitsFor : event?.message?.slice(prefix.length);
    if (!cause && this.#stalledFor(now) < CAUSE_MS) return waiting("it is back in service");
    return { outcome: "rolledBack", message: `rolled back: ${cause ?? "the group's Events say why"}` };
  }

  #stalledFor(now: number): number {
    this.#stalledAt ??= now;
    return now - this.#stalledAt;
  }
}
