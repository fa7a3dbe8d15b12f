// What the autoscaler would do to a cluster under steady load, step after step, with every wait over.

import { isWorkload } from "../api/pods.ts";
import { SECOND } from "../runtime/time.ts";
import { Cluster } from "./cluster.ts";
import { commandsOf, describeConsolidation, planConsolidation } from "./consolidation.ts";
import { type Launch, placesOf, withMachines, withoutNodes } from "./forecast-cluster.ts";
import { groupInfosOf } from "./group-info.ts";
import { describeMinimum } from "./minimums.ts";
import { goesNext } from "./next-to-go.ts";
import { planScaleDown } from "./scale-down.ts";
import { planScaleUp } from "./scale-up.ts";
import { Scheduler } from "./scheduler.ts";
import type { NodeResult, Snapshot } from "./types.ts";

export interface Step {
  /** By name. A node that an earlier step launched is called `GROUP-new-N`. */
  remove: string[];
  launch: Launch[];
  /** By the hour, and below zero for growth. Undefined where a price is unknown. */
  saving: number | undefined;
  moved: number;
  why: string;
}

export interface Forecast {
  steps: Step[];
  /** Why each node that is left cannot go. A node is not listed where there is just nothing cheaper. */
  blocked: { node: string; why: string }[];
  /** The machines that it adds, and those that were on their way, by the name that it gives their nodes. */
  launched: Map<string, Launch>;
  /** The cluster after the last step. */
  snapshot: Snapshot;
  /** False if it stopped at `maxSteps`. */
  settled: boolean;
  /** Whether the scheduler's own choices placed any pod. */
  leftToChance: boolean;
}

/** A drain is taken to be short beside `scaleDownAfter`. */
const STEP_MS = SECOND;
/** A large group drains this share of its nodes in one step, or its forecast would take minutes. */
const AT_ONCE = 0.04;
const MAX_WAITS = 10;

function savingOf(
  { groups }: Snapshot,
  { remove, launch }: Pick<Step, "remove" | "launch">,
): number | undefined {
  const priceOf = (node: string): number =>
    groups.find(({ nodePrices }) => nodePrices?.has(node))?.nodePrices?.get(node) ?? Number.NaN;
  const saving =
    remove.reduce((sum, node) => sum + priceOf(node), 0) -
    launch.reduce(
      (sum, { group, zone }) =>
        sum + (groups.find(({ name }) => name === group)?.templatePrices?.get(zone) ?? Number.NaN),
      0,
    );
  return Number.isNaN(saving) ? undefined : saving;
}

function growth(snapshot: Snapshot): Omit<Step, "saving"> | undefined {
  const grow = planScaleUp(snapshot).grow.filter(({ group }) =>
    snapshot.groups.some(({ name, templates }) => name === group && templates.length > 0),
  );
  const launch = grow.flatMap(({ group, count, zones }) =>
    Array.from({ length: count }, (_, index) => ({ group, zone: zones[index] ?? "" })),
  );
  const why = grow.map((one) => (grow.length > 1 ? `${one.group}: ${one.why}` : one.why)).join("; ");
  return grow[0] && { remove: [], launch, moved: 0, why };
}

/** How long each node has been unneeded, which decides the order of their drains. */
class Waits {
  #since = new Map<string, number>();

  /** The nodes that the controller has the scheduler avoid. */
  avoided({ groups, now }: Snapshot): Set<string> {
    const marked = groups.filter(({ consolidates, whyNoDrains }) => !consolidates && !whyNoDrains);
    return new Set(
      marked.flatMap(({ nodes, scaleDownAfterMs }) =>
        nodes.filter((name) => goesNext((this.#since.get(name) ?? Number.NaN) + scaleDownAfterMs, now)),
      ),
    );
  }

  /** The next scale-down that is due, once time has passed for it. */
  plan(snapshot: Snapshot): [string, NodeResult][] {
    for (let tries = 1; ; tries++) {
      const results = [...planScaleDown(snapshot, this.#since).nodes];
      const left = results.flatMap(([, one]) => (one.kind === "waiting" ? one.until - snapshot.now : []));
      const wait = Math.min(...left.filter((ms) => ms > 0));
      const isDue = results.some(([, { kind }]) => kind === "remove") || !Number.isFinite(wait);
      const passed = isDue ? STEP_MS : wait;
      this.#since = new Map(
        results.flatMap(([name, one]) => (one.kind === "keep" ? [] : [[name, one.since - passed]])),
      );
      if (isDue || tries === MAX_WAITS) return results;
    }
  }
}

/** The nodes that a consolidation would take, but for their group's minimum. */
function keptByMinimums(snapshot: Snapshot): [string, string][] {
  const held = snapshot.groups.filter(
    ({ consolidates, size, minSize }) => consolidates && size > 0 && size <= minSize,
  );
  if (held.length === 0) return [];
  const groups = snapshot.groups.map((group) => (held.includes(group) ? { ...group, minSize: 0 } : group));
  const removed = new Set(
    commandsOf(planConsolidation({ ...snapshot, groups })).flatMap(({ remove }) => remove),
  );
  return held.flatMap((group) =>
    group.nodes
      .filter((node) => removed.has(node))
      .map((node): [string, string] => [node, `the group needs it for its ${describeMinimum(group)}`]),
  );
}

/** Steps that are taken side by side. With none, the cluster has settled. */
interface Round {
  steps: Omit<Step, "saving">[];
  consolidates?: boolean;
  blocked?: Forecast["blocked"];
}

/** As in the controller: growth, then empty nodes, then consolidation, then underused nodes. */
function nextRound(snapshot: Snapshot, waits: Waits): Round {
  const grown = growth(snapshot);
  if (grown) return { steps: [grown] };
  const down = waits.plan(snapshot);
  const empty = down.flatMap(([name, one]) => (one.kind === "remove" && one.empty ? name : []));
  if (empty.length > 0)
    return { steps: [{ remove: empty, launch: [], moved: 0, why: "no workload runs there" }] };
  const plan = planConsolidation(snapshot);
  const steps = commandsOf(plan).map((command) => {
    const { remove, launch, moved } = command;
    return { remove, launch, moved, why: describeConsolidation(command) };
  });
  if (steps.length > 0) return { steps, consolidates: true };
  const remove = down.flatMap(([name, { kind }]) => (kind === "remove" ? name : []));
  const moved = snapshot.pods.filter(
    (pod) => isWorkload(pod) && remove.includes(pod.spec?.nodeName ?? ""),
  ).length;
  if (remove.length > 0)
    return { steps: [{ remove, launch: [], moved, why: "the pods there fit on other nodes" }] };
  const consolidating = new Set(snapshot.groups.flatMap((group) => (group.consolidates ? group.nodes : [])));
  const kept = down.flatMap(([node, { why }]) => (consolidating.has(node) ? [] : { node, why }));
  const refused = new Map([...plan.blocked, ...keptByMinimums(snapshot)]);
  return { steps: [], blocked: [...kept, ...[...refused].map(([node, why]) => ({ node, why }))] };
}

/** The scheduler breaks ties at random, so `seed` picks one of the likely outcomes. */
export function forecast(start: Snapshot, { maxSteps = 500, seed = 1000 } = {}): Forecast {
  const scheduler = new Scheduler(seed);
  const waits = new Waits();
  const steps: Step[] = [];
  const taken = new Set(start.nodes.map(({ metadata }) => metadata.name));
  const launched: Forecast["launched"] = new Map();
  const nameFor = ({ group, zone }: Launch): string => {
    let serial = 1;
    while (taken.has(`${group}-new-${serial}`)) serial++;
    taken.add(`${group}-new-${serial}`);
    launched.set(`${group}-new-${serial}`, { group, zone });
    return `${group}-new-${serial}`;
  };
  const arriving = groupInfosOf(new Cluster(start)).flatMap(({ machines }) => machines);
  const groups = start.groups.map((group) => ({
    ...group,
    size: group.size - group.upcoming.length,
    upcoming: [],
    drainSlots: group.whyNoDrains ? 0 : Math.max(1, group.drainSlots, Math.floor(group.size * AT_ONCE)),
  }));
  const starting = new Set(start.groups.flatMap(({ upcoming }) => upcoming.map(({ nodeName }) => nodeName)));
  const nodes = start.nodes.filter(({ metadata }) => !starting.has(metadata.name));
  // The caller knows no planned node, so it is asked about each pod as that is now.
  const originals = new Map(start.pods.map((pod) => [pod.metadata, pod]));
  const sparesBudget: Snapshot["sparesBudget"] = (pod, budget) =>
    start.sparesBudget?.(originals.get(pod.metadata) ?? pod, budget) ?? false;
  let snapshot = withoutNodes(
    withMachines({ ...start, groups, nodes, sparesBudget }, arriving, nameFor),
    [],
    scheduler,
  );

  let leftToChance = arriving.length > 0;

  while (steps.length < maxSteps) {
    const { steps: round, consolidates, blocked } = nextRound(snapshot, waits);
    if (blocked) return { steps, blocked, launched, snapshot, settled: true, leftToChance };
    const remove = round.flatMap((step) => step.remove);
    const launch = round.flatMap((step) => step.launch);
    const undoes = remove.length === 0 && (steps.at(-1)?.moved ?? 0) > 0;
    const before = snapshot.nodes.length;
    steps.push(...round.map((step) => ({ ...step, saving: savingOf(snapshot, step) })));
    const steers = consolidates && round.length === 1;
    leftToChance ||= !steers && round.some((step) => step.moved + step.launch.length > 0);
    const grown = withMachines(snapshot, launch, nameFor);
    const steering = steers ? { places: placesOf(grown, remove) } : { avoided: waits.avoided(snapshot) };
    snapshot = withoutNodes(grown, remove, scheduler, steering);
    // The controller backs off from a removal that made the cluster grow.
    const spared = (undoes ? snapshot.nodes.slice(before) : []).map(
      ({ metadata }) => [metadata.name, "a scale-down left its pods without room"] as const,
    );
    if (spared.length > 0)
      snapshot = { ...snapshot, exempt: new Map([...(snapshot.exempt ?? []), ...spared]) };
  }
  return { steps, blocked: [], launched, snapshot, settled: false, leftToChance };
}
