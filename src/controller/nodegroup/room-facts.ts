// Whether the pods of a machine that is being replaced have room, now or after more launches.

import { keyOf, type Pod } from "../../api/objects.ts";
import { placementKey } from "../../api/placement.ts";
import { isReadyPod } from "../../api/pods.ts";
import type { ClusterCache } from "../../cluster/cluster-cache.ts";
import { type ClusterView, placesFor } from "../../cluster/snapshot.ts";
import type { GroupFacts } from "../../disruption/method.ts";
import { describeLack } from "../../disruption/room.ts";
import { type Machine, nameOf } from "../../inventory/inventory.ts";
import { launchedIds } from "../../ledger/ledger.ts";
import { createdAt, isExpendable, isUnschedulable, needsRoom } from "../../planner/demand.ts";
import { leftWithoutNode } from "../../planner/displaced.ts";
import { remember } from "../../planner/memo.ts";
import { type Room, roomAfter, withoutStandIn } from "../../planner/replacement-room.ts";
import type { Snapshot } from "../../planner/types.ts";
import type { ReconcileState } from "../../providers/provider.ts";

interface Views extends Pick<GroupFacts, "podsOn"> {
  viewed(): ClusterView;
  without(going: readonly Machine[]): Snapshot;
}

export function roomFacts(
  cache: ClusterCache,
  { group, machines }: ReconcileState,
  { podsOn, viewed, without }: Views,
): Pick<GroupFacts, "whyNoRoom" | "roomAfter" | "hasPendingPods"> {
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
  const hasPendingPods = (): boolean => {
    hasPending ??= cache.workloads.pods.list().some(isUnschedulable);
    return hasPending;
  };
  const forecasts = new Map<string, { roomFor: ReturnType<typeof roomAfter> }>();
  const forecast = (machine: Machine, count: number): Room | undefined => {
    const { zone, instanceType, removal } = machine;
    const placement = group.status?.templates?.[0]?.placement ? placementKey({ zone, instanceType }) : zone;
    const launches = { group: group.metadata.name, placement, count };
    const { roomFor } = remember(forecasts, `${placement} ${count} ${removal?.replacement}`, () => ({
      roomFor: roomAfter(preempting(machine, viewed().snapshot), launches),
    }));
    return roomFor?.(nameOf(machine), standInsFor(machine));
  };

  return {
    whyNoRoom(machine, alongside) {
      const record = machine.removal?.consolidation;
      const places = record && placesFor(viewed(), record);
      if (places) return typeof places === "string" ? `pod ${places} would no longer find room` : undefined;
      const own = podsOn(machine).filter(needsRoom);
      if (own.length === 0) return undefined;
      const left = leftWithoutNode(preempting(machine, without(alongside)), nameOf(machine));
      const homeless = own.filter((one) => left.has(keyOf(one)));
      const pod = withoutStandIn(homeless, standInsFor(machine));
      if (pod) return describeLack({ homeless: pod });
      // A budget counts the pods that have no node, stand-ins or not. And the scheduler may take some seconds to try
      // its pending pods on the new node.
      return homeless.length > 0 || hasPendingPods() ? describeLack(forecast(machine, 0)) : undefined;
    },
    hasPendingPods,
    roomAfter: forecast,
  };
}
