// The commands under way that lower the cost. They are read from the ledgers, so every replica sees the same.

import type { ConsolidationRecord, Removal } from "../api/ledger.ts";
import type { NodeGroup } from "../api/node-group.ts";
import { parsePlacement, placementOf } from "../api/placement.ts";
import { priceOf, roundPrice } from "../api/prices.ts";
import { INSTANCE_TYPE } from "../api/well-known-labels.ts";
import { unneeded } from "../disruption/methods/unneeded.ts";
import { isPooled, type Machine, nameOf } from "../inventory/inventory.ts";
import { compareText } from "../planner/order.ts";
import { groupBy } from "../runtime/collections.ts";
import type { Saving } from "./model.ts";
import type { ClusterState } from "./state.ts";

interface Leaving {
  group: NodeGroup;
  machine: Machine;
  removal: Removal;
}

const partOf = ({ group, machine }: Leaving): Saving["remove"][number] => ({
  node: nameOf(machine),
  group: group.metadata.name,
  instanceType: machine.instanceType,
});

function launchOf(
  { groups }: ClusterState,
  { group, zone }: ConsolidationRecord["launch"][number],
): Saving["launch"][number] {
  const { templates } = groups.find((one) => one.group.metadata.name === group)?.group.status ?? {};
  const instanceType = templates?.find((one) => placementOf(one) === zone)?.labels[INSTANCE_TYPE];
  const placement = parsePlacement(zone);
  return { group, zone: placement.zone, instanceType: placement.instanceType ?? instanceType };
}

const startOf = (leaving: Leaving[]): string =>
  new Date(Math.min(...leaving.map(({ removal }) => removal.since))).toISOString();

function consolidationOf(cluster: ClusterState, leaving: Leaving[]): Saving[] {
  const records = leaving.flatMap(({ removal }) => removal.consolidation ?? []);
  const [record] = records;
  if (record?.saving === undefined) return [];
  const waits = record.launch.length > 0 && !records.some(({ begun }) => begun);
  const step = waits ? "launching" : "draining";
  return [
    {
      id: record.id,
      reason: "Consolidated",
      step: records.every(({ abandoned }) => abandoned) ? "rollingBack" : step,
      since: startOf(leaving),
      remove: leaving.map(partOf),
      launch: record.launch.map((one) => launchOf(cluster, one)),
      hourlySaving: roundPrice(record.saving),
      podsMoved: record.moved,
    },
  ];
}

function scaleDownOf(leaving: Leaving): Saving[] {
  const { group, machine } = leaving;
  const hourlySaving = priceOf(group.status?.prices, machine);
  if (!hourlySaving) return [];
  const parts = { remove: [partOf(leaving)], launch: [], hourlySaving };
  return [{ id: machine.id, reason: "Unneeded", step: "draining", since: startOf([leaving]), ...parts }];
}

/** A machine that leaves such a group is parked, or takes a place in the pool, and costs as much there. */
const hasRunningPool = (machines: Machine[]): boolean =>
  machines.some((machine) => isPooled(machine) && machine.cloudState.endsWith(":Running"));

export function reportSavings(cluster: ClusterState): Saving[] {
  const leaving = cluster.groups.flatMap(({ group, machines }) => {
    const savesNothing = hasRunningPool(machines);
    return machines.flatMap((machine): Leaving[] => {
      const { removal } = machine;
      const saves = removal?.consolidation || (removal?.reason === unneeded.reason && !savesNothing);
      return removal && saves ? [{ group, machine, removal }] : [];
    });
  });
  return [...groupBy(leaving, ({ removal }) => removal.consolidation?.id)]
    .flatMap(([id, same]) => (id ? consolidationOf(cluster, same) : same.flatMap(scaleDownOf)))
    .sort((a, b) => b.hourlySaving - a.hourlySaving || compareText(a.id, b.id));
}
