// Where a consolidation's pods are to go, worked out afresh before each of its drains.

import { keyOf } from "../api/objects.ts";
import { workloadsOn } from "./bin.ts";
import { Cluster } from "./cluster.ts";
import { needsRoom, whyIgnored } from "./demand.ts";
import { emptiestFirst, hostsFor } from "./hosts.ts";
import { Rehearsal, roleIn } from "./rehearsal.ts";
import { Scheduler } from "./scheduler.ts";
import { finish } from "./steps.ts";
import type { Snapshot } from "./types.ts";

/** Far more than the search spends on one command, so that what it found is found again. */
const MAX_TRIES = 500;
const MAX_WORK = 10_000_000;

export interface PlannedPlaces {
  /** The node for each pod, by its UID. Empty where the scheduler will find room for all by itself. */
  nodes: Map<string, string>;
  /** The nodes that must get no pod but those that are planned for them. */
  reserved: Set<string>;
}

export interface Remainder {
  /** The command's nodes that are left, in order, those that are draining too. */
  nodes: readonly string[];
  /** Of their groups. */
  priority: number;
}

/** Otherwise a pod without room, as `namespace/name`. */
export function planPlaces(snapshot: Snapshot, { nodes, priority }: Remainder): PlannedPlaces | string {
  const cluster = new Cluster(snapshot);
  const sources = nodes.flatMap((name) => cluster.nodes.get(name) ?? []);
  const moving = cluster.displaced.filter(({ pod }) => nodes.includes(pod.spec?.nodeName ?? ""));
  const drains = [moving, ...sources.map((bin) => workloadsOn(bin).filter(({ pod }) => needsRoom(pod)))];
  const open = emptiestFirst(cluster.nodes.values()).filter(
    (bin) => !sources.includes(bin) && !snapshot.consolidating?.has(bin.name),
  );
  const bins = hostsFor(open, [...new Set(drains.flat().map((mover) => cluster.needOf(mover)))]);
  // Pods that are on their way from elsewhere get their room first.
  const scheduler = new Scheduler(1);
  const others = [
    ...cluster.displaced.filter((one) => !moving.includes(one)),
    ...cluster.pending.filter((one) => !one.bin && !whyIgnored(one)),
  ];
  for (const one of others) scheduler.place(one, cluster.needOf(one), bins);

  const owners = new Map(
    snapshot.groups.flatMap((group) => group.nodes.map((name) => [name, group] as const)),
  );
  const rehearsal = new Rehearsal(cluster, drains.flat(), [...bins, ...sources], ({ name }) =>
    roleIn(owners.get(name), priority),
  );
  const sparing = [...new Set(bins.flatMap(({ name }) => owners.get(name) ?? []))]
    .filter(({ spareNodes }) => spareNodes > 0)
    .map(({ spareNodes, nodes: own }) => ({
      spareNodes,
      bins: own.flatMap((name) => (nodes.includes(name) ? [] : (cluster.nodes.get(name) ?? []))),
    }));
  const script = {
    drains: drains.map((one) => rehearsal.moversOf(one)),
    hosts: rehearsal.hostsOf(bins),
    sparing,
  };
  const atRisk = finish(rehearsal.atRisk(script));
  if (!atRisk) return { nodes: new Map(), reserved: new Set() };
  for (let seed = 1; seed <= MAX_TRIES && rehearsal.work < MAX_WORK; seed++) {
    const places = finish(rehearsal.place(script, seed));
    if (!(places instanceof Map)) continue;
    const reserved = [...places.values(), ...script.hosts.filter(({ role }) => role === "lower")];
    return {
      nodes: new Map([...places].map(([{ podInfo }, { bin }]) => [podInfo.pod.metadata.uid, bin.name])),
      reserved: new Set(reserved.map(({ bin }) => bin.name)),
    };
  }
  return keyOf(atRisk.podInfo.pod);
}
