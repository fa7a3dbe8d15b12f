// The workload that cost is measured on, and the least that it could cost.

import { forecast } from "../forecast.ts";
import { hourlyCostOf } from "../forecast-outcomes.ts";
import type { PlanGroup, Snapshot } from "../types.ts";
import { daemonSet, group, pod, snapshot, template } from "./objects.ts";

export interface MachineType {
  name: string;
  price: number;
  /** What is left for workloads, in millicores and MiB. */
  cpu: number;
  memory: number;
}

export interface Workload {
  name: string;
  cpu: number;
  memory: number;
  /** In each phase: all at peak, all at a quarter, the memory-heavy ones at peak. */
  replicas: number[];
}

export const PHASES = [0, 1, 2];
export const DAEMON = { cpu: 150, memory: 256 };

const FAMILIES = [
  { family: "c5", gib: 2, rate: 0.0425 },
  { family: "m5", gib: 4, rate: 0.048 },
  { family: "r5", gib: 8, rate: 0.063 },
];
const SIZES = { large: 2, xlarge: 4, "2xlarge": 8, "4xlarge": 16 };

/** With about what EKS reserves. */
export const TYPES = FAMILIES.flatMap(({ family, gib, rate }) =>
  Object.entries(SIZES).map(([size, cores]) => ({
    name: `${family}.${size}`,
    price: rate * cores,
    hardware: { cpus: cores, memoryMiB: cores * gib * 1024 },
    cpu: cores * 1000 - 70 - cores * 2.5 - DAEMON.cpu,
    memory: Math.floor(cores * gib * 1024 * 0.95) - 700 - DAEMON.memory,
  })),
);

export interface Variant {
  deployments: number;
  /** What each Deployment draws from: millicores, GiB for each CPU, and up to this many replicas. */
  cpus: number[];
  gibs: number[];
  replicas: number;
  zones: string[];
  /** Between the changes to two Deployments. */
  gapMs: number;
  /** `maxConcurrentDrains`. */
  drains: number;
}

const standard: Variant = {
  deployments: 24,
  cpus: [100, 250, 500, 750, 1000, 1500, 2000, 2500],
  gibs: [1, 2, 4, 8],
  replicas: 12,
  zones: ["a", "b", "c"],
  gapMs: 0,
  drains: 1,
};

export const VARIANTS = {
  standard,
  gradual: { ...standard, zones: ["a"], gapMs: 1500, drains: 3 },
  small: { ...standard, deployments: 40, cpus: [100, 200, 300, 500, 750], gibs: [1, 2, 3, 6], replicas: 10 },
  large: {
    ...standard,
    deployments: 16,
    cpus: [500, 1000, 2000, 3000, 4000],
    gibs: [2, 4, 6, 8],
    replicas: 8,
  },
};

export function workloadsOf(seed: number, variant: Variant = standard): Workload[] {
  let state = Math.imul(seed, 2654435761);
  const pick = (choices: number[]): number => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return choices[Math.floor((state / 2 ** 32) * choices.length)] ?? 0;
  };
  return Array.from({ length: variant.deployments }, (_, index) => {
    const cpu = pick(variant.cpus);
    const gib = pick(variant.gibs);
    const peak = pick(Array.from({ length: variant.replicas }, (_, at) => at + 1));
    const low = Math.ceil(peak / 4);
    return {
      name: `app-${index}`,
      cpu,
      memory: Math.round(cpu * gib * 1.024),
      replicas: [peak, low, gib >= 4 ? peak : low],
    };
  });
}

/** The price of the cheapest machines whose room adds up to the phase's requests. */
export function boundOf(workloads: Workload[], phase: number, types: MachineType[] = TYPES): number {
  const total = (key: "cpu" | "memory"): number =>
    workloads.reduce((sum, one) => sum + one[key] * (one.replicas[phase] ?? 0), 0);
  const sorted = types.toSorted((a, b) => b.cpu - a.cpu);
  const rate = (key: "cpu" | "memory"): number => Math.min(...types.map((type) => type.price / type[key]));
  const [cpuRate, memoryRate] = [rate("cpu"), rate("memory")];
  const largest = sorted[0]?.cpu ?? 0;
  const seen = new Map<string, number>();
  let best = Number.POSITIVE_INFINITY;
  function search(from: number, cpu: number, memory: number, price: number): void {
    if (price + Math.max(0, cpu * cpuRate, memory * memoryRate) >= best) return;
    const key = `${from} ${cpu} ${memory}`;
    if (Math.max(cpu, memory) <= 0) best = price;
    if ((seen.get(key) ?? best) <= price) return;
    seen.set(key, price);
    for (const [index, type] of [...sorted.entries()].slice(from)) {
      // Two of one smaller type hold less than the next size, at the same price.
      const isLargest = type.cpu >= largest * 0.9;
      search(index + Number(!isLargest), cpu - type.cpu, memory - type.memory, price + type.price);
    }
  }
  search(0, total("cpu"), total("memory"), 0);
  return best;
}

/** How many pods have been asked for by the end of a phase. */
export const askedFor = (workloads: Workload[], phase = 2): number =>
  workloads.reduce(
    (sum, { replicas: [peak = 0, low = 0, last = 0] }) => sum + peak + (phase === 2 ? last - low : 0),
    0,
  );

export function groupOf(
  { name, price, cpu, memory }: MachineType,
  zones = ["a"],
  more: Partial<PlanGroup> = {},
): PlanGroup {
  const has = { cpu: `${cpu + DAEMON.cpu}m`, memory: `${memory + DAEMON.memory}Mi` };
  return group(name, {
    templates: zones.map((zone) => template({ zone, has })),
    templatePrices: new Map(zones.map((zone) => [zone, price])),
    consolidates: true,
    drainSlots: 1,
    ...more,
  });
}

function scaled(cluster: Snapshot, workloads: Workload[], phase: number): Snapshot {
  const own = workloads.flatMap(({ name, cpu, memory, replicas }) =>
    Array.from(
      { length: replicas[phase] ?? 0 },
      (_, index) =>
        cluster.pods.find(({ metadata }) => metadata.name === `${name}-${index}`) ??
        pod(`${name}-${index}`, { app: name, cpu: `${cpu}m`, wants: { memory: `${memory}Mi` } }),
    ),
  );
  return {
    ...cluster,
    filled: undefined,
    pods: [...cluster.pods.filter(({ metadata }) => !metadata.name.startsWith("app-")), ...own],
  };
}

/** Plays the phases through the planner and its model of the scheduler. */
export function play(workloads: Workload[], groups: PlanGroup[], seed: number) {
  const daemonSets = [daemonSet("agent", { cpu: `${DAEMON.cpu}m`, wants: { memory: `${DAEMON.memory}Mi` } })];
  let cluster = snapshot({ groups, daemonSets });
  return PHASES.map((phase) => {
    const result = forecast(scaled(cluster, workloads, phase), { seed: 1000 + seed });
    cluster = result.snapshot;
    const moved = result.steps.reduce((sum, step) => sum + step.moved, 0);
    return { ...result, moved, cost: hourlyCostOf(cluster), bound: boundOf(workloads, phase) };
  });
}
