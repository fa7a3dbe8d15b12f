// What `nodetide plan` answers. Its JSON is documented, so fields are only ever added. Money is US dollars an hour.

import type { NodeGroup } from "../api/node-group.ts";
import { parsePlacement, placementKey, placementOf } from "../api/placement.ts";
import { isWorkload } from "../api/pods.ts";
import { roundPrice } from "../api/prices.ts";
import { INSTANCE_TYPE } from "../api/well-known-labels.ts";
import type { ClusterView } from "../cluster/snapshot.ts";
import { isUnschedulable } from "../planner/demand.ts";
import type { Forecast, Step } from "../planner/forecast.ts";
import { forecastOutcomes } from "../planner/forecast-outcomes.ts";
import { compareText } from "../planner/order.ts";
import type { PlanGroup, Snapshot } from "../planner/types.ts";
import { groupBy } from "../runtime/collections.ts";
import { count, someOf } from "../runtime/words.ts";
import type { MachineKind } from "./model.ts";
import { blockersOf, costsIn, type PlanBlocker } from "./plan-blockers.ts";

export interface LeftOut {
  group: string;
  why: string;
  /** It could not be read. */
  failed: boolean;
}

export interface Change<T> {
  now: T;
  planned: T;
}

export interface PlanStep {
  remove: (MachineKind & { node: string })[];
  launch: (MachineKind & { zone: string })[];
  /** Below zero for growth. */
  hourlySaving?: number;
  podsMoved: number;
  why: string;
}

export interface PlanReport {
  /** Each is absent where a price is unknown. */
  hourlyCost: Partial<Change<number>>;
  /** Present where the scheduler's choices could move the planned cost by more than 5%. */
  plannedRange?: { least: number; most: number };
  /** Whether `--prices` applies. */
  ownPrices: boolean;
  unrequestedPercent: Partial<Change<number>>;
  nodes: Change<number>;
  pendingPods: Change<number>;
  groups: { name: string; nodes: Change<number>; hourlyCost: Partial<Change<number>> }[];
  steps: PlanStep[];
  /** Why the nodes that are left stay, dearest first. */
  blocked: PlanBlocker[];
  /** Present where `consolidation: Replace` in every group would save more. */
  withReplace?: { hourlyCost: number; podsMoved: number };
  leftOut: LeftOut[];
  notes: string[];
}

interface Facts {
  groups: readonly NodeGroup[];
  leftOut: LeftOut[];
  priceWarnings: string[];
  /** The keys of `--prices` that match no type in use. */
  unmatchedPrices?: string[];
}

export function instanceTypesIn({ nodes, groups }: Snapshot): string[] {
  const described = [
    ...nodes.map(({ metadata }) => metadata),
    ...groups.flatMap(({ templates }) => templates),
  ];
  return [...new Set(described.flatMap(({ labels }) => labels?.[INSTANCE_TYPE] ?? []))];
}

const sum = (values: (number | undefined)[]): number =>
  values.reduce<number>((total, value) => total + (value ?? Number.NaN), 0);

const known = (dollars: number): number | undefined =>
  Number.isNaN(dollars) ? undefined : roundPrice(dollars);

/** The reconciler, and not the planner, keeps a group at its fixed size and below its maximum. */
function withinBounds(start: Snapshot, specs: Facts["groups"]): { snapshot: Snapshot; steps: Step[] } {
  const pods = groupBy(start.pods.filter(isWorkload), (pod) => pod.spec?.nodeName);
  const load = (node: string): number => pods.get(node)?.length ?? 0;
  const steps: Step[] = [];
  const groups = start.groups.map((group): PlanGroup => {
    const { name, size, maxSize, nodes, nodePrices } = group;
    const { spec } = specs.find(({ metadata }) => metadata.name === name) ?? {};
    if (spec?.paused) return group;
    if (size <= maxSize) return spec?.replicas === undefined ? group : { ...group, cannotGrow: undefined };
    const remove = nodes
      .filter((node) => !start.exempt?.has(node))
      .sort((a, b) => load(a) - load(b))
      .slice(0, size - maxSize);
    const saving = known(sum(remove.map((node) => nodePrices?.get(node))));
    const why = `the group may have ${count(maxSize, "machine")}`;
    if (remove.length > 0) steps.push({ remove, launch: [], saving, moved: sum(remove.map(load)), why });
    return { ...group, size: size - remove.length, nodes: nodes.filter((node) => !remove.includes(node)) };
  });
  const leaving = new Set([...start.leaving, ...steps.flatMap(({ remove }) => remove)]);
  return { snapshot: { ...start, groups, leaving }, steps };
}

/** Removals in a row, for one reason, read better as one. */
function folded(steps: Step[]): Step[] {
  const all: Step[] = [];
  for (const step of steps) {
    const last = all.at(-1);
    if (last?.why === step.why && last.launch.length + step.launch.length === 0) {
      const saving = sum([last.saving, step.saving]);
      all[all.length - 1] = {
        ...last,
        remove: [...last.remove, ...step.remove],
        moved: last.moved + step.moved,
        saving,
      };
    } else all.push(step);
  }
  return all;
}

function describeSteps(steps: Step[], start: Snapshot, { launched }: Forecast): PlanStep[] {
  const typeOf = ({ group, zone }: Step["launch"][number]): string | undefined =>
    start.groups.find(({ name }) => name === group)?.templates.find((one) => placementOf(one) === zone)
      ?.labels[INSTANCE_TYPE];
  const types = new Map(start.nodes.map(({ metadata }) => [metadata.name, metadata.labels?.[INSTANCE_TYPE]]));
  const machines = new Map<string, MachineKind>([
    ...start.groups.flatMap(({ name: group, nodes }) =>
      nodes.map((node) => [node, { group, instanceType: types.get(node) }] as const),
    ),
    ...[...launched].map(([node, one]) => [node, { group: one.group, instanceType: typeOf(one) }] as const),
  ]);
  return steps.map(({ remove, launch, saving, moved, why }) => ({
    remove: remove.map((node) => ({ node, group: "", ...machines.get(node) })),
    launch: launch.map((one) => ({ ...one, zone: parsePlacement(one.zone).zone, instanceType: typeOf(one) })),
    hourlySaving: known(saving ?? Number.NaN),
    podsMoved: moved,
    why,
  }));
}

/** Of the machines in service. A running warm pool costs the same before and after. */
function serviceCost({ groups }: Snapshot, name: string): number {
  const {
    nodes = [],
    upcoming = [],
    nodePrices,
    templatePrices,
  } = groups.find((one) => one.name === name) ?? {};
  return sum([
    ...nodes.map((node) => nodePrices?.get(node)),
    ...upcoming.map(
      ({ zone = "", instanceType }) =>
        templatePrices?.get(placementKey({ zone, instanceType })) ?? templatePrices?.get(zone),
    ),
  ]);
}

function groupsOf(groups: Facts["groups"], start: Snapshot, end: Snapshot): PlanReport["groups"] {
  const sizeIn = (snapshot: Snapshot, name: string): number =>
    snapshot.groups.find((one) => one.name === name)?.size ?? 0;
  return groups
    .map(({ metadata: { name }, status }) => {
      const now = status?.replicas === 0 ? Number(status.hourlyCost ?? 0) : Number(status?.hourlyCost);
      const planned = now - serviceCost(start, name) + serviceCost(end, name);
      const nodes = { now: sizeIn(start, name), planned: sizeIn(end, name) };
      return { name, nodes, hourlyCost: { now: known(now), planned: known(Math.max(0, planned)) } };
    })
    .sort((a, b) => compareText(a.name, b.name));
}

const totalOf = (groups: PlanReport["groups"], when: keyof Change<number>): number | undefined =>
  known(sum(groups.map(({ hourlyCost }) => hourlyCost[when])));

function rangeOf(planned: number | undefined, differences: number[]): PlanReport["plannedRange"] {
  if (!planned || differences.every((one) => Math.abs(one) <= planned * 0.05)) return undefined;
  return {
    least: roundPrice(planned + Math.min(...differences)),
    most: roundPrice(planned + Math.max(...differences)),
  };
}

const unrequestedIn = (snapshot: Snapshot): number | undefined =>
  costsIn(snapshot)(snapshot.groups.flatMap(({ nodes }) => nodes)).unrequestedPercent;

function notesOf(facts: Facts, start: Snapshot, { settled, steps }: Forecast): string[] {
  const { groups, priceWarnings, unmatchedPrices = [] } = facts;
  const outside =
    start.nodes.length -
    sum(
      start.groups.map(({ nodes, upcoming }) => nodes.length + upcoming.filter((one) => one.nodeName).length),
    );
  const renewals = groups.flatMap(({ metadata, spec, status: { outdated } = {} }) =>
    spec.renewal?.outdated && outdated
      ? `${metadata.name} would also replace ${count(outdated, "outdated node")}, unless a step removes them.`
      : [],
  );
  return [
    ...renewals,
    ...(outside > 0
      ? [`Not counted: ${count(outside, "node")} outside these groups, or out of service.`]
      : []),
    ...(settled ? [] : [`The forecast stops after ${count(steps.length, "step")}, and more would follow.`]),
    ...(unmatchedPrices.length > 0
      ? [`--prices names ${someOf(unmatchedPrices)}, which no node is or would be. Check the spelling.`]
      : []),
    ...priceWarnings.map((cause) => `Some prices could not be read. ${cause}`),
  ];
}

export function reportPlan({ snapshot: start }: Pick<ClusterView, "snapshot">, facts: Facts): PlanReport {
  const bounded = withinBounds(start, facts.groups);
  const { likeliest: result, differences } = forecastOutcomes(bounded.snapshot);
  const groups = groupsOf(facts.groups, start, result.snapshot);
  const planned = totalOf(groups, "planned");

  const withReplace = (): PlanReport["withReplace"] => {
    const autoscaled = facts.groups.filter(({ spec }) => spec.autoscaling?.engine === "Builtin");
    const names = new Set(autoscaled.map(({ metadata }) => metadata.name));
    if (!planned || start.groups.every(({ name, consolidates }) => consolidates || !names.has(name)))
      return undefined;
    const all = bounded.snapshot.groups.map((group) => ({ ...group, consolidates: names.has(group.name) }));
    const { snapshot, steps } = forecastOutcomes({ ...bounded.snapshot, groups: all }).likeliest;
    const hourlyCost = totalOf(groupsOf(facts.groups, start, snapshot), "planned") ?? planned;
    const podsMoved = sum([...bounded.steps, ...steps].map(({ moved }) => moved));
    return hourlyCost < planned ? { hourlyCost, podsMoved } : undefined;
  };
  const pendingIn = ({ pods }: Snapshot): number => pods.filter(isUnschedulable).length;
  return {
    hourlyCost: { now: totalOf(groups, "now"), planned },
    plannedRange: rangeOf(planned, differences),
    ownPrices: facts.groups.some(({ status }) => status?.prices?.overrides !== undefined),
    unrequestedPercent: { now: unrequestedIn(start), planned: unrequestedIn(result.snapshot) },
    nodes: {
      now: sum(groups.map(({ nodes }) => nodes.now)),
      planned: sum(groups.map(({ nodes }) => nodes.planned)),
    },
    pendingPods: { now: pendingIn(start), planned: pendingIn(result.snapshot) },
    groups,
    steps: describeSteps(folded([...bounded.steps, ...result.steps]), start, result),
    blocked: blockersOf(result),
    withReplace: withReplace(),
    leftOut: facts.leftOut.toSorted((a, b) => compareText(a.group, b.group)),
    notes: notesOf(facts, start, result),
  };
}
