// What keeps a forecast from saving more.

import { keyOf } from "../api/objects.ts";
import { roundPrice } from "../api/prices.ts";
import { FILLED } from "../planner/candidates.ts";
import type { Forecast } from "../planner/forecast.ts";
import type { Snapshot } from "../planner/types.ts";
import { groupBy } from "../runtime/collections.ts";
import { unrequestedPercentOf } from "./cost.ts";
import { loadOf } from "./machines.ts";
import { workloadNameOf } from "./pending.ts";

export interface NodesCost {
  hourlyCost?: number;
  unrequestedPercent?: number;
}

export interface PlanBlocker extends NodesCost {
  why: string;
  nodes: string[];
}

/** A node that is well used blocks nothing. */
const IN_USE = /^pods request \d+% or more/;
const GROUP = /^the group (?=needs|has|is )/;
const POD = /^pod (\S+)/;

/** Gives what some of the snapshot's nodes cost. That is unknown if one price is. */
export function costsIn({ groups, nodes, pods }: Snapshot): (names: readonly string[]) => NodesCost {
  const prices = new Map(groups.flatMap(({ nodePrices }) => [...(nodePrices ?? [])]));
  const byName = new Map(nodes.map((node) => [node.metadata.name, node]));
  const podsOn = groupBy(pods, ({ spec }) => spec?.nodeName);
  return (names) => {
    const machines = names.map((name) => {
      const node = byName.get(name);
      return { hourlyCost: prices.get(name), ...(node && loadOf(node, podsOn.get(name) ?? [])) };
    });
    const total = machines.reduce((sum, { hourlyCost = Number.NaN }) => sum + hourlyCost, 0);
    if (Number.isNaN(total)) return {};
    return { hourlyCost: roundPrice(total), unrequestedPercent: unrequestedPercentOf(total, machines) };
  };
}

/** Dearest first. Nodes that pods of one workload keep, for one reason, are listed together. */
export function blockersOf({ blocked, snapshot }: Forecast): PlanBlocker[] {
  const costOf = costsIn(snapshot);
  const pods = new Map(snapshot.pods.map((pod) => [keyOf(pod), pod]));
  const general = (why: string): string =>
    why.replace(POD, (text, key) => {
      const pod = pods.get(key);
      return pod && workloadNameOf(pod) !== key ? `a pod of ${workloadNameOf(pod)}` : text;
    });
  const owners = new Map(snapshot.groups.flatMap(({ name, nodes }) => nodes.map((node) => [node, name])));
  const real = blocked.filter(({ why }) => !IN_USE.test(why) && why !== FILLED);
  return [
    ...groupBy(real, ({ node, why }) => general(why).replace(GROUP, (text) => `${text}${owners.get(node)} `)),
  ]
    .map(([why, same]) => {
      const nodes = same.map(({ node }) => node).sort();
      return { why, nodes, ...costOf(nodes) };
    })
    .sort((a, b) => (b.hourlyCost ?? 0) - (a.hourlyCost ?? 0) || b.nodes.length - a.nodes.length);
}
