// What users feel. The machines' times are the simulation's settings, so only the differences are nodetide's.

import { Informer } from "../src/kube/informer.ts";
import { PODS } from "../src/kube/resources.ts";
import { addBootGate } from "../src/providers/aws/bootgate/user-data.ts";
import { MINUTE, SECOND } from "../src/runtime/time.ts";
import { groupIn } from "../test/support/groups.ts";
import { isReady, waitFor } from "../test/support/sandbox.ts";
import { type Figure, secondsFor } from "./figure.ts";
import { type Bench, withSandbox } from "./with-sandbox.ts";

const BOOT_SECONDS = 20;
const RESUME_SECONDS = 8;
const POD_SECONDS = 2;
const SIMULATED = `simulated: ${BOOT_SECONDS} s to boot, ${RESUME_SECONDS} s to resume, ${POD_SECONDS} s for a pod to start; one run`;

type Group = ReturnType<typeof groupIn>;

const secondsToRun = (bench: Bench, group: Group): Promise<number> =>
  secondsFor(async () => {
    await group.run(1, { startSeconds: POD_SECONDS });
    await bench.readyPods(group.name, 1);
  });

async function pendingToRunning(bench: Bench): Promise<Figure[]> {
  const [cold, pooled] = [groupIn(bench, "cold"), groupIn(bench, "pooled")];
  const autoscaling = { maxSize: 1, scaleDownAfter: "1s" };
  const warmPool = { maxPreparedCapacity: 1, reuseOnScaleIn: true };
  await cold.create({ size: 0 }, { autoscaling });
  await pooled.create(
    { size: 0, userData: addBootGate("", "al2023", []) },
    { aws: { warmPool }, autoscaling },
  );
  await pooled.settled(0, 1);
  const [coldSeconds, warm] = await Promise.all([secondsToRun(bench, cold), secondsToRun(bench, pooled)]);
  await pooled.run(0);
  await pooled.settled(0, 1);
  const reused = await secondsToRun(bench, pooled);
  const common = { unit: "s", method: SIMULATED };
  const beside = { "a cold start": coldSeconds };
  return [
    { name: "Pending to Running, cold", value: coldSeconds, ...common },
    { name: "Pending to Running, warm", value: warm, beside, ...common },
    { name: "Pending to Running, reused", value: reused, beside, ...common },
  ];
}

/** Of a one-replica service on a one-node Spot group. Without a NodeGroup's size, AWS alone replaces the machine. */
async function downtime(bench: Bench, name: string, spec: object): Promise<number> {
  const group = groupIn(bench, name);
  await group.create({ size: 1, spot: true }, { ...spec });
  const [machine] = await group.settled(1);
  await waitFor(() => bench.host.find(machine.id)?.agent?.logs() || false);
  await group.run(1, { startSeconds: POD_SECONDS });
  await bench.readyPods(name, 1);

  const pods = new Informer(bench.kube, PODS, { log: bench.log, labelSelector: `app=${name}` });
  void pods.run(bench.signal);
  await pods.ready;
  const changes: number[] = [];
  pods.onChange(() => {
    const down = !pods.list().some((pod) => isReady(pod) && !pod.metadata.deletionTimestamp);
    if (down === (changes.length % 2 === 0)) changes.push(performance.now());
  });
  bench.interrupt(machine.nodeName, "spot");
  await waitFor(() => changes.length >= 2, { timeoutMs: 5 * MINUTE });
  return (changes[1] - changes[0]) / SECOND;
}

async function spotDowntime(bench: Bench): Promise<Figure> {
  bench.setAgents(true);
  const [ahead, without] = await Promise.all([
    downtime(bench, "ahead", { replicas: 1 }),
    downtime(bench, "plain", {}),
  ]);
  return {
    name: "Downtime of a one-replica service for a Spot interruption, with replace-before-drain",
    value: ahead,
    unit: "s",
    beside: { "the same without, where AWS replaces the machine after its 120 s notice": without },
    method: SIMULATED,
  };
}

export const measure = (): Promise<Figure[]> =>
  withSandbox({ agents: false, bootSeconds: BOOT_SECONDS, resumeSeconds: RESUME_SECONDS }, async (bench) => [
    ...(await pendingToRunning(bench)),
    await spotDowntime(bench),
  ]);
