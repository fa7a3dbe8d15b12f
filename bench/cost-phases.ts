// Plays the cost workload against any autoscaler, and watches what that makes of it.
import type { Node, Pod } from "../src/api/objects.ts";
import { INSTANCE_TYPE } from "../src/api/well-known-labels.ts";
import { Informer } from "../src/kube/informer.ts";
import { NODES, PODS, type Resource } from "../src/kube/resources.ts";
import { isUnschedulable } from "../src/planner/demand.ts";
import {
  askedFor,
  boundOf,
  DAEMON,
  type MachineType,
  PHASES,
  type Workload,
} from "../src/planner/testing/cost-workload.ts";
import { eachOf } from "../src/runtime/collections.ts";
import { silentLog } from "../src/runtime/log.ts";
import { MINUTE, SECOND, sleep } from "../src/runtime/time.ts";
import { daemonSet, deployment, waitFor } from "../test/support/sandbox.ts";
import type { Bench } from "./with-sandbox.ts";

export const BOOT_SECONDS = 2;

export interface Autoscaler {
  name: string;
  /** With the room that their nodes really have. */
  types: MachineType[];
  /** Longer than its longest pause between two steps. */
  quietMs: number;
  isBusy(): boolean;
}

export interface Outcome {
  /** Cost divided by the bound, in each phase. */
  ratios: number[];
  movedPercent: number;
  /** Moved pods that the scheduler found no room for at first. */
  stranded: number;
  /** From a phase's first change to the last of a node or a pod, at most. */
  settleSeconds: number;
}

/** Until the sandbox closes. */
export async function watch<T extends Node | Pod>(bench: Bench, kind: Resource<T>) {
  const informer = new Informer(bench.kube, kind, { log: silentLog });
  void informer.run(bench.signal);
  await informer.ready;
  return informer;
}

const isApp = ({ metadata }: Pod): boolean => metadata.name.startsWith("app-");

/** With `gapMs`, the Deployments change one by one. */
export async function playPhases(
  bench: Bench,
  { name: who, types, quietMs, isBusy }: Autoscaler,
  workloads: Workload[],
  gapMs: number,
): Promise<Outcome> {
  const [nodes, pods] = [await watch(bench, NODES), await watch(bench, PODS)];
  const [asked, moved, stranded] = [new Set<string>(), new Set<string>(), new Set<string>()];
  let [changedAt, askedSoFar] = [0, 0];
  nodes.onChange((node, previous) => {
    if (!node || !previous) changedAt = performance.now();
  });
  pods.onChange((pod, previous) => {
    if (!pod || !previous) changedAt = performance.now();
    if (!pod || !isApp(pod)) return;
    const { uid } = pod.metadata;
    if (!previous) (asked.size < askedSoFar ? asked : moved).add(uid);
    if (moved.has(uid) && isUnschedulable(pod)) stranded.add(uid);
  });

  await bench.apply(daemonSet("agent", { cpu: `${DAEMON.cpu}m`, memory: `${DAEMON.memory}Mi` }));
  const outcome = { ratios: [] as number[], settleSeconds: 0 };
  for (const phase of PHASES) {
    const began = performance.now();
    changedAt = began;
    askedSoFar = askedFor(workloads, phase);
    await eachOf(workloads, gapMs ? 1 : 8, async ({ name, cpu, memory, replicas }) => {
      await bench.apply(
        deployment(name, { cpu: `${cpu}m`, memory: `${memory}Mi`, replicas: replicas[phase] }),
      );
      await sleep(gapMs);
    });
    const count = workloads.reduce((sum, { replicas }) => sum + replicas[phase], 0);
    const isQuiet = (): boolean => {
      const apps = pods.list().filter(isApp);
      if (isBusy() || apps.length !== count || apps.some(({ status }) => status?.phase !== "Running"))
        changedAt = performance.now();
      return performance.now() - changedAt > quietMs;
    };
    await waitFor(isQuiet, { intervalMs: SECOND / 2, timeoutMs: 20 * MINUTE });
    const priceOf = ({ metadata }: Node): number =>
      types.find(({ name }) => name === metadata.labels?.[INSTANCE_TYPE])?.price ?? Number.NaN;
    const ratio =
      nodes.list().reduce((sum, node) => sum + priceOf(node), 0) / boundOf(workloads, phase, types);
    const seconds = (changedAt - began) / SECOND;
    outcome.ratios.push(ratio);
    outcome.settleSeconds = Math.max(outcome.settleSeconds, seconds);
    console.log(
      `        ${who}, phase ${phase + 1}: ${ratio.toFixed(3)} times the bound after ${Math.round(seconds)} s; ${moved.size} of ${asked.size} pods moved so far`,
    );
  }
  return { ...outcome, movedPercent: (100 * moved.size) / asked.size, stranded: stranded.size };
}
