// The one part of the report that touches the cluster.

import type { KubeEvent, Lease } from "../api/objects.ts";
import type { ClusterCache, Workloads } from "../cluster/cluster-cache.ts";
import { viewCluster } from "../cluster/snapshot.ts";
import { storedInventory } from "../inventory/inventory.ts";
import type { KubeClient } from "../kube/client.ts";
import { Informer, type InformerState } from "../kube/informer.ts";
import { EVENTS, type Resource } from "../kube/resources.ts";
import { planConsolidation } from "../planner/consolidation.ts";
import { isUnschedulable } from "../planner/demand.ts";
import { compareText } from "../planner/order.ts";
import { planScaleDown } from "../planner/scale-down.ts";
import { planScaleUp } from "../planner/scale-up.ts";
import type { Log } from "../runtime/log.ts";
import { ungroupedMachine, withPossibleMachines } from "./machines.ts";
import type { Warning } from "./model.ts";
import type { ClusterState } from "./state.ts";
import { controllerWarnings, watchWarnings } from "./warnings.ts";

export interface Sources {
  cache: ClusterCache;
  /** Each of these is optional, so that a reader starts only the watches that it needs. */
  workloads?: Workloads;
  events?: Informer<KubeEvent>[];
  leases?: Informer<Lease>;
  dryRun?: boolean;
}

/** nodetide's own Events about groups and Nodes. Those of a cluster-scoped object live in `default`. */
export function watchEvents(kube: KubeClient, log: Log, signal: AbortSignal): Informer<KubeEvent>[] {
  return ["nodetide-controller", "nodetide-agent"].map((source) => {
    const fieldSelector = `source=${source},involvedObject.kind!=Pod`;
    const ifForbidden = `With permission to list and watch events in default, the timeline has those of ${source}`;
    const informer = new Informer(kube, EVENTS, { log, namespace: "default", fieldSelector, ifForbidden });
    void informer.run(signal);
    return informer;
  });
}

const stateOf = ({ kind, state }: { kind: Resource; state: InformerState }): [string, InformerState] => [
  kind.plural,
  state,
];

/** The state of each watch that a plan depends on, by the kind's plural name. */
const plannerStates = ({ cache, workloads }: Sources): [string, InformerState][] =>
  [cache.nodes, cache.groups, ...Object.values(workloads ?? {})].map(stateOf);

export const watchStates = (sources: Sources): [string, InformerState][] => [
  ...plannerStates(sources),
  ...(sources.events ?? []).map(stateOf),
];

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

function plansOf(sources: Sources, now: number): ClusterState["plans"] {
  // With no CRD there are no groups. Any other list that is missing is not an empty one.
  const known = plannerStates(sources).every(
    ([kind, state]) => state === "current" || (kind === "nodegroups" && state === "absent"),
  );
  if (!sources.workloads || !known) return undefined;
  const groups = sources.cache.groups.list();
  const snapshot = once(() => viewCluster(sources.cache, groups, now).snapshot);
  const unneeded = new Map(groups.flatMap(({ status }) => Object.entries(status?.unneeded ?? {})));
  return {
    up: once(() => planScaleUp(snapshot())),
    down: once(() => planScaleDown(snapshot(), unneeded)),
    consolidation: once(() => planConsolidation(snapshot())),
  };
}

function podsOf({ cache, workloads }: Sources): ClusterState["pods"] {
  const all = workloads?.pods.list() ?? [];
  // An old list is better than none; a list that never came is not an empty one.
  const known = workloads?.pods.state === "current" || (workloads?.pods.state === "stale" && all.length > 0);
  return known ? { unschedulable: all.filter(isUnschedulable), on: (node) => cache.podsOn(node) } : undefined;
}

function leaseWarnings({ cache, leases }: Sources, now: number): Warning[] {
  if (!leases || cache.groups.state === "absent" || cache.groups.state === "forbidden") return [];
  // With no NodeGroup there is nothing to be out of date, but a dry run may have discovered some.
  const hasGroups = cache.groups.list().length > 0;
  return controllerWarnings(leases.list(), now).filter(({ state }) => hasGroups || state === "unknown");
}

export function readState(sources: Sources, now: number): ClusterState {
  const { cache, workloads, events = [], dryRun } = sources;
  const groups = cache.groups
    .list()
    .sort((a, b) => compareText(a.metadata.name, b.metadata.name))
    .map((group) => ({ group, machines: storedInventory(group, cache, now) }));
  const grouped = new Set(groups.flatMap(({ machines }) => machines.map(({ node }) => node)));
  const ungrouped = cache.nodes
    .list()
    .flatMap((node) => (grouped.has(node) ? [] : ungroupedMachine(node, now)));
  const warnings = [...leaseWarnings(sources, now), ...watchWarnings(watchStates(sources))];
  return {
    now,
    dryRun,
    acting: !dryRun && !warnings.some(({ state }) => state === "stopped"),
    groups,
    ungrouped: withPossibleMachines(ungrouped, groups),
    pods: podsOf(sources),
    budgets: workloads?.budgets.list() ?? [],
    plans: plansOf(sources, now),
    events: events.flatMap((informer) => informer.list()),
    warnings,
  };
}
