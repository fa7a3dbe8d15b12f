// What a changing workload costs under `consolidation: Replace`, with the real scheduler placing every pod.
import { NODE_GROUPS } from "../src/kube/resources.ts";
import { amountsOf } from "../src/planner/resources.ts";
import { DAEMON, TYPES, VARIANTS, type Variant, workloadsOf } from "../src/planner/testing/cost-workload.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { SECOND } from "../src/runtime/time.ts";
import { groupIn } from "../test/support/groups.ts";
import { waitFor } from "../test/support/sandbox.ts";
import { startKarpenter } from "./cost-karpenter.ts";
import { type Autoscaler, BOOT_SECONDS, type Outcome, playPhases, watch } from "./cost-phases.ts";
import type { Figure } from "./figure.ts";
import type { Peers } from "./peer-settings.ts";
import { peerName } from "./peers.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const SEEDS = [1, 2, 3];
const AUTOSCALING = { minSize: 0, maxSize: 40, scaleDownAfter: "5s", consolidation: "Replace" };

const nameOf = (type: string): string => type.replace(".", "-");
const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Gives the controller a group for each type, and waits until each has a price. */
export async function createGroups(bench: Bench, variant: Variant): Promise<Autoscaler> {
  const zones = variant.zones.map((letter) => `us-east-1${letter}`);
  const autoscaling = { ...AUTOSCALING, maxConcurrentDrains: variant.drains };
  await eachOf(TYPES, 4, ({ name }) =>
    groupIn(bench, nameOf(name)).create({ size: 0, max: 40, instanceType: name, zones }, { autoscaling }),
  );
  const groups = await watch(bench, NODE_GROUPS);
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
  return { name: "nodetide", types, isBusy, quietMs: 20 * SECOND };
}

type Options = Peers & { seed?: number; variant: keyof typeof VARIANTS };

/** The peer works at the same time, in a sandbox of its own: it spends most of it waiting. */
async function run(seed: number, options: Options): Promise<{ own: Outcome; peer?: Outcome }> {
  const variant = VARIANTS[options.variant];
  const play = (controller: boolean, begin: (bench: Bench) => Promise<Autoscaler>) =>
    withSandbox({ agents: false, controller, bootSeconds: BOOT_SECONDS }, async (bench) =>
      playPhases(bench, await begin(bench), workloadsOf(seed, variant), variant.gapMs),
    );
  console.log(`        seed ${seed}`);
  const [own, peer] = await Promise.all([
    play(true, (bench) => createGroups(bench, variant)),
    options.peerKarpenter ? play(false, (bench) => startKarpenter(bench, options, variant)) : undefined,
  ]);
  return { own, peer };
}

export async function measure(options: Options): Promise<Figure[]> {
  const seeds = options.seed === undefined ? SEEDS : [options.seed];
  const runs: Awaited<ReturnType<typeof run>>[] = [];
  for (const seed of seeds) runs.push(await run(seed, options));
  const meanOf = (amount: (outcome: Outcome) => number): Pick<Figure, "value" | "beside"> => ({
    value: mean(runs.map(({ own }) => amount(own))),
    beside: options.peerKarpenter
      ? { [peerName(options.peerKarpenter)]: mean(runs.map(({ peer }) => amount(peer))) }
      : {},
  });
  return [
    {
      name: "Cost against the cheapest machines that hold the summed requests",
      ...meanOf(({ ratios }) => mean(ratios)),
      unit: "times",
      target: 1.1,
      method: `mean of three phases and of seeds ${seeds.join(", ")}; the ${options.variant} workload`,
    },
    {
      name: "Pods moved",
      ...meanOf(({ movedPercent }) => movedPercent),
      unit: "%",
      target: 40,
      method: "pods created beyond those asked for, as a share of those asked for",
    },
    {
      name: "Moved pods that found no room at first",
      ...meanOf(({ stranded }) => stranded),
      unit: "pods",
      method: "those that the scheduler marked unschedulable, in each run",
    },
    {
      name: "Time to settle",
      ...meanOf(({ settleSeconds }) => settleSeconds),
      unit: "s",
      method: "from a phase's first change to the last of a node or pod, in each run's slowest phase",
    },
  ];
}
