// What a decision on one group asks of the whole cluster. Each answer is worked out only when it is asked for.

import { keyOf, type Pod } from "../../api/objects.ts";
import { placementKey } from "../../api/placement.ts";
import { isReadyPod, isWorkload } from "../../api/pods.ts";
import { unreadyPods } from "../../cluster/pod-health.ts";
import { type ClusterView, placesFor, viewCluster } from "../../cluster/snapshot.ts";
import { SecondCopies, startsBeforeEvict } from "../../cluster/start-before-evict.ts";
import { workloadCounter } from "../../cluster/workloads.ts";
import type { GroupFacts } from "../../disruption/method.ts";
import { type Stall, Stalls } from "../../disruption/stalls.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { launchedIds } from "../../ledger/ledger.ts";
import { removalBackoffs } from "../../ledger/removal-backoff.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import { createdAt, isExpendable, isUnschedulable, needsRoom } from "../../planner/demand.ts";
import { leftWithoutNode } from "../../planner/displaced.ts";
import { remember } from "../../planner/memo.ts";
import { roomAfter, withoutStandIn } from "../../planner/replacement-room.ts";
import type { Snapshot } from "../../planner/types.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { ReconcileState } from "../../providers/provider.ts";

type Questions = Omit<GroupFacts, keyof ReconcileState | "massFailure" | "joined" | "newcomers" | "joinMs">;

const withoutAnnotations = (pod: Pod): Pod => ({
  ...pod,
  metadata: { ...pod.metadata, annotations: undefined },
});

export function clusterFacts(
  { cache, records }: Pick<LeaderContext, "cache" | "records">,
  { group, machines, now }: ReconcileState,
): Questions {
  const podsOn = ({ node }: Machine): Pod[] => (node ? cache.podsOn(node.metadata.name) : []);
  const budgets = cache.workloads.budgets.list();
  const whyBackingOff = removalBackoffs(records.list(), now);
  const workloadsOn = workloadCounter(cache);
  let view: ClusterView | undefined;
  const viewed = (): ClusterView => {
    view ??= viewCluster(cache, records.list(), now);
    return view;
  };
  /** With no group that could grow. */
  const without = (going: readonly Machine[]): Snapshot => {
    const { snapshot } = viewed();
    return { ...snapshot, groups: [], leaving: new Set([...snapshot.leaving, ...going.map(nameOf)]) };
  };
  const copies = new SecondCopies(cache);
  /** The drain starts some pods' replacements first, and deletes what a bad machine keeps from being Ready. */
  const needingBudget = ({ id }: Machine, pods: Pod[]): Pod[] => {
    const isBad = group.status?.ledger?.renewal?.bad?.includes(id);
    return pods.filter((pod) => !copies.sparesBudget(pod) && (!isBad || isReadyPod(pod)));
  };
  const whyNot = (machine: Machine, pods: Pod[]): string | undefined =>
    whyBackingOff(machine.id, () => pods) ??
    whyDrainCannotFinish(pods, [], now) ??
    copies.whyDenied(group, () => pods) ??
    whyDrainCannotFinish(needingBudget(machine, pods), budgets, now);
  let stalls: Stalls | undefined;
  const stallOf = (machine: Machine): Stall | undefined => {
    stalls ??= new Stalls(cache.workloads.pods.list(), copies.budgets, now);
    const pods = podsOn(machine);
    return stalls.of({
      pods,
      needingBudget: needingBudget(machine, pods),
      startsFirst: (pod) => startsBeforeEvict(group) && !copies.whyNone(pod),
      hasFailed: group.status?.ledger?.spared?.[machine.id] !== undefined,
    });
  };
  const launchedFor = ({ removal }: Machine): Machine[] =>
    removal ? machines.filter(({ id }) => launchedIds(removal).includes(id)) : [];
  /** They are older than the Node that they are on, so they were pending before it came. */
  const standInsFor = (machine: Machine): Pod[] =>
    launchedFor(machine).flatMap((one) =>
      podsOn(one).filter((pod) => one.node && isReadyPod(pod) && createdAt(pod) <= createdAt(one.node)),
    );
  /** Expendable pods that have taken its replacement will make way. */
  const preempting = (machine: Machine, snapshot: Snapshot): Snapshot => {
    const going = new Set(launchedFor(machine).flatMap(podsOn).filter(isExpendable));
    return going.size > 0 ? { ...snapshot, pods: snapshot.pods.filter((pod) => !going.has(pod)) } : snapshot;
  };
  let hasPending: boolean | undefined;
  const forecasts = new Map<string, { roomFor: ReturnType<typeof roomAfter> }>();

  return {
    podsOn,
    stallOf,
    workloadsOn: (machine) => workloadsOn(nameOf(machine)),
    unreadyOn: unreadyPods(cache, machines),
    whyNotEvict: (machine) => whyNot(machine, podsOn(machine).filter(isWorkload).map(withoutAnnotations)),
    whyNotDrain(machine, alongside) {
      const pods = podsOn(machine);
      const why = whyNot(machine, pods);
      if (why || !alongside || budgets.length === 0 || !pods.some(isWorkload)) return why;
      return whyDrainCannotFinish(needingBudget(machine, pods), budgets, now, without(alongside));
    },
    whyNoRoom(machine, alongside) {
      const record = machine.removal?.consolidation;
      const places = record && placesFor(viewed(), record);
      if (places) return typeof places === "string" ? `pod ${places} would no longer find room` : undefined;
      const own = podsOn(machine).filter(needsRoom);
      if (own.length === 0) return undefined;
      const left = leftWithoutNode(preempting(machine, without(alongside)), nameOf(machine));
      const homeless = own.filter((one) => left.has(keyOf(one)));
      const pod = withoutStandIn(homeless, standInsFor(machine));
      return pod && `pod ${keyOf(pod)} would fit neither its replacement nor any other node`;
    },
    hasPendingPods() {
      hasPending ??= cache.workloads.pods.list().some(isUnschedulable);
      return hasPending;
    },
    roomAfter(machine, count) {
      const { zone, instanceType, removal } = machine;
      const placement = group.status?.templates?.[0]?.placement ? placementKey({ zone, instanceType }) : zone;
      const launches = { group: group.metadata.name, placement, count };
      const { roomFor } = remember(forecasts, `${placement} ${count} ${removal?.replacement}`, () => ({
        roomFor: roomAfter(preempting(machine, viewed().snapshot), launches),
      }));
      return roomFor?.(nameOf(machine), standInsFor(machine));
    },
  };
}
