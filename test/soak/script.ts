// A history is a pure function of its seed: its groups, its workloads, and what happens to them.

import { seededRandom } from "../../src/sandbox/faults.ts";

export const MAX_SIZE = 3;

/** One seed in so many runs against real processes, in real time. */
const PROCESSES_EVERY = 20;

const SERVING_KINDS = { spot: 3, pool: 3, "their-pool": 1, weighted: 3, mixed: 1, eks: 2, gcp: 5 };
/** `unnamed`: its Nodes have no providerID. `foreign`: its machines serve another cluster. */
const KINDS = { ...SERVING_KINDS, unnamed: 2, foreign: 2 };

const BUDGETS = {
  loose: { replicas: 2, limit: { maxUnavailable: 1 }, floor: 1 },
  strict: { replicas: 2, limit: { maxUnavailable: 0 }, floor: 2 },
  single: { replicas: 1, limit: { minAvailable: 1 }, floor: 1 },
};

const QUICK_STEPS = {
  load: 24,
  scale: 8,
  interrupt: 9,
  rebalance: 3,
  interruptUnseen: 2,
  terminate: 3,
  resize: 3,
  cordon: 4,
  taint: 3,
  replace: 4,
  goodImage: 5,
};
/** What follows these takes minutes, so they need the stepped clock. */
const STEPS = { ...QUICK_STEPS, badImage: 6, refresh: 6, schedule: 3, deleteNode: 3, restore: 4, pause: 2 };

export interface Step {
  name: keyof typeof STEPS;
  tick: number;
  /** Each from 0 to 1: which group, and then which machine, how many pods, which image. */
  where: number;
  choice: number;
}

/** How many ticks the steps and the faults are spread over. */
export const SUFFER_TICKS = 16;

export const pick = <T>(items: readonly T[], choice: number): T => items[Math.floor(choice * items.length)];

export function draw<Name extends string>(weights: Record<Name, number>, choice: number): Name {
  const entries = Object.entries(weights) as [Name, number][];
  let left = choice * entries.reduce((sum, [, weight]) => sum + weight, 0);
  return entries.find(([, weight]) => {
    left -= weight;
    return left < 0;
  })[0];
}

export const randomOf = (seed: number) => seededRandom(Math.imul(seed, 0x9e3779b1));

function drawGroup(name: string, isFirst: boolean, random: () => number) {
  const kind = draw(isFirst ? SERVING_KINDS : KINDS, random()) as keyof typeof KINDS;
  const autoscaled = random() < 0.65 && kind !== "unnamed";
  return {
    name,
    kind,
    autoscaled,
    size: pick([1, 1, 2], random()),
    minSize: isFirst || random() < 0.3 ? 1 : 0,
    zones: pick([1, 2, 3], random()),
    renewal: random() < 0.55,
    poolState: pick(["Stopped", "Stopped", "Running", "Hibernated"], random()),
    gated: random() < 0.7,
    /** By kind: unequal weights, EKS on Spot, a choice of GCP machine types, a foreign group that says whose it is. */
    variant: random() < 0.5,
    terminationAction: pick(["Delete", "Stop"], random()),
    /** It has a termination hook of its owner's, which only its message in the queue can end. */
    theirHook: random() < 0.5,
  };
}

export const groupNamesOf = (history: string) => ["a", "b", "c"].map((letter) => `${history}-${letter}`);

export function scriptOf(seed: number) {
  const random = randomOf(seed);
  const name = `soak-${String(seed).padStart(4, "0")}`;
  const processes = seed % PROCESSES_EVERY === 0;
  const externalgrpc = random() < 0.4 && processes;
  const queue = random() < 0.3;
  const groups = groupNamesOf(name)
    .slice(0, externalgrpc ? 1 : random() < 0.15 ? 3 : 2)
    .map((group, index) => drawGroup(group, index === 0, random))
    .map((group) => ({
      ...group,
      // The stand-in for cluster-autoscaler knows one size of machine.
      ...(externalgrpc && { autoscaled: true, renewal: false, variant: false }),
      theirHook: group.theirHook && queue && !["eks", "gcp", "foreign"].includes(group.kind),
    }));
  const steps = Array.from({ length: 6 }, (): Step => {
    const step = draw(processes ? QUICK_STEPS : STEPS, random()) as Step["name"];
    return { name: step, tick: Math.floor(random() * SUFFER_TICKS), where: random(), choice: random() };
  });
  return {
    seed,
    name,
    processes,
    stepped: !processes,
    /** No agent runs on AWS: interruptions reach the controller alone, through SQS. */
    queue,
    /** cluster-autoscaler sizes the one group. */
    externalgrpc,
    groups,
    load: pick([1, 2, 2], random()),
    budget: BUDGETS[draw({ loose: 2, strict: 1, single: 1 }, random())],
    startBeforeEvict: random() < 0.5,
    consolidation: pick(["Remove", "Replace"], random()),
    steps: steps.sort((a, b) => a.tick - b.tick),
  };
}

export const VARIANTS = ["stepped", "processes", "queue", "externalgrpc"] as const;

/** The first `count` seeds from `first` on, of one variant if it is given. */
export function seedsFrom(first: number, count: number, variant?: (typeof VARIANTS)[number]): number[] {
  const seeds: number[] = [];
  for (let seed = first; seeds.length < count; seed++)
    if (!variant || scriptOf(seed)[variant]) seeds.push(seed);
  return seeds;
}

export type Script = ReturnType<typeof scriptOf>;
export type GroupScript = Script["groups"][number];
