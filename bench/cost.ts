// What a changing workload costs under `consolidation: Replace`, with the real scheduler placing every pod.
import { NODE_GROUPS } from "../src/kube/resources.ts";
import { amountsOf } from "../src/planner/resources.ts";
import { DAEMON, TYPES, VARIANTS, type Variant, workloadsOf } from "../src/planner/testing/cost-workload.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { SECOND } from "../src/runtime/time.ts";
import { groupIn } from "../test/support/groups.ts";
import { waitFor } from "../test/support/sandbox.ts";
import { type Autoscaler, type Outcome, playPhases, watch } from "./cost-phases.ts";
import type { Figure } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const SEEDS = [1, 2, 3];
const AUTOSCALING = { minSize: 0, maxSize: 40, scaleDownAfter: "5s", consolidation: "Replace" };

const nameOf = (type: string): string => type.replace(".", "-");
const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Gives the controller a group for each type, and waits until each has a price. */
export async function createGroups(bench: Bench, variant: Variant, signal: AbortSignal): Promise<Autoscaler> {
  const zones = variant.zones.map((letter) => `us-east-1${letter}`);
  const autoscaling = { ...AUTOSCALING, maxConcurrentDrains: variant.drains };
  await eachOf(TYPES, 4, ({ name }) =>
    groupIn(bench, nameOf(name)).create({ size: 0, max: 40, instanceType: name, zones }, { autoscaling }),
  );
  const groups = await watch(bench, NODE_GROUPS, signal);
  const types = await Promise.all(
    TYPES.map(async (type) => {
      const room = await waitFor(() => {
        const { status } = groups.get(nameOf(type.name)) ?? {};
        return Boolean(status?.prices && status.templates?.[0]) && amountsOf(status.templates[0].allocatable);
      });
      return {
        ...type,
        cpu: room.get("cpu") - DAEMON.cpu,
        memory: room.get("memory") / 2 ** 20 - DAEMON.memory,
      };
    }),
  );
  const isBusy = () =>
    groups
      .list()
      .some(({ status }) => status?.ledger?.removals.length || status?.ledger?.target !== status?.ready);
  return { types, isBusy, quietMs: 20 * SECOND };
}

async function run(seed: number, variant: Variant): Promise<Outcome> {
  const scope = new AbortController();
  const { signal } = scope;
  const play = { workloads: workloadsOf(seed, variant), gapMs: variant.gapMs, signal };
  return withSandbox({ agents: false, bootSeconds: 2 }, async (bench) =>
    playPhases(bench, await createGroups(bench, variant, signal), play).finally(() => scope.abort()),
  );
}

export async function measure({ seed, variant }: { seed?: number; variant: string }): Promise<Figure[]> {
  const seeds = seed === undefined ? SEEDS : [seed];
  const runs: Outcome[] = [];
  for (const one of seeds) runs.push(await run(one, VARIANTS[variant]));
  return [
    {
      name: "Cost against the cheapest machines that hold the summed requests",
      value: mean(runs.flatMap(({ ratios }) => ratios)),
      unit: "times",
      target: 1.1,
      method: `mean of three phases and of seeds ${seeds.join(", ")}; the ${variant} workload`,
    },
    {
      name: "Pods moved",
      value: mean(runs.map(({ movedPercent }) => movedPercent)),
      unit: "%",
      target: 40,
      method: "pods created beyond those asked for, as a share of those asked for",
    },
  ];
}
