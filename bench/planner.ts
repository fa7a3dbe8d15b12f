import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { commandsOf, searchConsolidation } from "../src/planner/consolidation.ts";
import { planScaleDown } from "../src/planner/scale-down.ts";
import { planScaleUp } from "../src/planner/scale-up.ts";
import type { Snapshot } from "../src/planner/types.ts";
import { type Figure, median } from "./figure.ts";
import { generatedCluster, type Workloads, withPrices } from "./planner-cluster.ts";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

const RUNS = 3;
const METHOD =
  `CPU time, median of ${RUNS}; generated cluster of 12 groups in 3 zones, a workload for each 250 running pods, ` +
  "a tenth each with anti-affinity, zone spread, a node selector and StatefulSet labels";
const COLD = `${METHOD}; every object new to the planner`;

function cpuMs(work: () => void): number {
  collectGarbage();
  const before = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

type Times = Record<"cold" | "again", number>;

/** Times `plan` on fresh objects, and again on the same ones. */
function time(make: () => Snapshot, plan: (snapshot: Snapshot) => void): Times {
  const runs = Array.from({ length: RUNS }, () => {
    const snapshot = make();
    return { cold: cpuMs(() => plan(snapshot)), again: cpuMs(() => plan(snapshot)) };
  });
  return { cold: median(runs.map(({ cold }) => cold)), again: median(runs.map(({ again }) => again)) };
}

function up(snapshot: Snapshot): void {
  const stuck = [...planScaleUp(snapshot).pods.values()].filter(({ kind }) => kind === "unplaceable");
  if (stuck.length > 0) throw new Error(`${stuck.length} pods were not placed: ${JSON.stringify(stuck[0])}`);
}

function upAndDown(snapshot: Snapshot): void {
  up(snapshot);
  const verdicts = [...planScaleDown(snapshot, new Map()).nodes.values()];
  if (!verdicts.some(({ kind }) => kind === "remove")) throw new Error("The plan removed no node.");
}

function search(nodes: number) {
  const steps = searchConsolidation(
    withPrices(generatedCluster({ nodes, running: 30 * nodes, pending: 0, groups: 50 })),
  );
  let [longest, removed] = [0, 0];
  const total = cpuMs(() => {
    for (let done = false; !done; ) {
      const started = performance.now();
      const next = steps.next();
      longest = Math.max(longest, performance.now() - started);
      done = next.done === true;
      if (next.done) removed = commandsOf(next.value).flatMap(({ remove }) => remove).length;
    }
  });
  if (removed === 0) throw new Error("The search found no saving.");
  return { total, longest, removed };
}

function searchFigures(): Figure[] {
  const [full = [], tenth = []] = [5000, 500].map((nodes) =>
    Array.from({ length: RUNS }, () => search(nodes)),
  );
  const figure = (
    name: string,
    field: keyof ReturnType<typeof search>,
    more: Pick<Figure, "unit" | "method" | "target">,
  ): Figure => ({
    ...more,
    name,
    value: median(full.map((run) => run[field])),
    beside: { "a tenth of the size": median(tenth.map((run) => run[field])) },
  });
  const method = `the same searches, median of ${RUNS}`;
  return [
    figure("Search for savings, 5,000 nodes and 150,000 pods in 50 groups", "total", {
      unit: "ms",
      target: 5000,
      method: COLD,
    }),
    figure("Its longest step", "longest", { unit: "ms", target: 100, method: `${method}; elapsed time` }),
    figure("Nodes that its commands remove", "removed", { unit: "", method }),
  ];
}

/** Each needs 500 to 800 new machines. */
const BURSTS: Record<string, Workloads> = {
  "120 workloads": { replicas: 250, scale: 3 },
  "3,000 request sizes": { replicas: 10, scale: 3 },
  "3,000 workloads with anti-affinity": { replicas: 10, scale: 3, apart: true },
  "every request different": { replicas: 1, scale: 3 },
};

function burstFigures([name, burst]: [string, Workloads]): Figure[] {
  const burstOf = (nodes: number) =>
    generatedCluster({ nodes, running: 30 * nodes, pending: 30 * nodes, burst });
  const variants = { "no prices": burstOf, prices: (nodes: number) => withPrices(burstOf(nodes)) };
  return Object.entries(variants).map(([prices, make]) => {
    const [full, tenth] = [1000, 100].map((nodes) => time(() => make(nodes), up)) as [Times, Times];
    return {
      name: `Plan 30,000 pending pods over 1,000 nodes: ${name}, ${prices}`,
      value: full.cold,
      unit: "ms",
      target: 1000,
      method: COLD,
      beside: { "a tenth of the size": tenth.cold, "the next plan of the same pods": full.again },
    };
  });
}

function heapMiB(make: () => Snapshot): number {
  collectGarbage();
  const before = process.memoryUsage().heapUsed;
  const { pods } = make();
  collectGarbage();
  return (((process.memoryUsage().heapUsed - before) / pods.length) * 150_000) / 2 ** 20;
}

export async function measure(): Promise<Figure[]> {
  const large = { nodes: 5000, running: 147_000, pending: 3000 };
  const memory = heapMiB(() => generatedCluster(large));
  const bursts = Object.entries(BURSTS).flatMap(burstFigures);
  const full = time(() => generatedCluster(large), upAndDown);
  const tenth = time(() => generatedCluster({ nodes: 500, running: 14_700, pending: 300 }), upAndDown);
  const size = "5,000 nodes and 150,000 pods";
  const plan = (name: string, target: number, field: keyof Times, [value, smaller]: Times[]): Figure => ({
    name,
    value: value[field],
    unit: "ms",
    target,
    method: field === "cold" ? COLD : METHOD,
    beside: { "a tenth of the size": smaller[field] },
  });
  return [
    ...bursts,
    ...searchFigures(),
    plan(`First plan up and down, ${size}`, 3000, "cold", [full, tenth]),
    plan(`Later plan up and down, ${size}`, 3000, "again", [full, tenth]),
    {
      name: "First plan against one at a tenth of the size",
      value: full.cold / tenth.cold,
      unit: "times",
      target: 12,
      method: COLD,
    },
    {
      name: "150,000 trimmed pods",
      value: memory,
      unit: "MiB",
      target: 125,
      method: "heap growth after collection; each generated pod parsed from JSON and trimmed",
    },
  ];
}
