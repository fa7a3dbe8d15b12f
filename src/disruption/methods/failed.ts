// A machine that never joined, has stopped, has long been silent, or has had its Node deleted.

import type { LaunchFailure } from "../../api/ledger.ts";
import { isStranded, isWorkload } from "../../api/pods.ts";
import { isNodeReady, type Machine, readyCondition } from "../../inventory/inventory.ts";
import { boundsOf } from "../../ledger/bounds.ts";
import { givesUpLaunches, NEVER_JOINED } from "../../ledger/launch-backoff.ts";
import { formatDuration, MINUTE } from "../../runtime/time.ts";
import type { Command, DisruptionMethod, GroupView } from "../method.ts";

const LOST_MS = 20 * MINUTE;
/** Kubernetes deletes a deleted Node's pods after about a minute, and its kubelet then stops them. */
const PODS_STOPPED_MS = 2 * MINUTE;

/** It runs no pod that Kubernetes still counts on, and nobody protects it. */
export const isExpendable = (machine: Machine, { podsOn }: GroupView): boolean =>
  !machine.pinned && !machine.unread && podsOn(machine).filter(isWorkload).every(isStranded);

function isBeyondHope(machine: Machine, view: GroupView): boolean {
  const { failure, unread, node } = machine;
  if (failure === "stopped" || failure === "nodeDeleted") return !unread;
  if (failure === "neverJoined") return isExpendable(machine, view);
  const silentFor = view.now - Date.parse(readyCondition(node).lastTransitionTime ?? "");
  return failure === "lost" && !view.massFailure && silentFor > LOST_MS && isExpendable(machine, view);
}

/** Those that the cloud launched beyond the target hold no place in it. */
const withPlaces = (machines: Machine[], { staying, ledger }: GroupView): Machine[] =>
  machines.slice(Math.max(0, staying.length - ledger.target));

/** An autoscaled group gives up the places of machines that did not join, so that their pods go to another. */
export function giveUp(machines: Machine[], view: GroupView): Command[] {
  const { group, cloud, ledger, now } = view;
  const spare = givesUpLaunches(group, cloud)
    ? Math.max(0, ledger.target - boundsOf(group, cloud, now).min)
    : 0;
  const lowering = new Set(withPlaces(machines, view).slice(0, spare));
  return machines.map((machine) => {
    const lowers = lowering.has(machine);
    return { machine, why: machine.why ?? "it failed", surge: lowers, lowersTarget: lowers || undefined };
  });
}

export function joinFailure(
  { joinBy = 0, since = 0 }: Machine,
  describe: (waited: string) => string,
): LaunchFailure {
  return { reason: NEVER_JOINED, why: describe(formatDuration(joinBy - since)), outOfResources: false };
}

export const failed: DisruptionMethod = {
  reason: "Failed",
  voluntary: false,

  compute(view, budget) {
    const removed = new Set(view.ledger.removals.map(({ id }) => id));
    const due = view.machines.filter((one) => !removed.has(one.id) && isBeyondHope(one, view));
    const late = due.filter(({ failure }) => failure === "neverJoined");
    const replaced = new Set(
      withPlaces(
        due.filter(({ nodeDeleted }) => nodeDeleted),
        view,
      ),
    );
    const others = due
      .filter((machine) => !late.includes(machine))
      .map((machine) => ({
        machine,
        why: machine.why ?? "it failed",
        surge: replaced.has(machine) && budget.takeSurge(),
      }));
    const commands = [...giveUp(late, view), ...others].map(
      (command): Command => ({ ...command, state: command.machine.nodeDeleted ? "Draining" : "Drained" }),
    );
    const [first] = late;
    const describe = (waited: string): string =>
      `${first?.id} did not join the cluster within ${waited}. Check its start-up script and network.`;
    return { commands, launchFailure: first && joinFailure(first, describe) };
  },

  whyCancel({ node, doubt, nodeDeleted, possibleNode, pinned }) {
    // A deleted Node's machine is replaced, even where it may not be terminated.
    if (nodeDeleted && !possibleNode) return undefined;
    if (pinned) return "it is protected from scale-in";
    return isNodeReady(node) ? "its Node is Ready after all" : doubt;
  },

  /** A restart of its kubelet brings a deleted Node back. That is waited for, unless the replacement needs its place. */
  isDrained({ surge }, { nodeDeleted, pinned, since }, { massFailure, joinMs, now }) {
    const wait = surge ? Math.max(joinMs, PODS_STOPPED_MS) : PODS_STOPPED_MS;
    return !nodeDeleted || (!massFailure && !pinned && now - (since ?? now) > wait);
  },
};
