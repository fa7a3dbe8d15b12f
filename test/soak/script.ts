// A history is a pure function of its seed: a group, and what happens to it.

import { seededRandom } from "../../src/sandbox/faults.ts";

export const MAX_SIZE = 4;

const KINDS = ["spot", "spot", "pool", "pool", "pool", "their-pool", "gcp", "gcp"] as const;

/** How often each step is drawn. A fault hits every history that runs at the time, so faults are rarer. */
const STEPS = {
  load: 60,
  interrupt: 16,
  rebalance: 6,
  interruptUnseen: 5,
  terminate: 6,
  resize: 6,
  cordon: 4,
  taint: 6,
  killAtCloudWrite: 3,
  killAtClusterWrite: 3,
  pauseLeader: 1.5,
  restartApiServer: 0.4,
  rateLimit: 2,
  serverError: 2,
  lostReply: 3,
  expiredCredentials: 1,
  partialListing: 2,
  staleListing: 3,
  stockOut: 1.5,
};

export type StepName = keyof typeof STEPS;

export interface Step {
  name: StepName;
  afterMs: number;
  /** From 0 to 1: which machine, how many pods, which write. */
  choice: number;
}

export const pick = <T>(items: readonly T[], choice: number): T => items[Math.floor(choice * items.length)];

function drawStep(choice: number): StepName {
  let left = choice * Object.values(STEPS).reduce((sum, weight) => sum + weight);
  for (const [name, weight] of Object.entries(STEPS)) {
    left -= weight;
    if (left < 0) return name as StepName;
  }
  return "load";
}

export function scriptOf(seed: number) {
  const random = seededRandom(Math.imul(seed, 0x9e3779b1));
  const script = {
    seed,
    name: `soak-${String(seed).padStart(4, "0")}`,
    kind: pick(KINDS, random()),
    autoscaled: random() < 0.7,
    poolState: pick(["Stopped", "Stopped", "Running", "Hibernated"], random()),
    gated: random() < 0.7,
    terminationAction: pick(["Delete", "Stop"], random()),
    /** The budget allows no eviction at all, until the faults end. */
    blocking: random() < 0.25,
    steps: Array.from(
      { length: 10 },
      (): Step => ({ name: drawStep(random()), afterMs: random() * 4000, choice: random() }),
    ),
  };
  const [queue, theirHook, externalgrpc] = [random() < 0.35, random() < 0.6, random() < 0.35];
  const onAws = script.kind !== "gcp";
  return {
    ...script,
    /** No agent runs: interruptions reach the controller alone, through SQS. */
    queue: queue && onAws,
    /** The group has a termination hook of its owner's, which only its message can end. */
    theirHook: theirHook && queue && onAws,
    /** cluster-autoscaler sizes the group. */
    externalgrpc: externalgrpc && script.autoscaled,
  };
}

export const VARIANTS = ["queue", "externalgrpc"] as const;

/** The first `count` seeds from `first` on, of one variant if it is given. */
export function seedsFrom(first: number, count: number, variant?: (typeof VARIANTS)[number]): number[] {
  const seeds: number[] = [];
  for (let seed = first; seeds.length < count; seed++)
    if (!variant || scriptOf(seed)[variant]) seeds.push(seed);
  return seeds;
}

export type Script = ReturnType<typeof scriptOf>;
