import { isAdvisory, RETRYING } from "../api/conditions.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { type Budget, keyOf, type Pod } from "../api/objects.ts";
import { describeDown, isUnready } from "../disruption/stalls.ts";
import { type Machine, nameOf } from "../inventory/inventory.ts";
import { Budgets, isRecovering } from "../planner/budgets.ts";
import { createdAt } from "../planner/demand.ts";
import { groupBy } from "../runtime/collections.ts";
import { MINUTE, SECOND } from "../runtime/time.ts";
import { count, someOf } from "../runtime/words.ts";
import type { Drain, Pending, Problem } from "./model.ts";
import { type ClusterState, everyMachine, podsOf } from "./state.ts";
import { sentence } from "./words.ts";

/** A running controller answers a new NodeGroup well within this. */
const FIRST_STATUS_MS = 15 * SECOND;
/** A budget that waits for a moved pod to start is doing its job, unless that lasts or the deadline is near. */
const BLOCKED_MS = 5 * MINUTE;
const URGENT_MS = MINUTE;
/** The reasons of conditions that the controller is fixing by itself. */
const TRANSIENT = new Set([RETRYING, "Updating", "Starting"]);
/** A roll that is under way, or keeps to its windows, does what was asked for. */
const INTENDED = new Set(["Renewing", "OutsideWindow"]);

function groupProblems(group: NodeGroup, { now, warnings }: ClusterState): Problem[] {
  const subject = `group ${group.metadata.name}`;
  const { conditions } = group.status ?? {};
  if (!conditions) {
    if (now - createdAt(group) <= FIRST_STATUS_MS) return [];
    // A dry run holds no Lease.
    const mayBeDryRun = warnings.some(({ source }) => source === "controller");
    const [severity, message] = mayBeDryRun
      ? (["warning", "No controller has written its status: none runs, or only a dry run."] as const)
      : (["error", "The controller has not reconciled it. Read its log."] as const);
    return [{ severity, reason: "NotTakenUp", subject, message }];
  }
  const failing = conditions.filter(({ status, reason }) => status === "False" && !INTENDED.has(reason));
  // `Ready` repeats the message of another condition, and one cause can fail several.
  const distinct = new Map(failing.map((condition) => [condition.message, condition]));
  return [...distinct.values()].map(({ type, reason, message }) => ({
    severity: isAdvisory(type, reason) || TRANSIENT.has(reason) ? "warning" : "error",
    reason,
    subject,
    message,
  }));
}

function machineProblems(subject: string, machines: Machine[]): Problem[] {
  const failed = machines.filter(({ phase }) => phase === "Failed");
  return [...groupBy(failed, ({ why = "it failed" }) => why)].map(([why, same]) => {
    const names = same.map(nameOf);
    // It may be running pods.
    const unmatched = same[0].failure === "unmatched";
    return {
      severity: unmatched ? "warning" : "error",
      reason: unmatched ? "MachineUnmatched" : "MachineFailed",
      subject,
      message: sentence(
        `${count(names.length, "machine")} ${unmatched ? "left alone" : "failed"} (${someOf(names)}): ${why}`,
      ),
    };
  });
}

/** Gives a pod that these budgets wait for. The cluster's pods are gone through once, and only if it is asked. */
function awaitedPods(cluster: ClusterState): (budgets: Budget[]) => Pod | undefined {
  let byBudget: Map<Budget, Pod> | undefined;
  const find = (): Map<Budget, Pod> => {
    const recovering = new Budgets(cluster.budgets.filter(isRecovering));
    const placed = everyMachine(cluster).flatMap(({ machine }) => podsOf(cluster, machine) ?? []);
    const unready = [...(cluster.pods?.unschedulable ?? []), ...placed].filter(isUnready);
    return new Map(unready.flatMap((pod) => recovering.covering(pod).map((budget) => [budget, pod])));
  };
  return (budgets) => {
    byBudget ??= find();
    return budgets.flatMap((budget) => byBudget?.get(budget) ?? [])[0];
  };
}

function drainProblems(
  cluster: ClusterState,
  drain: Drain,
  awaitedBy: (budgets: Budget[]) => Pod | undefined,
): Problem[] {
  const { now } = cluster;
  const { node, id, pods = [], step, since = "", deadline = "" } = drain;
  const blocked = pods.filter(({ state }) => state === "blocked");
  if (step !== "evicting" || blocked.length === 0) return [];
  const names = new Set(blocked.flatMap((pod) => pod.budgets));
  const budgets = cluster.budgets.filter((budget) => names.has(keyOf(budget)));
  const passing = budgets.every(isRecovering);
  const urgent = Date.parse(deadline) - now < URGENT_MS;
  if (passing && !urgent && !(now - Date.parse(since) > BLOCKED_MS)) return [];
  const awaited = awaitedBy(budgets);
  const message = `Its drain is blocked: the budget ${someOf([...names])} allows no eviction of ${count(blocked.length, "pod")}${awaited ? `, and waits for ${describeDown(awaited)}` : ""}.`;
  return [
    {
      severity: urgent ? "error" : "warning",
      reason: "DrainBlocked",
      subject: `node ${node ?? id}`,
      message,
    },
  ];
}

function pendingProblems(pending: Pending[]): Problem[] {
  const stuck = pending.filter(({ verdict }) => verdict === "unplaceable");
  const pods = stuck.reduce((sum, each) => sum + each.pods.length, 0);
  if (pods === 0) return [];
  const workloads = someOf([...new Set(stuck.map(({ workload }) => workload))]);
  const message = `No group can make room for ${count(pods, "pod")} of ${workloads}.`;
  return [{ severity: "warning", reason: "PodsUnplaceable", subject: "pending pods", message }];
}

/** Errors first. */
export function findProblems(cluster: ClusterState, drains: Drain[], pending: Pending[]): Problem[] {
  const awaitedBy = awaitedPods(cluster);
  return [
    ...cluster.groups.flatMap(({ group, machines }) => [
      ...groupProblems(group, cluster),
      ...machineProblems(`group ${group.metadata.name}`, machines),
    ]),
    ...machineProblems("nodes in no group", cluster.ungrouped),
    ...drains.flatMap((drain) => drainProblems(cluster, drain, awaitedBy)),
    ...pendingProblems(pending),
  ].sort((a, b) => Number(b.severity === "error") - Number(a.severity === "error"));
}
