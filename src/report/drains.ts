import { keyOf, type Pod } from "../api/objects.ts";
import { workloadsToMove } from "../api/pods.ts";
import { replacementOf } from "../api/replacement.ts";
import type { RecordedNotice } from "../api/termination.ts";
import { drainNotices, type Machine } from "../inventory/inventory.ts";
import { allowedBy, Budgets } from "../planner/budgets.ts";
import { compareText } from "../planner/order.ts";
import type { Drain, DrainPod } from "./model.ts";
import { type ClusterState, everyMachine, type Placed, podsOf } from "./state.ts";
import { timestamp } from "./words.ts";

const POD_ORDER: DrainPod["state"][] = ["blocked", "waiting", "terminating"];

function reportPod(pod: Pod, budgets: Budgets): DrainPod {
  const charged = budgets.charged(pod);
  // The API server evicts no pod that is under two budgets.
  const blocking = charged.filter((budget) => charged.length > 1 || allowedBy(budget) < 1);
  const unblocked = pod.metadata.deletionTimestamp ? "terminating" : "waiting";
  return {
    name: keyOf(pod),
    state: blocking.length > 0 ? "blocked" : unblocked,
    budgets: blocking.map(keyOf),
  };
}

const comparePods = (a: DrainPod, b: DrainPod): number =>
  POD_ORDER.indexOf(a.state) - POD_ORDER.indexOf(b.state) || compareText(a.name, b.name);

function stepOf({ node }: Machine, pods: DrainPod[] | undefined, now: number): Drain["step"] {
  const empty = pods ? pods.length === 0 : drainNotices(node).some(({ drained }) => drained);
  if (!node || empty) return "drained";
  const replacement = replacementOf(node);
  const promised = replacement?.state === "promised" && now < Date.parse(replacement.until);
  return promised && !pods?.some(({ state }) => state === "terminating") ? "awaitingReplacement" : "evicting";
}

function reasonOf({ removal }: Machine, notice: RecordedNotice | undefined): string {
  if ((removal?.reason === "Expired" || removal?.launchFirst) && !notice?.deadline) return removal.reason;
  return notice?.reason ?? (removal ? "ScaleDown" : "StateChange");
}

const earliest = (times: (string | number | undefined)[]): string | undefined =>
  times.flatMap((time) => timestamp(time) ?? []).sort()[0];

export function reportDrain(
  cluster: ClusterState,
  { machine, group }: Placed,
  budgets = new Budgets(cluster.budgets),
): Drain {
  const notices = drainNotices(machine.node);
  const present = podsOf(cluster, machine);
  const pods = (present && workloadsToMove(present, machine.node))
    ?.map((pod) => reportPod(pod, budgets))
    .sort(comparePods);
  const notice = notices.find(({ deadline }) => deadline) ?? notices[0];
  return {
    id: machine.id,
    node: machine.node?.metadata.name,
    group: group?.metadata.name,
    reason: reasonOf(machine, notice),
    why: machine.why ?? "it is returning to the warm pool",
    step: stepOf(machine, pods, cluster.now),
    since: earliest([...notices.map(({ since }) => since), machine.removal?.since ?? machine.since]),
    deadline: earliest(notices.map(({ deadline }) => deadline)),
    pods,
  };
}

/** The nearest deadline first, then the oldest. A node that is kept for a soak is in its group's `renewal`. */
export function reportDrains(cluster: ClusterState): Drain[] {
  const budgets = new Budgets(cluster.budgets);
  const urgency = ({ deadline = "never", since, id }: Drain): string => `${deadline} ${since} ${id}`;
  return everyMachine(cluster)
    .filter(({ machine }) => machine.phase === "Draining" && machine.removal?.state !== "Soaking")
    .map((placed) => reportDrain(cluster, placed, budgets))
    .sort((a, b) => compareText(urgency(a), urgency(b)));
}
