// How long a roll takes, how often it moves each pod, and whether any workload goes without a Ready pod.
import { LABELS } from "../src/api/marks.ts";
import { isReadyPod } from "../src/api/pods.ts";
import { Informer } from "../src/kube/informer.ts";
import { PODS } from "../src/kube/resources.ts";
import { silentLog as log } from "../src/runtime/log.ts";
import { childController } from "../src/runtime/signals.ts";
import { MINUTE, SECOND } from "../src/runtime/time.ts";
import { groupIn } from "../test/support/groups.ts";
import { budget, deployment, waitFor } from "../test/support/sandbox.ts";
import type { Figure } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const NODES = 50;
const SURGE_PERCENT = 25;
const SECONDS = { boot: 20, start: 2, stop: 5, soak: 20 };
/** Replicas by Deployment: 200 pods, which request about four fifths of the nodes. */
const WORKLOADS = [...Array(20).fill(1), ...Array(10).fill(2), ...Array(8).fill(20)];
const SLOW = { timeoutMs: 15 * MINUTE, intervalMs: 250 };

async function deploy(bench: Bench, group: string): Promise<void> {
  const options = {
    cpu: "380m",
    startSeconds: SECONDS.start,
    stopSeconds: SECONDS.stop,
    nodeSelector: { [LABELS.nodeGroup]: group },
  };
  for (const [index, replicas] of WORKLOADS.entries()) {
    await bench.apply(deployment(`app-${index}`, { ...options, replicas }));
    if (replicas === 1) await bench.apply(budget(`app-${index}`, { minAvailable: 1 }));
  }
  for (const [index, replicas] of WORKLOADS.entries()) await bench.readyPods(`app-${index}`, replicas);
}

/** Follows every change to a pod, so that no outage falls between two looks. */
async function watchPods(bench: Bench, signal: AbortSignal) {
  const pods = new Informer(bench.kube, PODS, { log });
  const podsOf = pods.index((pod) => pod.metadata.labels?.app);
  void pods.run(signal);
  await pods.ready;
  const uids = new Set(pods.list().map(({ metadata }) => metadata.uid));
  const before = uids.size;
  const down = new Set<number>();
  pods.onChange((pod) => {
    if (pod) uids.add(pod.metadata.uid);
    for (const index of WORKLOADS.keys()) {
      if (!podsOf(`app-${index}`).some((one) => isReadyPod(one) && !one.metadata.deletionTimestamp))
        down.add(index);
    }
  });
  return () => ({ pods: before, moves: uids.size - before, outages: down.size });
}

async function roll(bench: Bench) {
  const group = groupIn(bench, "roll");
  const renewal = { maxSurge: `${SURGE_PERCENT}%`, soak: `${SECONDS.soak}s` };
  await group.create(
    { size: NODES, max: 2 * NODES },
    { replicas: NODES, renewal, disruption: { startBeforeEvict: true } },
  );
  const old = new Set((await group.settled(NODES)).map(({ id }) => id));
  await deploy(bench, group.name);
  await group.condition("UpToDate", "True");
  const watching = childController();
  const counts = await watchPods(bench, watching.signal);

  const UserData = Buffer.from("#!/bin/sh\n# patched\n").toString("base64");
  await bench.ec2.createLaunchTemplateVersion({
    LaunchTemplateName: group.name,
    SourceVersion: "1",
    LaunchTemplateData: { UserData },
  });
  const changed = performance.now();
  await waitFor(async () => (await group.desired()) > NODES, SLOW);
  const started = performance.now();
  await waitFor(() => !group.instances(/^InService$/).some(({ id }) => old.has(id)), SLOW);
  const ended = performance.now();
  await group.settled(NODES);
  watching.abort();
  return { ...counts(), noticed: (started - changed) / SECOND, seconds: (ended - changed) / SECOND };
}

export async function measure(): Promise<Figure[]> {
  const { boot, start, stop, soak } = SECONDS;
  const { pods, moves, outages, noticed, seconds } = await withSandbox(
    { agents: false, bootSeconds: boot },
    roll,
  );
  const waves = 1 + Math.ceil((NODES - 1) / Math.ceil((NODES * SURGE_PERCENT) / 100));
  const floor = waves * (boot + start + stop) + soak;
  const method = `${NODES} nodes in three zones at maxSurge ${SURGE_PERCENT}%, with startBeforeEvict; ${pods} pods of ${WORKLOADS.length} Deployments, 20 of them single replicas under minAvailable 1; one run`;
  return [
    {
      name: `New template version to the last of ${NODES} old machines out of service`,
      value: seconds,
      unit: "s",
      target: 1.5 * floor,
      beside: { "the floor": floor, "the time until the first launch": noticed },
      method: `${method}. The floor is ${waves} waves (the canary is one) × (boot ${boot} s + a pod's start ${start} s and stop ${stop} s) + soak ${soak} s`,
    },
    { name: "Evictions for each pod", value: moves / pods, unit: "", target: 1.3, method: "the same roll" },
    {
      name: "Workloads that had a moment with no Ready pod",
      value: outages,
      unit: "",
      target: 0,
      method: "the same roll, checked at every change to a pod",
    },
  ];
}
