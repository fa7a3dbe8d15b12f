// What a changing workload costs under `consolidation: Replace`, with the real scheduler placing every pod.
import { LABELS } from "../src/api/marks.ts";
import { NODE_GROUPS, NODES, PODS } from "../src/kube/resources.ts";
import { amountsOf } from "../src/planner/resources.ts";
import {
  askedFor,
  boundOf,
  DAEMON,
  PHASES,
  TYPES,
  type Workload,
  workloadsOf,
} from "../src/planner/testing/cost-workload.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { MINUTE, SECOND } from "../src/runtime/time.ts";
import { groupIn } from "../test/support/groups.ts";
import { daemonSet, deployment, waitFor } from "../test/support/sandbox.ts";
import type { Figure } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const SEEDS = [1, 2, 3];
const QUIET_MS = 20 * SECOND;
const AUTOSCALING = { minSize: 0, maxSize: 40, scaleDownAfter: "5s", consolidation: "Replace" };

const nameOf = (type: string): string => type.replace(".", "-");
const mean = (values: number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** The types with the room that the controller has worked out for them, once each has a price. */
async function createGroups(bench: Bench): Promise<typeof TYPES> {
  await eachOf(TYPES, 4, ({ name }) =>
    groupIn(bench, nameOf(name)).create(
      { size: 0, max: 40, instanceType: name },
      { autoscaling: AUTOSCALING },
    ),
  );
  return Promise.all(
    TYPES.map(async (type) => {
      const room = await waitFor(async () => {
        const { status } = await groupIn(bench, nameOf(type.name)).object();
        return Boolean(status?.prices && status.templates?.[0]) && amountsOf(status.templates[0].allocatable);
      });
      return {
        ...type,
        cpu: room.get("cpu") - DAEMON.cpu,
        memory: room.get("memory") / 2 ** 20 - DAEMON.memory,
      };
    }),
  );
}

/** Waits until every pod runs and no node has come or gone for a while, and gives the hourly cost. */
async function settle({ kube }: Bench, count: number, seen: Set<string>): Promise<number> {
  let [state, since] = ["", 0];
  const look = async () => {
    const [nodes, all, groups] = await Promise.all([
      kube.list(NODES),
      kube.list(PODS),
      kube.list(NODE_GROUPS),
    ]);
    const pods = all.filter(({ metadata }) => metadata.name.startsWith("app-"));
    for (const { metadata } of pods) seen.add(metadata.uid);
    const isBusy =
      pods.length !== count ||
      pods.some(({ status }) => status?.phase !== "Running") ||
      groups.some(
        ({ status }) => status?.ledger?.removals.length || status?.ledger?.target !== status?.ready,
      );
    const now = String(nodes.map(({ metadata }) => metadata.name));
    if (isBusy || now !== state) [state, since] = [now, performance.now()];
    const priceOf = (group?: string): number => TYPES.find(({ name }) => nameOf(name) === group)?.price ?? 0;
    const cost = nodes.reduce((sum, { metadata }) => sum + priceOf(metadata.labels?.[LABELS.nodeGroup]), 0);
    return performance.now() - since > QUIET_MS && cost;
  };
  return waitFor(look, { intervalMs: 2 * SECOND, timeoutMs: 10 * MINUTE });
}

async function run(bench: Bench, workloads: Workload[]): Promise<{ ratios: number[]; moved: number }> {
  const types = await createGroups(bench);
  await bench.apply(daemonSet("agent", { cpu: `${DAEMON.cpu}m`, memory: `${DAEMON.memory}Mi` }));
  const seen = new Set<string>();
  const ratios: number[] = [];
  for (const phase of PHASES) {
    await eachOf(workloads, 8, ({ name, cpu, memory, replicas }) =>
      bench.apply(deployment(name, { cpu: `${cpu}m`, memory: `${memory}Mi`, replicas: replicas[phase] })),
    );
    const count = workloads.reduce((sum, { replicas }) => sum + replicas[phase], 0);
    ratios.push((await settle(bench, count, seen)) / boundOf(workloads, phase, types));
    console.log(
      `        phase ${phase + 1}: ${ratios[phase].toFixed(3)} times the bound, ${seen.size} pods so far`,
    );
  }
  return { ratios, moved: (100 * (seen.size - askedFor(workloads))) / askedFor(workloads) };
}

export async function measure({ seed }: { seed?: number }): Promise<Figure[]> {
  const seeds = seed === undefined ? SEEDS : [seed];
  const runs = [];
  for (const one of seeds)
    runs.push(await withSandbox({ agents: false, bootSeconds: 2 }, (bench) => run(bench, workloadsOf(one))));
  const method = `mean of three phases and of seeds ${seeds.join(", ")}; 24 Deployments on 12 groups in 3 zones`;
  return [
    {
      name: "Cost against the cheapest machines that hold the summed requests",
      value: mean(runs.flatMap(({ ratios }) => ratios)),
      unit: "times",
      target: 1.1,
      method,
    },
    {
      name: "Pods moved",
      value: mean(runs.map(({ moved }) => moved)),
      unit: "%",
      target: 40,
      method: "pods created beyond those asked for, as a share of those asked for",
    },
  ];
}
