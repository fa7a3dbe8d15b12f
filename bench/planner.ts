import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { planConsolidation } from "../src/planner/consolidation.ts";
import { planScaleDown } from "../src/planner/scale-down.ts";
import { planScaleUp } from "../src/planner/scale-up.ts";
import type { Snapshot } from "../src/planner/types.ts";
import { type Figure, median } from "./figure.ts";
import { generatedCluster, withPrices } from "./planner-cluster.ts";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

const RUNS = 3;
const METHOD =
  `CPU time, median of ${RUNS}; generated cluster of 12 groups in 3 zones, a workload for each 250 pods, ` +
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

function search(snapshot: Snapshot): void {
  if (!planConsolidation(snapshot).command) throw new Error("The search found no saving.");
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
  const burstOf = (nodes: number) =>
    time(() => generatedCluster({ nodes, running: 30 * nodes, pending: 30 * nodes }), up);
  const [burst, tenthOfBurst] = [burstOf(1000), burstOf(100)];
  const full = time(() => generatedCluster(large), upAndDown);
  const tenth = time(() => generatedCluster({ nodes: 500, running: 14_700, pending: 300 }), upAndDown);
  const priced = (make: (nodes: number) => Snapshot, nodes: number, plan: typeof up): Times[] =>
    [nodes, nodes / 10].map((count) => time(() => withPrices(make(count)), plan));
  const pricedBurst = priced(
    (nodes) => generatedCluster({ nodes, running: 30 * nodes, pending: 30 * nodes }),
    1000,
    up,
  );
  const searches = priced(
    (nodes) => generatedCluster({ nodes, running: 30 * nodes, pending: 0, groups: 50 }),
    5000,
    search,
  );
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
    plan("Plan 30,000 pending pods over 1,000 nodes", 1000, "cold", [burst, tenthOfBurst]),
    plan("The same with prices", 1500, "cold", pricedBurst),
    plan(`Search for savings, ${size} in 50 groups`, 5000, "cold", searches),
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
