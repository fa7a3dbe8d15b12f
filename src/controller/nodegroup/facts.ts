// What a decision on one group asks of the whole cluster. Each answer is worked out only when it is asked for.

import type { Pod } from "../../api/objects.ts";
import { isReadyPod, isWorkload } from "../../api/pods.ts";
import { unreadyPods } from "../../cluster/pod-health.ts";
import { type ClusterView, viewCluster } from "../../cluster/snapshot.ts";
import { SecondCopies, startsBeforeEvict } from "../../cluster/start-before-evict.ts";
import { workloadCounter } from "../../cluster/workloads.ts";
import type { GroupFacts } from "../../disruption/method.ts";
import { type Stall, Stalls } from "../../disruption/stalls.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { removalBackoffs } from "../../ledger/removal-backoff.ts";
import { whyDrainCannotFinish } from "../../planner/blockers.ts";
import type { Snapshot } from "../../planner/types.ts";
import type { LeaderContext } from "../../providers/context.ts";
import type { ReconcileState } from "../../providers/provider.ts";
import { roomFacts } from "./room-facts.ts";

type Questions = Omit<GroupFacts, keyof ReconcileState | "massFailure" | "joined" | "newcomers" | "joinMs">;

const withoutAnnotations = (pod: Pod): Pod => ({
  ...pod,
  metadata: { ...pod.metadata, annotations: undefined },
});

export function clusterFacts(
  { cache, records }: Pick<LeaderContext, "cache" | "records">,
  state: ReconcileState,
): Questions {
  const { group, machines, now } = state;
  const podsOn = ({ node }: Machine): Pod[] => (node ? cache.podsOn(node.metadata.name) : []);
  const budgets = cache.workloads.budgets.list();
  const whyBackingOff = removalBackoffs(records.list(), now);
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

  return {
    podsOn,
    stallOf,
    workloadsOn: workloadCounter(cache),
    unreadyOn: unreadyPods(cache, machines),
    whyNotEvict: (machine) => whyNot(machine, podsOn(machine).filter(isWorkload).map(withoutAnnotations)),
    whyNotDrain(machine, alongside) {
      const pods = podsOn(machine);
      const why = whyNot(machine, pods);
      if (why || !alongside || budgets.length === 0 || !pods.some(isWorkload)) return why;
      return whyDrainCannotFinish(needingBudget(machine, pods), budgets, now, without(alongside));
    },
    ...roomFacts(cache, state, { podsOn, viewed, without }),
  };
}
