// Whether a node's pods will have room once its group has launched machines for them. Pending pods get there first.

import type { Budget, Pod } from "../api/objects.ts";
import { controllerOf } from "../api/pods.ts";
import { groupBy } from "../runtime/collections.ts";
import { type Bin, bind, isIdle, type PodInfo, unbind, workloadsOn } from "./bin.ts";
import { Budgets } from "./budgets.ts";
import { Cluster } from "./cluster.ts";
import { comesBack, whyIgnored, whyUnmodelled } from "./demand.ts";
import { groupInfosOf, upcomingBins } from "./group-info.ts";
import { fits } from "./need.ts";
import { Packer } from "./packer.ts";
import { pack, queueOf } from "./queue.ts";
import type { Snapshot } from "./types.ts";

export interface Launches {
  group: string;
  placement: string;
  /** The most that it may launch. */
  count: number;
}

export interface Room {
  /** How many of the new machines get a pod. */
  machines: number;
  /** Pending pods take some of them. */
  contested: boolean;
  /** A pod that is left with no node, and so keeps the node from being drained. */
  homeless?: Pod;
  /** Set where that pod does so only by leaving this disruption budget short. */
  budget?: Budget;
  /** A further machine would not hold that pod either. */
  unfit?: boolean;
}

const replicaSetOf = (pod: Pod): string | undefined => {
  const owner = controllerOf(pod);
  return owner?.kind === "ReplicaSet" ? owner.uid : undefined;
};

/** A pending replica that has taken the replacement stands in for one that then finds no node: as many run as before. */
export function withoutStandIn(homeless: readonly Pod[], standIns: readonly Pod[]): Pod | undefined {
  const left = groupBy(standIns.filter(replicaSetOf), replicaSetOf);
  return homeless.find((pod) => !left.get(replicaSetOf(pod))?.pop());
}

/**
 * A budget that would refuse one of the evictions for good, and the pods with no node that it would wait for.
 * `waiting` have none before the drain, and `stranded` are those of `evicted` that then find none.
 */
function starvedBudget(
  budgets: Budgets,
  pods: Record<"evicted" | "stranded" | "waiting", readonly PodInfo[]>,
): { budget: Budget; slack: number; down: PodInfo[] } | undefined {
  for (const budget of new Set(pods.evicted.flatMap(({ pod }) => budgets.charged(pod)))) {
    const slack = budget.status ? budget.status.expectedPods - budget.status.desiredHealthy : 0;
    const waiting = pods.waiting.filter(({ pod }) => budgets.covering(pod).includes(budget));
    const stranded = pods.stranded.filter(({ pod }) => budgets.charged(pod).includes(budget));
    // One that has no slack at all is not short of room.
    if (slack > 0 && slack - waiting.length < Math.max(1, stranded.length))
      return { budget, slack, down: [...waiting, ...stranded] };
  }
  return undefined;
}

/** Answers for any one node at a time. Undefined if nothing is known of the group's new machines. */
export function roomAfter(
  snapshot: Snapshot,
  { group, placement, count }: Launches,
): ((nodeName: string, standIns?: readonly Pod[]) => Room) | undefined {
  const cluster = new Cluster(snapshot);
  const groupInfos = groupInfosOf(cluster);
  const present = [...cluster.nodes.values(), ...upcomingBins(groupInfos)];
  const own = groupInfos.find((one) => one.group.name === group);
  const added = Array.from({ length: count }).flatMap(() => own?.grow(placement) ?? []);
  if (added.length < count) return undefined;
  const packer = new Packer([...present, ...added]);
  const pending = cluster.pending.filter((one) => !whyIgnored(one));
  pack(queueOf(cluster, [...cluster.displaced, ...pending]), packer);
  const first = pending.flatMap(({ bin, pod }) => (bin && added.includes(bin) ? pod : []));
  const waiting = [...cluster.displaced, ...pending].filter(({ bin }) => !bin);
  const budgets = new Budgets(snapshot.budgets, snapshot.sparesBudget);
  const trials = [...(own?.trials.values() ?? [])];
  const isUnfit = (one: PodInfo): boolean =>
    trials.length > 0 && !trials.some((trial) => fits(cluster.needOf(one), trial));

  function obstacleTo(evicted: PodInfo[], standIns: readonly Pod[]): Partial<Room> {
    const stranded = evicted.filter(({ bin }) => !bin);
    const homeless = withoutStandIn(
      stranded.map(({ pod }) => pod),
      [...first, ...standIns],
    );
    if (homeless) return { homeless, unfit: stranded.some((one) => one.pod === homeless && isUnfit(one)) };
    const starved = starvedBudget(budgets, { evicted, stranded, waiting });
    if (!starved) return {};
    const { budget, slack, down } = starved;
    const unfit = down.filter(isUnfit).length >= slack;
    return { homeless: down.find((one) => isUnfit(one) === unfit)?.pod, budget, unfit };
  }

  function move(from: Bin, podInfos: PodInfo[], standIns: readonly Pod[]): Room {
    const { open } = from;
    from.open = false;
    for (const podInfo of podInfos) unbind(podInfo);
    const movers = podInfos.filter((one) => comesBack(one.pod) && !whyUnmodelled(one));
    const queue = queueOf(cluster, movers);
    pack(queue, packer);
    const room = {
      machines: added.filter((bin) => !isIdle(bin)).length,
      contested: first.length > 0,
      ...obstacleTo(movers, standIns),
    };
    const touched = new Set([...movers.flatMap(({ bin }) => bin ?? []), from]);
    for (const podInfo of movers) unbind(podInfo);
    for (const podInfo of podInfos) bind(podInfo, from);
    from.open = open;
    packer.reconsider(
      queue.map(({ need }) => need),
      touched,
    );
    return room;
  }

  return (nodeName, standIns = []) => {
    const from = cluster.nodes.get(nodeName);
    return from ? move(from, workloadsOn(from), standIns) : { machines: 0, contested: false };
  };
}
