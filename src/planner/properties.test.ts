import fc from "fast-check";
import { expect, test } from "vitest";
import { keyOf } from "../api/objects.ts";
import { zoneOf } from "../api/well-known-labels.ts";
import { whileLeaving } from "./displaced.ts";
import { amountIn, requestsOf } from "./resources.ts";
import { planScaleDown } from "./scale-down.ts";
import { planScaleUp } from "./scale-up.ts";
import { boundTo, daemonSet, group, nodeFrom, pod, snapshot, template } from "./testing/objects.ts";
import { anyHardware, anyWorkload, ZONES } from "./testing/random.ts";
import { trimNode, trimPod } from "./trim.ts";

const anyGroup = fc.record({
  hardware: anyHardware,
  multiZone: fc.boolean(),
  price: fc.constantFrom(0, 0, 0.04, 0.05),
  choosesZone: fc.boolean(),
  priority: fc.nat(1),
  minSize: fc.nat(1),
  maxSize: fc.constantFrom(3, 50),
  spareNodes: fc.constantFrom(0, 0, 0, 1),
  drainSlots: fc.constantFrom(1, 10),
});

/** No nodes yet, and every pod pending. */
const anyStart = fc
  .tuple(
    fc.array(anyGroup, { minLength: 1, maxLength: 3 }),
    fc.array(fc.tuple(anyWorkload, fc.integer({ min: 1, max: 8 })), { minLength: 2, maxLength: 8 }),
  )
  .map(([groups, workloads]) =>
    snapshot({
      groups: groups.map(
        ({ hardware: { zone, cpus, gpus, labels, taints }, multiZone, price, ...settings }, index) => {
          const has = { cpu: `${cpus}`, memory: `${cpus * 4}Gi`, "nvidia.com/gpu": `${gpus}` };
          const templates = (multiZone ? ZONES : [zone]).map((zone) =>
            template({ zone, labels, taints, has }),
          );
          const templatePrices = new Map(
            price ? templates.map(({ labels }) => [zoneOf(labels), price * cpus]) : [],
          );
          return group(`g${index}`, { ...settings, templates, templatePrices });
        },
      ),
      pods: workloads.flatMap(([{ app, spec }, count], index) =>
        Array.from({ length: count }, (_, replica) => pod(`w${index}-${replica}`, { app, spec })),
      ),
    }),
  );

const zonesAdded = (plan, name) => plan.grow.find((each) => each.group === name)?.zones ?? [];

const requested = (before, plan) => ({
  ...before,
  groups: before.groups.map((each) => {
    const added = zonesAdded(plan, each.name).map((zone, index) => ({
      id: `${each.name}-${each.size + index}`,
      zone: each.choosesZone ? zone : undefined,
    }));
    return { ...each, size: each.size + added.length, upcoming: [...each.upcoming, ...added] };
  }),
});

function arrived(before, plan) {
  const nodes = [...before.nodes];
  const groups = before.groups.map((each) => {
    const added = zonesAdded(plan, each.name).map((zone, index) =>
      nodeFrom(
        `${each.name}-${each.size + index}`,
        each.templates.find(({ labels }) => zoneOf(labels) === zone),
      ),
    );
    nodes.push(...added);
    return { ...each, size: each.size + added.length, nodes: [...each.nodes, ...added.map(keyOf)] };
  });
  return { ...before, nodes, groups };
}

/** Grows and binds as planned, until nothing changes. */
function settled(start) {
  let now = start;
  for (let step = 0; step < 30; step++) {
    const plan = planScaleUp(now);
    const target = (each) => plan.pods.get(keyOf(each))?.node;
    if (plan.grow.length > 0) now = arrived(now, plan);
    else if (now.pods.some(target)) {
      now = { ...now, pods: now.pods.map((each) => (target(each) ? boundTo(each, target(each)) : each)) };
    } else return now;
  }
  throw new Error("The cluster never settles.");
}

/** A cluster that grew for its pods, some of which have since ended. */
const anyLull = fc.tuple(anyStart, fc.integer({ min: 2, max: 4 })).map(([start, step]) => {
  const busy = settled(start);
  return settled({ ...busy, pods: busy.pods.filter((_, index) => index % step === 0) });
});

const numRuns = Number(process.env.PLANNER_RUNS ?? 200);
const holds = (arbitrary, check) => fc.assert(fc.property(arbitrary, check), { seed: 7, numRuns });
const removals = (given) =>
  [...planScaleDown(given, new Map()).nodes]
    .filter(([, { kind }]) => kind === "remove")
    .map(([name]) => name);

test("asks for nothing more once its growth is on its way, and stays within each maximum", () => {
  holds(anyStart, (start) => {
    const given = { ...start, daemonSets: [daemonSet("logs", { cpu: "100m" })] };
    const next = requested(given, planScaleUp(given));
    expect(planScaleUp(next).grow).toEqual([]);
    for (const { size, minSize, maxSize } of next.groups)
      expect(size >= minSize && size <= maxSize).toBe(true);
  });
});

test("settles without overfilling a node", () => {
  holds(anyStart, (start) => {
    const { nodes, pods } = settled(start);
    for (const { metadata, status } of nodes) {
      const own = pods.filter(({ spec }) => spec.nodeName === metadata.name);
      const cpu = own.reduce((total, { spec }) => total + amountIn(requestsOf(spec), "cpu"), 0);
      expect(cpu).toBeLessThanOrEqual(Number(status.allocatable.cpu) * 1000);
    }
  });
});

test("scale-up does not undo a scale-down", () => {
  let drained = 0;
  holds(anyLull, (given) => {
    // A pod that no group could hold may rightly get a node once others have moved out of its way.
    const lull = { ...given, pods: given.pods.filter(({ spec }) => spec.nodeName) };
    const leaving = new Set(removals(lull));
    drained += Number(lull.pods.some(({ spec }) => leaving.has(spec.nodeName)));
    expect(planScaleUp(whileLeaving(lull, leaving)).grow).toEqual([]);
  });
  expect(drained).toBeGreaterThan(20);
});

test("scale-down does not undo a scale-up whose pods are still to be bound", () => {
  holds(anyStart, (start) => {
    const first = planScaleUp(start);
    const placeable = start.pods.filter((each) => first.pods.get(keyOf(each)).kind !== "unplaceable");
    const grown = arrived({ ...start, pods: placeable }, first);
    const { grow, pods } = planScaleUp(grown);
    fc.pre(grow.length === 0 && [...pods.values()].every(({ kind }) => kind === "fits"));
    expect(planScaleUp(whileLeaving(grown, new Set(removals(grown)))).grow).toEqual([]);
  });
});

test("gives the same verdicts for trimmed objects, in any order", () => {
  holds(fc.oneof(anyStart, anyLull), (given) => {
    const other = {
      ...given,
      pods: given.pods.map(trimPod).reverse(),
      nodes: given.nodes.map(trimNode).reverse(),
      groups: given.groups.toReversed(),
    };
    expect(planScaleUp(other)).toEqual(planScaleUp(given));
    expect(planScaleDown(other, new Map())).toEqual(planScaleDown(given, new Map()));
  });
});

test("nodes that begin to wait together are still unneeded at the next plan", () => {
  holds(anyLull, (lull) => {
    const given = { ...lull, groups: lull.groups.map((each) => ({ ...each, scaleDownAfterMs: 60_000 })) };
    const waiting = ({ nodes }) =>
      new Map([...nodes].flatMap(([name, { since }]) => (since ? [[name, since]] : [])));
    const first = waiting(planScaleDown(given, new Map()));
    const second = waiting(planScaleDown({ ...given, now: given.now + 1000 }, first));
    expect([...first].filter(([name, since]) => second.get(name) !== since)).toEqual([]);
  });
});
